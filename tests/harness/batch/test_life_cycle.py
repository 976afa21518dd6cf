"""All three Batch APIs, side by side, against the simulator over real sockets."""

import pytest

from effortlab_harness.providers.batch.gemini import GeminiBatches
from effortlab_harness.providers.batch.openai import OpenAIBatches
from tests.harness.batch.world import notes
from tests.harness.run_fixture import wait_until
from tests.simulated import KEY


def test_batches_are_split_by_count_and_cost_half(world):
    progress = world.run(
        efforts=["low", "high"], batch_requests=10, price={"input": 2, "output": 6}
    )
    assert (progress.pending, notes(progress)) == (0, [None] * 3)
    assert progress.unconfirmed_usd == pytest.approx(0)
    world.assert_bought_once(72)
    assert world.live_charges() == 0
    [(sizes, usd, held)] = world.rows(
        "SELECT (SELECT list_sort(list(lines)) FROM batches), sum(cost_usd), sum(unconfirmed_usd) "
        "FROM spend"
    )
    assert sizes == [4] * 3 + [10] * 6
    due = sum(charge.input_tokens + 3 * charge.output_tokens for charge in world.ledger.charges)
    assert (usd, held) == (pytest.approx(due / 1e6), 0)
    assert sum(call.method == "DELETE" for call in world.ledger.calls) == 6
    assert KEY.encode() not in world.store.read_bytes()


@pytest.mark.slow
def test_batches_are_split_by_bytes(world, monkeypatch):
    for api in (OpenAIBatches, GeminiBatches):
        monkeypatch.setattr(api, "most_bytes", 2500)
    world.run(["openai", "gemini"])
    world.assert_bought_once(24)
    uploads = [
        int(call.headers["content-length"])
        for call in world.ledger.calls
        if call.path == "/v1/files" or "finalize" in call.headers.get("x-goog-upload-command", "")
    ]
    assert len(uploads) > 3 and max(uploads) <= 2500


def test_a_detached_run_is_collected_by_a_live_one_that_buys_nothing_twice(world):
    world.faults(batch_progress=0.5)
    detached = world.run(detach=True)
    assert detached.pending == 36 and detached.unconfirmed_usd > 0
    assert notes(detached) == ["12 requests are in 1 open batch. Run again to collect"] * 3
    assert world.rows("SELECT state, count(remote_id) FROM batches GROUP BY 1") == [
        ("submitted", 3)
    ]

    def finish_once_the_new_rows_are_in(progress):
        if progress.counts["valid"] == 9:
            world.faults(batch_progress=1)

    world.run(prompts=15, delivery="live", watch=finish_once_the_new_rows_are_in)
    world.assert_bought_once(45)
    assert (world.live_charges(), len(world.ledger.batches)) == (9, 3)


def test_another_run_collects_a_batch_that_stays_on_its_buyers_bill(world):
    world.faults(batch_progress=0)
    world.run(["openai"], detach=True)
    world.faults(batch_progress=1)
    assert world.run(["openai"], delivery="live", run={"name": "other"}).pending == 0
    assert world.rows("SELECT run, count(*) FROM attempts GROUP BY 1") == [("test", 12)]
    assert (len(world.ledger.charges), world.live_charges()) == (12, 0)


def test_only_the_unfinished_part_of_an_expired_batch_is_sent_again(world):
    world.script("expired")
    world.run()
    world.assert_bought_once(36)
    assert world.rows(
        "SELECT model, list(lines ORDER BY created_at) FROM batches GROUP BY 1 ORDER BY 1"
    ) == [
        ("anthropic", [12, 6]),
        ("gemini", [12, 12]),
        ("openai", [12, 6]),
    ]


def test_odd_results_are_joined_by_id_and_a_cut_download_books_nothing_twice(world):
    world.script("line_failed", "line_repeated", "line_unknown", "line_missing", "download_cut")
    world.run()
    world.assert_bought_once(36)
    assert world.rows("SELECT list_sort(list(lines)) FROM batches") == [([2] * 3 + [12] * 3,)]


def test_an_unusable_reply_is_asked_again_in_the_next_batch(world):
    world.script("empty", providers=["gemini"])
    assert world.run(["gemini"]).counts["valid"] == 12
    assert world.rows("SELECT list_sort(list(lines)) FROM batches") == [([1, 12],)]


