import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import effortlab
from tests.effortlab.cascade.inbox import SCHEMA, label
from tests.simulated import KEY_ENV
from tests.wording import wording

slow = pytest.mark.slow


def test_a_cascade_keeps_its_promise_for_less_and_a_rerun_buys_nothing(inbox, snapshot):
    manifest = inbox.manifest(top={"compare": {"truth": "truth", "answer": "label"}})
    assert inbox.run(manifest).pending == 0
    finals, bought = inbox.finals(), inbox.bought
    assert list(finals["id"]) == list(range(500))
    assert set(finals["state"]) == {"valid"}
    assert inbox.agreement(finals) >= 0.9
    assert bought["dear"] == (finals["answered_by"] == "dear/default").sum() < 300
    assert set(finals.loc[finals["id"] % 50 == 1, "answered_by"]) == {"dear/default"}

    report = effortlab.analyze(manifest, inbox.store)
    figures, charges = report.decision, inbox.simulator.ledger.charges
    tokens = [c.input_tokens + c.output_tokens for c in charges if c.model == "simulated-dear"]
    assert figures["spent_usd"] == pytest.approx(finals["cost_usd"].sum())
    assert figures["reference_usd"] == pytest.approx(500 * np.mean(tokens) * 20e-6, rel=0.03)
    assert figures["score"] == pytest.approx(inbox.agreement(finals))
    assert figures["ci_low"] <= figures["score"] - 1 <= figures["ci_high"]
    assert wording(report) == snapshot

    exported = effortlab.answers(manifest, inbox.store, details=True)
    columns = ["label", "answered_by", "cost_usd"]
    pd.testing.assert_frame_equal(exported[columns], finals[columns], check_dtype=False)

    assert effortlab.plan(manifest, inbox.store).to_send == 0
    inbox.write(range(500))  # The same rows, which a plan must now list again.
    assert effortlab.plan(manifest, inbox.store).to_send == 0
    assert inbox.run(manifest).pending == 0
    assert inbox.bought == bought


@slow
def test_a_run_that_is_killed_again_and_again_comes_to_the_same_answers(inbox):
    manifest = inbox.manifest(inbox.models(concurrency=4))
    inbox.run(manifest)
    whole, charges, killed = inbox.bought, inbox.simulator.ledger.charges, inbox.folder / "b.duckdb"
    command = [sys.executable, "-m", "effortlab", "run", manifest, "--store", killed, "--yes"]
    for share in (0.01, 0.15, 0.4, 0.8):
        with subprocess.Popen(command, env=os.environ | KEY_ENV, stderr=subprocess.DEVNULL) as run:
            while len(charges) < whole.total() * (1 + share) and run.poll() is None:
                time.sleep(0.002)
            run.kill()
        with pytest.raises(effortlab.AnalysisError, match="not finished"):
            effortlab.analyze(manifest, killed)
    effortlab.run(manifest, killed)
    columns = ["label", "answered_by"]
    pd.testing.assert_frame_equal(inbox.finals(killed)[columns], inbox.finals()[columns])
    # Only the calls in flight at a kill are bought again.
    assert len(charges) <= 2 * whole.total() + 4 * 8


@slow
def test_added_rows_are_audited_before_the_rule_covers_them(inbox):
    manifest = inbox.manifest()
    inbox.run(manifest)
    before = inbox.finals()
    # The cheap arm is wrong on every one of these, and they come first in the file.
    inbox.write([*range(8000, 12_000, 8), *range(500)])
    inbox.run(manifest)
    after = inbox.finals()
    pd.testing.assert_frame_equal(after[:500], before)
    assert inbox.agreement(after[500:]) >= 0.9

    inbox.write([*range(8000, 12_000, 8), *range(1000)])
    inbox.run(manifest)
    later = inbox.finals()[500:1000]
    assert inbox.agreement(later) >= 0.9
    assert (later["answered_by"] == "cheap/default").mean() > 0.5
    assert len(effortlab.analyze(manifest, inbox.store).tables["cascade_audit"]) == 3


