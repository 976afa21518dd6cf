"""A run has one state, and its failures are grouped by cause."""

import json
import random

import duckdb
import pytest

from effortlab.output.display import describe_status, summary
from effortlab.output.notebook import progress_html
from effortlab_harness.dispatch.standing import Activity, Reason, Standing
from effortlab_harness.inputs.repair import InvalidReply
from effortlab_harness.inputs.schema import ReplySchema
from effortlab_harness.providers.failures import failure
from effortlab_harness.runner.status import read_status
from effortlab_harness.store.failures import cause_of
from effortlab_harness.store.layout import Layout
from tests.harness.run_fixture import wait_until

PRICED = {"price": {"input": 0, "output": 1000}, "max_output_tokens": 50}
MOOD = {"type": "object", "properties": {"mood": {"enum": ["good", "bad"]}}}


def status_of(runs):
    return next(iter(read_status(Layout(runs.store))), None)


def causes(reasons):
    query = f"SELECT {cause_of('reason')} FROM (SELECT unnest(?) AS reason)"
    return {cause for (cause,) in duckdb.execute(query, [reasons]).fetchall()}


def test_only_what_passes_by_itself_is_said_to():
    standings = [Standing.because(reason, "why") for reason in Reason]
    assert len({standing.label for standing in standings}) == len(standings)
    for standing in standings:
        if standing.activity in (Activity.STOPPED, Activity.KILLED):
            assert "by itself" not in standing.advice and "again" in standing.advice


@pytest.mark.parametrize(
    ("reason", "provider", "model", "settings", "options"),
    [
        (Reason.CAP, "compatible", PRICED, {"budget_usd": 0.06}, {}),
        (Reason.LIMITED, "compatible", {}, {}, {"limit": 2}),
        (Reason.DETACHED, "openai", {"delivery": "batch"}, {}, {"detach": True}),
        (Reason.REFUSED, "openai", {}, {}, {}),
    ],
    ids=lambda value: value if isinstance(value, Reason) else "",
)
def test_the_run_and_its_store_give_the_same_state(
    runs, reason, provider, model, settings, options
):
    runs.simulator.set_faults(
        batch_progress=0, outage="not_found" if reason is Reason.REFUSED else None
    )
    manifest = runs.manifest(runs.model(provider, **model), prompts=30, **settings)
    progress, status = runs.run(manifest, **options), status_of(runs)
    standing = progress.standing(running=False)
    assert (standing.reason, status.standing) == (reason, standing)
    assert str(standing) in summary(progress, False) and str(standing) in describe_status(status)
    assert status.as_json()["state"]["advice"] == standing.advice


def test_a_provider_that_hangs_is_silent_and_has_no_rate(runs, monkeypatch):
    monkeypatch.setattr("effortlab_harness.dispatch.progress.SILENT_SECONDS", 0.3)
    runs.simulator.set_faults(latency_seconds=1.6)
    shown = []
    runs.run(
        runs.manifest(prompts=2),
        watch=lambda now: shown.append((now.standing(True), now.seconds_left, progress_html(now))),
    )
    standing, left, html = next(one for one in shown if one[0].activity is Activity.SILENT)
    assert left is None and standing.advice in html


def test_a_run_that_ends_well_is_never_seen_stopped_or_with_fewer_answers(runs):
    run, seen = runs.run_aside(runs.manifest(prompts=300)), []
    wait_until(Layout(runs.store).exists)
    while not run.done():
        seen += filter(None, [status_of(runs)])
    seen.append(status_of(runs))
    assert {status.standing.label for status in seen} <= {"running", "finished"}
    valid = [status.progress.counts["valid"] for status in seen if status.progress.counts["valid"]]
    assert valid[-1] == 300


def test_a_finished_run_counts_its_unusable_and_names_their_commonest_cause(runs):
    def answer(question, _):
        number = int("".join(filter(str.isdigit, question.user)))
        return "No." if number < 3 else json.dumps({"mood": "abcdefghijkl"[number]})

    runs.answer = answer
    progress = runs.run(runs.manifest(prompts=10, schema=MOOD, reasks=0))
    assert status_of(runs).standing.label == "finished with 10 unusable"
    assert "breaks the schema" in progress.failures[0] and len(progress.failures) == 2


def test_breaches_of_one_rule_share_a_cause_whatever_the_value():
    rng = random.Random(1)

    def text():
        return "".join(rng.choices("ab \"'\\,{[é\n", k=rng.choice([4, 9, 900]))) + " is not "

    def value():
        return rng.choice([text(), rng.random(), None, True, [text()], {text(): text()}])

    rules = {
        "mood": ({"enum": ["good", "bad"]}, value),
        "team": ({"enum": ["a", "b"]}, value),
        "stars": ({"maximum": 5}, lambda: 6 + 10 ** rng.uniform(0, 30)),
        "title": ({"maxLength": 3}, text),
        "tags": ({"maxItems": 1}, lambda: [value(), value()]),
        "one": ({"required": ["name"]}, dict),
        "two": (
            {"additionalProperties": False, "properties": {"x": {}}},
            lambda: {rng.choice(["it's", "b c"]): 1},
        ),
    }
    schema = ReplySchema({"properties": {name: rule for name, (rule, _) in rules.items()}}, "")
    found = []
    for name, (_, make) in rules.items():
        reasons = []
        for _ in range(40):
            with pytest.raises(InvalidReply) as refusal:
                schema.read(json.dumps({name: make()}))
            reasons.append(str(refusal.value))
        [cause] = causes(reasons)
        found.append(cause)
    assert len(set(found)) == len(rules)


def test_real_errors_keep_apart_and_their_figures_do_not_split_them(shared):
    reasons = []
    for path in (shared / "providers" / "recorded").glob("*-error-*.json"):
        recorded = json.loads(path.read_text(encoding="utf-8"))
        reasons.append(failure(recorded["status"], {}, recorded["body"]).reason)
    changed = [reason.replace("1000000", "250").replace("48.9", "3.1") for reason in reasons]
    assert changed != reasons
    assert len(causes(reasons + changed)) == len(reasons) == 5
