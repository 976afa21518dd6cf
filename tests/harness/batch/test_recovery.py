"""Creation is not idempotent anywhere, so each doubt must end in finding the batch or in asking."""

import itertools
import os
import subprocess
import sys
import time

import pytest

from effortlab_harness.batch import limits
from effortlab_harness.batch.client import Client
from effortlab_harness.batch.release import release_batch
from effortlab_harness.dispatch.recorder import Recorder
from effortlab_harness.errors import InputError
from effortlab_harness.providers.batch.gemini import GeminiBatches
from tests.harness.batch.world import World, notes
from tests.simulated import BATCH_PROVIDERS, KEY_ENV

pytestmark = pytest.mark.slow


class Killed(Exception):
    """Nothing catches it, and nothing is written on its way out."""


def run_until_killed(world, *arguments, **settings):
    with pytest.raises(ExceptionGroup) as caught:
        world.run(*arguments, **settings)
    assert caught.group_contains(Killed)


def kill_at_creation(world, monkeypatch, provider, *, arrives, **settings):
    send = Client.send

    async def dying(self, call, lines=None):
        if call.method == "POST" and call.url.endswith(("/batches", ":batchGenerateContent")):
            if arrives:
                await send(self, call, lines)
            raise Killed
        return await send(self, call, lines)

    with monkeypatch.context() as patch:
        patch.setattr(Client, "send", dying)
        run_until_killed(world, [provider], **settings)


def test_a_creation_with_no_clear_reply_is_searched_for_before_it_is_repeated(world):
    world.script("create_failed", "create_dropped")
    world.run()
    world.assert_bought_once(36)
    assert len(world.ledger.batches) == 3
    states = world.rows("SELECT state, count(*) FROM batches GROUP BY 1 ORDER BY 1")
    assert states == [("collected", 3), ("unsent", 3)]


def test_what_is_slow_to_appear_is_waited_for(world, monkeypatch):
    monkeypatch.setattr(limits, "VISIBLE_WITHIN_SECONDS", 60)
    world.faults(invisible_seconds=0.5, result_lag_seconds=1)
    world.script("create_dropped")
    world.run(poll_seconds=0.3)
    world.assert_bought_once(36)
    assert len(world.ledger.batches) == 3


def test_an_unlabelled_batch_is_told_from_a_strangers_of_the_same_size(world, monkeypatch):
    world.faults(batch_progress=0)
    kill_at_creation(world, monkeypatch, "anthropic", arrives=True)
    stranger = World(world.simulator, world.folder / "elsewhere")
    stranger.folder.mkdir()
    # Half of the stranger's requests are ours too.
    stranger.run(["anthropic"], prompts=6, efforts=["default", "low"], detach=True)
    world.faults(batch_progress=1)
    assert world.run(["anthropic"]).pending == 0
    ours, _ = world.ledger.batches
    assert world.rows("SELECT remote_id, state FROM batches") == [(ours, "collected")]


def test_a_kill_in_mid_collection_stores_each_line_once(world, monkeypatch):
    record, calls = Recorder.record, itertools.count(1)

    def dying(*arguments, **settings):
        if next(calls) == 6:
            raise Killed
        return record(*arguments, **settings)

    monkeypatch.setattr(Recorder, "record", dying)
    run_until_killed(world, ["openai"])
    assert world.run(["openai"]).unconfirmed_usd == pytest.approx(0)
    world.assert_bought_once(12)


def test_absence_under_another_key_proves_nothing(world, monkeypatch):
    kill_at_creation(world, monkeypatch, "gemini", arrives=False)
    monkeypatch.setenv("SIMULATOR_API_KEY", "the-key-of-another-project")
    [note] = notes(world.run(["gemini"]))
    assert "another API key" in note and world.ledger.batches == []


def test_results_that_cannot_be_had_are_bought_again_only_once_released(world):
    world.faults(result_lag_seconds=3600)
    progress = world.run()
    assert (progress.pending, len(world.ledger.batches)) == (36, 3)
    lost = world.rows("SELECT batch FROM batches WHERE state = 'unaccounted' ORDER BY model")
    assert len(lost) == 3
    assert all(any(f"effortlab release {batch}" in n for n in notes(progress)) for (batch,) in lost)

    with pytest.raises(InputError, match=lost[0][0]):
        release_batch(world.store, "a-typo")
    assert release_batch(world.store, lost[0][0]) == 12
    world.faults(result_lag_seconds=0)
    assert world.run().pending == 0
    # The two that were not released turned up after all.
    assert world.ledger.repeats() == 12
    assert world.rows("SELECT model FROM spend WHERE unconfirmed_usd > 0") == [("anthropic",)]


