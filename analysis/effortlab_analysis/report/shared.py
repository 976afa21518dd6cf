"""The parts of a report that every design has: failures, usage and the protocol."""

import json
from collections.abc import Iterator, Mapping
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd

from effortlab_analysis.report.cells import counted, headed, listed
from effortlab_analysis.report.document import Section, Table
from effortlab_analysis.report.provenance import provenance
from effortlab_analysis.report.record import RunRecord
from effortlab_analysis.stats.association import fisher

STATES = ("valid", "repaired", "invalid", "rejected", "missed")
FAILED = ("invalid", "rejected")
TAKEN = ["input_tokens", "output_tokens", "reasoning_tokens", "cost_usd"]
TAKEN_HEADINGS = {
    "input_tokens": "Input tokens",
    "output_tokens": "Output tokens",
    "reasoning_tokens": "Of which reasoning",
    "cost_usd": "Cost ($)",
}
TAKEN_DECIMALS = dict.fromkeys(TAKEN[:3], 0) | {"cost_usd": 2}
MOST_FILES_SHOWN = 12
_BOUGHT = ("first_bought_at", "last_bought_at")


def in_manifest_order(rows: pd.DataFrame, record: RunRecord) -> pd.DataFrame:
    """Sort by model, condition and effort, as far as `rows` has them."""
    arm_order = {(arm["model"], arm["effort"]): i for i, arm in enumerate(record.arms)}
    conditions = (record.settings.get("study") or {}).get("conditions", [])
    keys = [rows["model"].map({model: i for i, model in enumerate(record.efforts)})]
    if "condition" in rows:
        keys.append(rows["condition"].map({name: i for i, name in enumerate(conditions)}))
    if "effort" in rows:
        arms = zip(rows["model"], rows["effort"], strict=True)
        keys.append(pd.Series([arm_order.get(arm, len(arm_order)) for arm in arms]))
    return rows.iloc[np.lexsort([key.to_numpy() for key in keys[::-1]])].reset_index(drop=True)


def failures_table(
    record: RunRecord, tasks: pd.DataFrame, name: str = "failures", title: str = "Task outcomes"
) -> Table:
    """Each arm's tasks by state, with Fisher's test against the model's baseline."""
    by = [column for column in ("model", "condition", "effort") if column in tasks]
    flags = tasks[by].assign(tasks=1, **{state: tasks["state"] == state for state in STATES})
    rows = in_manifest_order(flags.groupby(by, as_index=False).sum(), record)
    rows["failed"] = rows["invalid"] + rows["rejected"]
    rows["failure_rate"] = rows["failed"] / rows["tasks"]
    baselines = rows.groupby(by[:-1])[["effort", "failed", "tasks"]].transform("first")
    rows["fisher_p"] = [
        np.nan if arm[0] == base[0] else fisher(*arm[1:], *base[1:])
        for arm, base in zip(rows[baselines.columns].to_numpy(), baselines.to_numpy(), strict=True)
    ]
    counts = ["tasks", *STATES] if rows["missed"].any() else ["tasks", *STATES[:-1]]
    return Table(
        name,
        title,
        "A task fails when its reply stays invalid after repair and re-asking, or the provider "
        "rejects it. Failed tasks stay in the comparison with neutral scores. Fisher's exact "
        "test compares each failure rate with the baseline's; it is a diagnostic, not adjusted "
        "for the number of rows.",
        rows,
        headed(*by, *counts) | {"failure_rate": "Failed", "fisher_p": "Fisher p"},
        percent=["failure_rate"],
    )


def repairs_block(record: RunRecord) -> str | Table:
    if record.repairs.empty:
        return "No reply needed repair."
    return Table(
        "repairs",
        "Repairs",
        "Fixed rules, applied without sight of returns. The store's repairs view lists each one.",
        in_manifest_order(record.repairs, record),
        headed(*record.repairs.columns),
    )