@slow
@pytest.mark.parametrize("edit", ["stricter", "easy rows removed", "rows rewritten"])
def test_the_promise_holds_for_the_table_as_it_is_after_an_edit(inbox, edit):
    inbox.write(range(1000))
    inbox.run(inbox.manifest(agreement=0.85))
    assert inbox.agreement(inbox.finals()) < 0.95
    numbers = range(0, 1000, 4) if edit == "easy rows removed" else range(1000)
    shown = [n - n % 24 + 24 * (n % 24) + 8 * (n % 3 * 2 % 3) if n % 2 else n for n in numbers]
    inbox.write(numbers, **{"n": shown} if edit == "rows rewritten" else {})
    promised = 0.97 if edit == "stricter" else 0.85
    inbox.run(inbox.manifest(agreement=promised))
    finals = inbox.finals()
    assert list(finals["id"]) == list(numbers)
    assert inbox.agreement(finals) >= promised


@slow
def test_where_no_cascade_pays_the_reference_answers_alone_and_the_report_says_so(inbox):
    manifest = inbox.manifest(inbox.models("lost"), agreement=0.97)
    inbox.run(manifest)
    assert set(inbox.finals()["answered_by"]) == {"dear/default"}
    assert inbox.bought["lost"] <= 100
    assert "No cascade paid" in effortlab.analyze(manifest, inbox.store).headline


@slow
def test_a_cascade_runs_by_batch_and_stops_at_its_cap(inbox):
    models = inbox.models(provider="openai", delivery="batch", max_output_tokens=50)
    with pytest.warns(effortlab.UnfinishedWarning, match="stopped at the cap"):
        inbox.run(inbox.manifest(models, top={"budget_usd": 0.05}))
    assert (inbox.finals()["state"] == "pending").any()
    assert inbox.run(inbox.manifest(models, top={"budget_usd": 9.0})).pending == 0
    finals = inbox.finals()
    assert inbox.agreement(finals) >= 0.9
    assert inbox.bought["dear"] == (finals["answered_by"] == "dear/default").sum() < 300
    assert all(charge.batch for charge in inbox.simulator.ledger.charges)


@slow
def test_run_prompts_gives_equal_rows_one_answer(inbox):
    rows = pd.DataFrame({"n": sorted([*range(600)] * 2, key=lambda n: n % 8)})
    table = effortlab.run_prompts(
        rows,
        inbox.models(),
        inbox.store,
        template="Row {{ n }}: which colour?",
        schema=SCHEMA,
        cascade={"answer": "label", "confidence": "sure", "agreement": 0.9},
    )
    assert list(table["n"]) == list(rows["n"])
    assert (table["label"] == table["n"].map(label)).mean() >= 0.9
    assert set(table["answered_by"]) == {"cheap/default", "dear/default"}
    assert (table.groupby("n")["answered_by"].nunique() == 1).all()


def test_the_plan_names_a_small_table_and_arms_that_could_give_log_probabilities(inbox):
    inbox.write(range(200))
    models = inbox.models(provider="openai", efforts=["none"])
    planned = effortlab.plan(inbox.manifest(models), inbox.store)
    notes = " ".join(planned.cautions)
    assert "200 rows are too few" in notes
    assert "cheap/none could give log-probabilities" in notes


@pytest.mark.parametrize(
    ("settings", "flags", "message"),
    [
        ({"reference": "best"}, {}, "Name one arm: dear/default, cheap/default"),
        ({"answer": "colour"}, {}, 'cascade.answer .* no "colour"'),
        ({"answer": None}, {}, "part of what must agree"),
        ({"top": {"compare": {"truth": "truth", "race": True}}}, {}, "cannot have a race"),
        ({}, {"limit": 450}, "draws its own pilot"),
    ],
    ids=["reference", "field", "confidence", "race", "limit"],
)
def test_what_a_cascade_cannot_do_is_refused_for_free(inbox, settings, flags, message):
    with pytest.raises(effortlab.InputError, match=message):
        effortlab.run(inbox.manifest(**settings), inbox.store, **flags)
    assert not inbox.bought