def test_a_download_that_ends_early_but_cleanly_buys_nothing_again(world):
    world.faults(results_share=0.5)
    progress = world.run()
    assert (progress.counts["valid"], len(world.ledger.batches)) == (18, 3)
    assert all("6 of its replies cannot be had" in note for note in notes(progress))
    world.faults(results_share=1)
    assert world.run().unconfirmed_usd == pytest.approx(0)
    world.assert_bought_once(36)


def test_the_finished_part_of_an_expired_batch_is_not_given_up_silently(world):
    world.script("expired")
    world.faults(results_share=0)
    [note] = notes(world.run(["openai"]))
    assert "effortlab release" in note and len(world.ledger.charges) == 6
    world.faults(results_share=1)
    world.run(["openai"])
    world.assert_bought_once(12)


def test_an_unlabelled_batch_is_not_ruled_out_by_an_empty_download(world):
    world.script("create_dropped")
    world.faults(results_share=0)
    [note] = notes(world.run(["anthropic"]))
    assert "which may be it" in note
    world.faults(results_share=1)
    world.run(["anthropic"])
    world.assert_bought_once(12)


def test_a_finished_batch_with_no_counts_and_no_results_is_not_bought_again(world, monkeypatch):
    read = GeminiBatches.remote

    def without_counts_or_state(self, document):
        metadata = {
            k: v for k, v in document["metadata"].items() if k not in ("batchStats", "state")
        }
        return read(self, {**document, "metadata": metadata})

    monkeypatch.setattr(GeminiBatches, "remote", without_counts_or_state)
    world.faults(results_share=0)
    [note] = notes(world.run(["gemini"]))
    assert "12 of its replies cannot be had" in note and len(world.ledger.charges) == 12


def test_the_release_command_frees_a_batch_by_the_providers_id(world, cli):
    world.faults(batch_progress=0)
    world.run(["openai"], detach=True)
    assert "12 requests" in cli("release", *world.ledger.batches).stdout
    assert world.rows("SELECT state FROM batches") == [("released",)]


def test_a_real_kill_after_the_provider_accepted_ends_in_finding_the_batches(world):
    world.script("create_dropped")
    world.faults(batch_progress=0)
    manifest = world.manifest(poll_seconds=60)
    command = [sys.executable, "-m", "effortlab", "run", manifest, "--store", world.store]
    with subprocess.Popen(command, env=os.environ | KEY_ENV, stdin=subprocess.DEVNULL) as process:
        while len(world.ledger.batches) < 3 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    world.faults(batch_progress=1)
    world.run(delivery="live")
    world.assert_bought_once(36)
    assert (len(world.ledger.batches), world.live_charges()) == (3, 0)


@pytest.mark.parametrize("provider", BATCH_PROVIDERS)
def test_a_kill_before_or_after_any_call_buys_nothing_twice(world, monkeypatch, provider):
    exchange = Client._exchange
    for fatal_instant in itertools.count():
        instants = itertools.count()

        async def dying(*arguments, instants=instants, fatal_instant=fatal_instant):
            if next(instants) == fatal_instant:
                raise Killed
            answer = await exchange(*arguments)
            if next(instants) == fatal_instant:
                raise Killed
            return answer

        prompts = 3 * (fatal_instant + 1)
        with monkeypatch.context() as patch:
            patch.setattr(Client, "_exchange", dying)
            try:
                world.run([provider], prompts=prompts)
                break
            except ExceptionGroup as errors:
                assert errors.split(Killed)[1] is None
        world.run([provider], prompts=prompts)
    assert fatal_instant >= 6
    world.assert_bought_once(prompts)


def test_a_list_that_lags_behind_a_creation_does_not_double_the_batch(world, monkeypatch):
    monkeypatch.setattr(limits, "VISIBLE_WITHIN_SECONDS", 0.5)
    world.faults(invisible_seconds=1.5)
    world.script("create_dropped")
    world.run(["anthropic"])
    world.assert_bought_once(12)
    assert len(world.ledger.batches) == 1


def test_a_batch_that_another_key_cannot_see_says_so_and_waits_for_the_first(world, monkeypatch):
    world.faults(batch_progress=0)
    world.run(["openai"], detach=True)
    world.faults(batch_progress=1, outage="not_found")
    with monkeypatch.context() as patch:
        patch.setenv("SIMULATOR_API_KEY", "the-key-of-another-project")
        [note] = notes(world.run(["openai"]))
    assert "another API key" in note
    world.faults(outage=None)
    world.run(["openai"])
    world.assert_bought_once(12)