def taken_by(record: RunRecord, tasks: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Tasks, replies, tokens and dollars for each group. What no reply reported stays NaN."""
    # Tasks with one key were answered, and paid for, once.
    bought = tasks.drop_duplicates([*by, "key"]).groupby(by)
    sums = bought[["replies", "batch_replies", "unpriced", *TAKEN]].sum(min_count=1)
    sums.insert(0, "tasks", tasks.groupby(by).size())
    return in_manifest_order(sums.reset_index(), record)


def usage_table(record: RunRecord, tasks: pd.DataFrame) -> Table:
    rows = taken_by(record, tasks, ["model", "effort"])
    return Table(
        "usage",
        "Tokens and dollars by effort, over the whole run",
        "Every paid reply counts, re-asks included, whichever run bought it. Tokens are as each "
        "provider reports them and do not compare across providers. A dash is unknown, not zero.",
        rows,
        headed("model", "effort", "tasks", "replies")
        | {"batch_replies": "By Batch"}
        | TAKEN_HEADINGS,
        decimals=TAKEN_DECIMALS | ({"cost_usd": 4} if rows["cost_usd"].min() < 0.1 else {}),
    )


def run_cautions(record: RunRecord, tasks: pd.DataFrame) -> list[str]:
    """What a reader must know about the run before trusting any figure."""
    cautions = [
        f"Treatment in doubt: {model} at effort {effort} {flag}."
        for model, effort, flag in record.treatment_flags.itertuples(index=False)
    ]
    if len(reused := record.reused):
        earlier = listed([f'"{run}"' for run in reused["earlier_run"]], 3)
        differences = shorten(
            reused["differences"].iloc[0] or "only the name", 200, placeholder="..."
        )
        cautions.append(
            f"Not preregistered: {counted(reused['answers'].sum(), 'answer')} had been bought, by "
            f"the run {earlier}, before this protocol was frozen, so its settings could have been "
            f"chosen with the results in view. What differs: {differences}."
        )
    states = tasks["state"].value_counts()
    if failed := [f"{states[state]:,} {state}" for state in FAILED if state in states]:
        cautions.append(
            f"Failed tasks ({listed(failed)}, of {len(tasks):,}) stay in the comparison with "
            "neutral scores."
        )
    if unpriced := int(tasks.drop_duplicates("key")["unpriced"].sum()):
        cautions.append(
            f"Dollar figures leave out {counted(unpriced, 'reply', 'replies')} with no known price."
        )
    if substantive := int((record.amendments["kind"] == "substantive").sum()):
        cautions.append(
            f"The protocol has {counted(substantive, 'substantive amendment')}, made after the run "
            "began and listed in the appendix. These figures follow the latest version."
        )
    return cautions


def protocol_section(record: RunRecord, arms_file: str = "arms") -> Section:
    """Show what was frozen, what was amended, and which files were read."""
    arms = pd.DataFrame(
        {
            **{key: arm[key] for key in ("model", "effort", "provider", "model_id", "endpoint")},
            "control": json.dumps(arm["control"]) if arm["control"] else "none sent",
            "served": ", ".join(record.served_models.get((arm["model"], arm["effort"]), ())),
            **dict(
                zip(_BOUGHT, record.bought.get((arm["model"], arm["effort"]), ()), strict=False)
            ),
        }
        for arm in record.arms
    )
    study = dict(_flattened(record.settings.get("study") or {}))
    identity = {
        "run": record.run,
        "design": record.design,
        "started (UTC)": f"{record.started_at:%Y-%m-%d %H:%M}",
        **({"answers": provenance(record)} if record.bought else {}),
        "protocol version": str(record.protocol_version),
        **{f"digest {n} ({at})": d for n, (d, at) in enumerate(record.digests.items(), start=1)},
        "code version": record.code_version,
        **{key: value for key, value in study.items() if key.endswith("seed")},
        **{f"SHA-256 of {name}": digest for name, digest in sorted(record.hashes.items())},
    }
    amendments: str | Table = "The protocol has not been amended since the run began."
    if len(record.amendments):
        amendments = Table(
            "amendments",
            "Amendments",
            "A transport amendment changes how requests travel. A substantive one can change "
            "what is asked or how it is judged.",
            record.amendments,
            {
                "recorded_at": "UTC",
                "protocol_version": "Version",
                "kind": "Kind",
                "detail": "Change",
            },
        )
    files = Table(
        "input_files",
        "The files that were read",
        "A file with the same SHA-256 is the same data, whatever its name.",
        pd.DataFrame(sorted(record.files.items()), columns=["file", "sha256"]),
        {"file": "File", "sha256": "SHA-256"}
        if 0 < len(record.files) <= MOST_FILES_SHOWN
        else None,
    )
    reused = Table(
        "reused_answers",
        "Answers that are older than this protocol",
        "Another run bought them, and its results could be seen before these settings were fixed.",
        record.reused,
        headed("earlier_run", "answers", "differences"),
    )
    afterwards = len(record.reused) or (record.amendments["kind"] == "substantive").any()
    return Section(
        "Protocol",
        [
            Table(
                arms_file,
                "The treatment",
                "A model's arms send the same request but for the reasoning control. Its first "
                "effort is its baseline. Levels do not compare across providers.",
                arms,
                headed("model", "effort", "provider")
                | {"served": "Served as", "control": "Reasoning control"},
            ),
            Table(
                "protocol",
                "The frozen protocol",
                ("" if afterwards else "Stored before the first request was sent. ")
                + "The same store gives the same tables.",
                _listing(identity),
                {"item": "Item", "value": "Value"},
            ),
            amendments,
            *([reused] if len(record.reused) else []),
            files,
            Table("settings", "Settings", "The study's keys, with defaults.", _listing(study)),
            Table(
                "inputs",
                "Inputs",
                "What the run recorded about its data.",
                _listing(dict(_flattened(record.facts))),
            ),
        ],
    )


def _listing(items: Mapping[str, str]) -> pd.DataFrame:
    return pd.DataFrame(list(items.items()), columns=["item", "value"])


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if key == "cautions":
            yield prefix + key, json.dumps(list(value), ensure_ascii=False)
        elif isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield prefix + key, text
