"""A seeded fault drill: one run, live and by Batch, killed again and again on a bad night.

    python -m tools.drill --requests 100000 --kills 100

The simulator's ledger is the judge. Exits 1 if anything was lost, misfiled or bought twice, or if
the bill passed a cap. Between kills, some runs are hung up on, and some are given a tight cap.
Some lives are shards, which must be merged, and some databases are copied without their journal.
"""

import argparse
import bisect
import contextlib
import json
import math
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from threading import Timer

from effortlab_harness.simulator.question import count_tokens
from effortlab_harness.simulator.server import PROVIDERS, Simulator
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import connect
from tools.drill_account import (
    KEY,
    WITH_TOKEN,
    Token,
    is_refused,
    lone_copy_is_refused,
    merge_and_remove,
)
from tools.drill_audit import (
    EFFORTS,
    INPUT_PRICE,
    OUTPUT_PRICE,
    SCHEMA,
    Findings,
    answer,
    audit,
    due_usd,
    prompt_of,
)
from tools.drill_troubles import CALM, RATES, TROUBLES

CONCURRENCY = 32
BATCH_PROVIDERS = ("openai", "gemini", "anthropic")
_PROGRAM = (
    "import effortlab_harness.batch.limits as limits; limits.VISIBLE_WITHIN_SECONDS = 3; "
    "from effortlab.cli import main; main()"
)
"""The command itself, except that a batch that never arrived takes 18 seconds to prove it."""
_KILLS_PER_GENTLE_RUN = 3
_KILLS_PER_SHARD = 5
_OVER_CAP, _NOT_REFUSED = "bill above the cap", "not refused while work was out"
_MODELS = {
    "openai": "gpt-5.6-luna",
    "deepseek": "deepseek-flash",
    "compatible": "simulated-local",
    "gemini": "gemini-3.1-flash-lite",
    "anthropic": "claude-sonnet-4-6",
}
_ARMS = len(PROVIDERS) * len(EFFORTS)
_MOMENTS = {"starting": 20, "working": 35, "submitting": 30, "collecting": 15}
_TICK_SECONDS = 0.003
_SETTLING_SECONDS = 0.1
_LONGEST_START_SECONDS = 60
_LAST_RUNS = 3
_STALL_SECONDS = 120

Process = subprocess.Popen[bytes]