@pytest.mark.slow
def test_a_stated_queue_limit_is_kept_and_an_unstated_one_is_learnt(world):
    world.faults(batch_seconds=0.05, queued_tokens=300)
    world.run(["anthropic"], prompts=20, batch_queued_tokens=400)
    assert world.ledger.statuses[429] == 0 and len(world.ledger.batches) > 1
    world.run(prompts=40)
    world.assert_bought_once(120)
    assert (
        world.rows("SELECT count(DISTINCT model) FROM batches WHERE reason LIKE '%token limit%'")[
            0
        ][0]
        >= 2
    )


@pytest.mark.slow
def test_a_batch_over_an_unknown_cap_is_made_smaller(world):
    world.faults(batch_lines=8)
    world.run(prompts=16)
    world.assert_bought_once(48)


def test_the_deadline_cancels_collects_and_finishes_live(world):
    world.faults(batch_progress=0.5)
    world.run(detach=True)
    wait_until(lambda: len(world.ledger.charges) == 18)
    world.run(deadline_hours=1e-9)
    world.assert_bought_once(36)
    assert (world.live_charges(), len(world.ledger.batches)) == (18, 3)


def test_the_deadline_holds_even_if_no_batch_is_ever_accepted(world):
    world.faults(queued_tokens=1)
    world.run(["anthropic"], deadline_hours=0.2 / 3600)
    world.assert_bought_once(12)
    assert world.live_charges() == 12


def test_replies_that_are_billed_but_unreadable_are_not_bought_over_and_over(world):
    world.faults(rates={"line_garbled": 1})
    progress = world.run()
    assert (progress.pending, len(world.ledger.charges)) == (36, 36)
    assert all("paid for can be read" in note for note in notes(progress))
    assert world.rows("SELECT count(*) FROM spend WHERE unconfirmed_usd > 0") == [(3,)]


def test_a_model_that_gives_nothing_usable_gets_no_further_wave(world, monkeypatch):
    monkeypatch.setattr("effortlab_harness.dispatch.policy.UNUSABLE_TASKS", 4)
    world.faults(rates={"truncated": 1})
    [note] = notes(world.run(["openai"], prompts=40, batch_queued_tokens=300))
    assert "got a usable reply" in note and len(world.ledger.charges) < 20


@pytest.mark.slow
def test_a_refused_line_and_a_line_that_always_fails_are_rejected_alone(world):
    world.faults(forbidden="q3?", poison="q5?")
    counts = world.run(["openai"]).counts
    assert (counts["valid"], counts["rejected"], counts["pending"]) == (10, 2, 0)


def test_a_fault_in_every_line_stops_the_model_and_leaves_its_work_pending(world):
    world.faults(forbidden="question")
    progress = world.run()
    assert (progress.pending, len(world.ledger.batches)) == (36, 3)
    assert all("refuses every request" in note for note in notes(progress))


@pytest.mark.parametrize("fault", [{"api_key": "another"}, {"empty_after": 0}])
def test_a_bad_key_or_an_empty_account_claims_and_holds_nothing(world, fault):
    world.faults(**fault)
    progress = world.run()
    assert progress.pending == 36 and all(note.startswith("HTTP 4") for note in notes(progress))
    assert world.rows("FROM open_batch_keys") == world.rows("FROM batch_holds") == []


def test_the_budget_holds_across_a_restart_and_is_freed_wave_by_wave(world):
    # Each line reserves $0.50 and costs far less.
    settings = {"price": {"input": 0, "output": 125}, "run": {"budget_usd": 2.4}}
    world.faults(batch_progress=0)
    for _ in range(2):
        world.run(["gemini"], detach=True, **settings)
    assert world.rows("SELECT lines, unconfirmed_usd FROM batches, spend") == [(4, 2.0)]
    world.faults(batch_progress=1)
    world.run(["gemini"], **settings)
    world.assert_bought_once(12)
    assert world.rows("SELECT max(lines) FROM batches") == [(4,)]

    settings["run"] = {"budget_usd": 0.4}
    [note] = notes(world.run(["gemini"], prompts=13, **settings))
    assert "Raise budget_usd" in note and len(world.ledger.charges) == 12


@pytest.mark.slow
def test_an_outage_is_waited_out(world):
    world.faults(batch_progress=0)
    world.run(detach=True)
    world.faults(outage="overloaded", batch_progress=1)

    def recover_once_noticed(progress):
        if all("is down" in (note or "") for note in notes(progress)):
            world.faults(outage=None)

    world.run(prompts=14, watch=recover_once_noticed)
    world.assert_bought_once(42)
