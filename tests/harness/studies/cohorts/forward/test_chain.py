"""Edits to a sealed store, made as its owner could make them."""

import hashlib
import shutil

import duckdb
import pytest

import effortlab
from effortlab import forward_results, verify_chain
from tests.harness.studies.cohorts.forward.mornings import DAYS

pytestmark = pytest.mark.slow

SECOND = f"(SELECT key FROM log_wanted WHERE starts_with(id, '{DAYS[1]}') AND effort = 'low')"
ANSWER = f"UPDATE log_attempts SET text = replace(text, '0.', '0.0') WHERE key IN {SECOND}"
EDITS = {
    ANSWER: ["forward", "edited", "forward"],
    f"UPDATE log_attempts SET received_at = received_at - INTERVAL 1 HOUR WHERE key IN {SECOND}": [
        "forward", "edited", "forward",
    ],
    f"UPDATE log_verdicts SET state = 'missed' WHERE key IN {SECOND}": [
        "forward", "edited", "forward",
    ],
    f"DELETE FROM log_wanted WHERE key IN {SECOND}": ["forward", "edited", "forward"],
    f"UPDATE log_members SET ticker = lower(ticker) WHERE formation_date = '{DAYS[1]}'": [
        "forward", "edited", "forward",
    ],
    "DELETE FROM log_seals WHERE number = 6": ["edited", "edited", "forward"],
    "UPDATE log_seals SET content = 'f' WHERE number = 6": ["edited", "edited", "forward"],
}  # fmt: skip


def edit(store, statement):
    with duckdb.connect(store) as con:
        con.execute(statement)


def test_every_edit_is_found_and_does_not_count(runs, tmp_path):
    for day in DAYS[:3]:
        runs.morning(day)
    head = verify_chain(runs.manifest, runs.store).head
    for number, (statement, standings) in enumerate(EDITS.items()):
        copy = shutil.copy(runs.store, tmp_path / f"copy{number}.duckdb")
        edit(copy, statement)
        forward = forward_results(runs.manifest, copy)
        assert list(forward.mornings["standing"]) == standings, statement
        assert not forward.chain.extends(head)

    # A later morning does not seal the edited answer afresh.
    edit(runs.store, ANSWER)
    runs.morning(DAYS[3])
    assert runs.standings() == ["forward", "edited", "forward", "forward"]
    study = effortlab.load_books(runs.manifest, runs.store).study
    for scores in study.scores.values():
        assert list(study.legs(scores).formed) == [True, False, True, True]
    assert "edited" in effortlab.analyze(runs.manifest, runs.store).headline


def test_a_chain_that_was_cut_and_rebuilt_no_longer_holds_the_published_head(runs):
    for day in DAYS[:2]:
        runs.morning(day)
    published = verify_chain(runs.manifest, runs.store).head
    edit(runs.store, f"{ANSWER}; DELETE FROM log_seals WHERE number > 4")
    runs.morning(DAYS[2])
    assert not verify_chain(runs.manifest, runs.store).extends(published)
    cautions = effortlab.analyze(runs.manifest, runs.store).cautions
    assert any("On 1 morning" in line and "sealed only after" in line for line in cautions)


def test_a_link_is_the_hash_that_the_docs_describe(runs):
    runs.morning(DAYS[0])
    first = runs.rows("SELECT *, epoch_us(sealed_at) AS us FROM seals WHERE number = 1").iloc[0]
    lines = ["0" * 64, f"{DAYS[0]}/numerical/1", "openai", "low", "valid", first.us, first.content]
    assert first.link == hashlib.sha256("\n".join(map(str, lines)).encode()).hexdigest()