class Drill:
    """Each life is allowed more of the job, so that every provider has work at every kill."""

    def __init__(
        self, folder: Path, simulator: Simulator, requests: int, kills: int, seed: int
    ) -> None:
        self._folder, self._simulator, self._ledger = folder, simulator, simulator.ledger
        self._prompts, self._kills = requests // _ARMS, kills
        self._random = random.Random(seed)
        self._batch_lines: dict[str, int] = {}
        self._allowed = 0.0
        self._billed: dict[str, set[str]] = {provider: set() for provider in PROVIDERS}
        self._charges_seen = 0
        # The quickest start so far is the unit of time, so a slow machine gets longer lives.
        self._startup_seconds = math.inf
        self._kill_marks: list[int] = []
        self._moments: Counter[str] = Counter()
        self._may_have_calls_out = False
        self._hung_up: list[int] = []
        self._capped: list[int] = []
        self._faults = dict.fromkeys((_OVER_CAP, _NOT_REFUSED), 0)
        self._trials: Counter[str] = Counter()
        self._tokens = {name: Token(folder, simulator, name) for name in WITH_TOKEN}
        self._calm_again: list[Timer] = []

    def run(self) -> Findings:
        self._prepare()
        started = time.monotonic()
        for _ in range(2 * self._kills):
            if self._moments.total() < self._kills:
                self._live_and_die()
                gentle = len(self._hung_up) + len(self._capped)
                if _KILLS_PER_GENTLE_RUN * (gentle + 1) <= self._moments.total():
                    (self._run_to_a_cap if gentle % 2 else self._hang_up)()
                print(
                    f"{time.monotonic() - started:.0f} s, {self._moments.total()} kills, "
                    f"{len(self._ledger.charges):,} replies billed",
                    file=sys.stderr,
                )
        self._allowed = self._prompts
        self._set_quotas()
        for timer in self._calm_again:
            timer.join()
        # A batch that never arrived is slow to prove it, and there are enough by now.
        calmer = RATES | {"create_failed": 0, "throttled": 0}
        self._simulator.set_faults(requests_per_minute=None, queued_tokens=None, rates=calmer)
        for _ in range(_LAST_RUNS):
            if self._run_to_the_end():
                break
        store = self._folder / "cache.duckdb"
        requests, gentle = self._prompts * _ARMS, self._hung_up + self._capped
        self._write_charges()
        found = audit(store, self._ledger, requests, self._kill_marks, CONCURRENCY, gentle)
        return replace(
            found,
            kills=self._moments.total(),
            faults=found.faults | self._faults,
            trials=dict(self._trials),
            hang_ups=len(self._hung_up),
            capped_runs=len(self._capped),
            kills_while=dict(self._moments),
        )

    def _write_charges(self) -> None:
        """Leave the bill beside the store, so that a fault can be traced to its life."""
        with (self._folder / "charges.jsonl").open("w", encoding="utf-8") as file:
            for position, charge in enumerate(self._ledger.charges):
                life = bisect.bisect_right(self._kill_marks, position)
                was_killed = life not in (*self._hung_up, *self._capped, len(self._kill_marks))
                print(json.dumps(asdict(charge) | {"life": life, "killed": was_killed}), file=file)

    def _prepare(self) -> None:
        ids = (f"q{number}" for number in range(self._prompts))
        lines = (json.dumps({"id": name, "prompt": prompt_of(name)}) + "\n" for name in ids)
        (self._folder / "prompts.jsonl").write_text("".join(lines), encoding="utf-8")
        (self._folder / "reply.json").write_text(json.dumps(SCHEMA), encoding="utf-8")
        self._simulator.set_faults(
            rates=RATES,
            latency_seconds=0.02,
            latency_spread_seconds=0.08,
            burst_seconds=0.2,
            batch_seconds=0.3,
            invisible_seconds=0.1,
            result_lag_seconds=0.1,
        )
        self._simulator.set_faults("deepseek", unbounded_tokens=20_000)

    def _start(self, *options: str, cap_usd: float = 1e6, piped: bool = False) -> Process:
        """Start the same run again. Now and then its Batch models are switched to live."""
        text = f'name = "drill"\nreasks = 10\nbudget_usd = {cap_usd}\n'
        text += '[prompts]\nfile = "prompts.jsonl"\nschema = "reply.json"\n'
        for provider, model in _MODELS.items():
            by_batch = provider in BATCH_PROVIDERS and self._random.random() < 0.85
            table = {
                "name": provider,
                "provider": provider,
                "model": model,
                "efforts": EFFORTS,
                "base_url": self._simulator.base_url(provider),
                "delivery": "batch" if by_batch else "live",
                "poll_seconds": 0.25,
                "batch_requests": self._batch_lines[provider],
                "concurrency": CONCURRENCY,
            }
            if token := self._tokens.get(provider):
                token.restore()
                table["api_key_command"] = token.command
            else:
                table["api_key_env"] = "DRILL_KEY"
            text += f"[[models]]\nprice = {{ input = {INPUT_PRICE}, output = {OUTPUT_PRICE} }}\n"
            text += "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        manifest = self._folder / "drill.toml"
        manifest.write_text(text, encoding="utf-8")
        with (self._folder / "log.txt").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, "run", manifest.name, *options],
                cwd=self._folder,
                env=os.environ | KEY,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.PIPE if piped else log,
                start_new_session=True,
            )
        if self._may_have_calls_out:
            # The last life's calls are still being read and billed, and this one has sent none.
            time.sleep(_SETTLING_SECONDS)
            self._kill_marks.append(len(self._ledger.charges))
        self._may_have_calls_out = False
        return process

    def _allow_more(self, share: float = 1) -> list[str]:
        kills_left = self._kills - self._moments.total()
        self._allowed += share * (self._prompts - self._allowed) / (kills_left + 1)
        self._set_quotas()
        return ["--limit", str(math.ceil(self._allowed))]

    def _hang_up(self) -> None:
        """As a terminal or a scheduler does: a signal to all, and output that leads nowhere."""
        process = self._start(*self._allow_more(0.5), piped=True)
        assert process.stderr
        process.stderr.close()
        self._hung_up.append(len(self._kill_marks))
        self._await_the_moment(process, "working")
        number = self._random.choice((signal.SIGHUP, signal.SIGTERM))
        if process.poll() is None:
            os.killpg(process.pid, number)
        # Before its first call or after its last, the signal may simply end it. Either way the
        # audit allows it to lose nothing.
        if process.wait() != -number:
            self._check_exit(process.returncode)
        self._kill_marks.append(len(self._ledger.charges))

    def _run_to_a_cap(self) -> None:
        """The cap leaves room for about half of what this run is allowed to buy."""
        with connect(self._folder / "cache.duckdb", lean=True) as con:
            query = "SELECT sum(coalesce(cost_usd, 0) + unconfirmed_usd) FROM spend"
            counted_usd = con.execute(query).fetchall()[0][0] or 0.0
        before, limit = self._allowed, self._allow_more(0.5)
        cap_usd = counted_usd + 0.1 + 0.003 * _ARMS * (self._allowed - before)
        process = self._start(*limit, "--detach", cap_usd=cap_usd)
        self._capped.append(len(self._kill_marks))
        self._check_exit(process.wait())
        self._kill_marks.append(len(self._ledger.charges))
        self._faults[_OVER_CAP] += math.fsum(map(due_usd, self._ledger.charges)) > cap_usd

    def _live_and_die(self) -> None:
        limit = self._allow_more()
        with_folding = self._random.random() < 1 / 3
        turn = self._moments.total() % _KILLS_PER_SHARD
        part = self._random.randrange(2) if turn == 1 else None
        process = self._start(*limit, *(() if part is None else ("--shard", f"{part}/2")))
        try:
            moment = self._await_the_moment(process)
        finally:
            was_alive = process.poll() is None
            if was_alive and with_folding and sys.platform != "win32":
                # As in a power cut, the process that writes the database dies too.
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait()
        if was_alive:
            self._moments[moment] += 1
            self._may_have_calls_out = True
        else:
            self._check_exit(process.returncode)
        has_bought = was_alive and moment != "starting"
        if part is not None:
            self._bring_home(Layout(self._folder / f"cache.shard-{part}-of-2.duckdb"), has_bought)
        elif has_bought and turn == 2:
            self._trials["lone copies"] += 1
            self._faults[_NOT_REFUSED] += not lone_copy_is_refused(self._folder)

    def _bring_home(self, shard: Layout, has_bought: bool) -> None:
        """See that a whole run refuses to start while a killed shard is out, then merge it."""
        if has_bought:
            for token in self._tokens.values():
                token.restore()
            self._trials["killed shards"] += 1
            whole = ("run", "drill.toml", "--detach")
            self._faults[_NOT_REFUSED] += not is_refused(self._folder, "effortlab merge", *whole)
        if shard.exists():
            merge_and_remove(self._folder, shard)

    def _set_quotas(self) -> None:
        """Spread each provider's live work over a life, and its Batch work over a few batches."""
        charges = self._ledger.charges[self._charges_seen :]
        self._charges_seen += len(charges)
        for charge in charges:
            self._billed[charge.provider].add(charge.request)
        for provider, billed in self._billed.items():
            backlog = max(len(EFFORTS) * self._allowed - len(billed), 20)
            per_second = backlog / min(self._startup_seconds, 5)
            lines = self._batch_lines[provider] = math.ceil(backlog / 2)
            # Now and then the queue has room for only one of them.
            queue = self._random.choice((1.5, 10, 10)) * lines * count_tokens(prompt_of("q0"))
            self._simulator.set_faults(
                provider, requests_per_minute=round(60 * per_second), queued_tokens=round(queue)
            )

    def _await_the_moment(self, process: Process, moment: str | None = None) -> str:
        """Wait until the run is starting, at work, or has just had a batch accepted or fetched."""
        ledger, draw, started = self._ledger, self._random, time.monotonic() - _SETTLING_SECONDS
        moment = moment or draw.choices(list(_MOMENTS), list(_MOMENTS.values()))[0]
        share, count, outage = draw.random(), draw.randint(1, 5), self._draw_outage()

        def wait_until(reached: Callable[[], bool], seconds: float) -> bool:
            deadline = time.monotonic() + seconds
            while not reached() and process.poll() is None and time.monotonic() < deadline:
                time.sleep(_TICK_SECONDS)
            return reached()

        if moment == "starting":
            time.sleep(share * min(self._startup_seconds, 5))
            return moment
        calls, batches, downloads = ledger.statuses.total(), len(ledger.batches), ledger.downloads
        wait_until(lambda: ledger.statuses.total() > calls, _LONGEST_START_SECONDS)
        unit = self._startup_seconds = min(self._startup_seconds, time.monotonic() - started)
        outage()
        if moment == "submitting":
            if wait_until(lambda: len(ledger.batches) >= batches + count, 3 * unit):
                return moment
        elif moment == "collecting":
            if wait_until(lambda: ledger.downloads >= downloads + count // 2 + 1, unit):
                time.sleep(share * 0.03)
                return moment
        else:
            time.sleep((0.2 + share) * unit)
        return "working"

    def _draw_outage(self) -> Callable[[], None]:
        """A function that troubles one provider for a while, which may outlast this life."""
        provider = self._random.choice(PROVIDERS)
        trouble, calm = self._random.choice(TROUBLES), CALM | {"rates": RATES}
        seconds = self._random.uniform(0.2, 3)

        def begin() -> None:
            self._simulator.set_faults(provider, **trouble)
            self._calm_again.append(Timer(seconds, self._simulator.set_faults, [provider], calm))
            self._calm_again[-1].start()
            if not trouble:
                token = self._tokens[self._random.choice(WITH_TOKEN)]
                token.expire()
                self._trials["expired tokens"] += 1
                self._calm_again.append(Timer(seconds, token.restore))
                self._calm_again[-1].start()

        return begin

    def _run_to_the_end(self) -> bool:
        process, billed = self._start(), -1
        try:
            while billed < len(self._ledger.charges):
                billed = len(self._ledger.charges)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return self._check_exit(process.wait(_STALL_SECONDS))
            return False
        finally:
            process.kill()
            process.wait()

    def _check_exit(self, code: int) -> bool:
        if code not in (0, 3):
            log = (self._folder / "log.txt").read_text(encoding="utf-8", errors="replace")
            raise RuntimeError(f"The run exited with {code}:\n{log[-4000:]}")
        return code == 0


def drill(folder: Path, requests: int, kills: int, seed: int) -> Findings:
    with Simulator(seed=seed, answer=answer, keep_calls=False) as simulator:
        return Drill(folder, simulator, requests, kills, seed).run()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder for the store, log and bill")
    arguments = parser.parse_args()
    if arguments.requests < _ARMS * max(arguments.kills, 1):
        parser.error(f"--requests must be at least {_ARMS} for each kill")
    if arguments.keep and arguments.keep.exists():
        parser.error(f"--keep: {arguments.keep} exists; name a new folder")
    if arguments.keep:
        arguments.keep.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        findings = drill(folder, arguments.requests, arguments.kills, arguments.seed)
    print(json.dumps(asdict(findings), indent=2))
    return 1 if any(findings.faults.values()) or findings.kills < arguments.kills else 0


if __name__ == "__main__":
    sys.exit(main())
