"""Telling someone who is away that a run has ended, is held up, or is near its cap."""

import subprocess
import threading
import time
from collections.abc import Mapping
from typing import Any

import orjson

from effortlab_harness.dispatch.progress import Progress
from effortlab_harness.log import log
from effortlab_harness.manifest.root import Notify

PAUSED_SECONDS = 600.0
NEAR_CAP_SHARE = 0.8
TIMEOUT_SECONDS = 10.0


class Notifier:
    def __init__(self, settings: Notify, run: str, environment: Mapping[str, str]) -> None:
        self._settings = settings
        self._environment = environment
        self._progress = Progress(run)
        self._told: set[object] = set()
        self._deliveries: list[threading.Thread] = []

    def watch(self, progress: Progress) -> None:
        self._progress = progress
        for model in progress.models.values():
            if model.paused_at and time.time() - model.paused_at >= PAUSED_SECONDS:
                self._send(model.paused_at, "paused", f"{model.name} is held up: {model.note}")
        cap, spent = progress.budget_usd, progress.cost_usd
        if cap and spent >= NEAR_CAP_SHARE * cap:
            self._send("cap", "near_cap", f"${spent:,.2f} of its ${cap:,.2f} budget is spent")

    def ended(self, outcome: Progress | BaseException) -> None:
        """Returns once every message is delivered or given up on."""
        if isinstance(outcome, BaseException):
            # Its text could hold anything, a key included.
            text = f"it ended with an error ({type(outcome).__name__}); see its output"
        else:
            self._progress = outcome
            counts = ", ".join(f"{n:,} {state}" for state, n in outcome.counts.items() if n)
            notes = "".join(f"; {m.name}: {m.note}" for m in outcome.models.values() if m.note)
            verb = "finished" if outcome.is_finished else "stopped"
            text = f"it {verb} with {counts or 'nothing due'}{notes}"
        finished = isinstance(outcome, Progress) and outcome.is_finished
        self._send("end", "ended", text, finished=finished)
        give_up = time.monotonic() + 2 * TIMEOUT_SECONDS
        for delivery in self._deliveries:
            delivery.join(max(give_up - time.monotonic(), 0))

    def _send(self, occasion: object, event: str, text: str, *, finished: bool = False) -> None:
        if occasion in self._told:
            return
        self._told.add(occasion)
        progress = self._progress
        message: dict[str, Any] = {
            "event": event,
            "run": progress.run,
            "text": f"effortlab, {progress.run}{' (simulated)' * progress.simulated}: {text}.",
            "finished": finished,
            "simulated": progress.simulated,
            **progress.counts,
            "cost_usd": progress.cost_usd,
            "unconfirmed_usd": progress.unconfirmed_usd,
            "budget_usd": progress.budget_usd,
        }
        # In Slack, <!channel> from a provider's error would call everyone.
        message["text"] = message["text"].replace("<", "(").replace(">", ")")
        body = orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE)
        self._deliveries.append(threading.Thread(target=self._deliver, args=[body], daemon=True))
        self._deliveries[-1].start()

    def _deliver(self, body: bytes) -> None:
        settings = self._settings
        try:
            if settings.command:
                subprocess.run(
                    settings.command,
                    input=body,
                    stdout=subprocess.DEVNULL,
                    timeout=TIMEOUT_SECONDS,
                    check=True,
                )
            else:
                _post(settings.webhook or self._environment[settings.webhook_env or ""], body)
        except Exception as error:
            # A webhook's address is its password, and errors quote it.
            code = getattr(error, "status", None) or getattr(error, "returncode", None)
            log("notify_failed", why=f"{type(error).__name__} {code or ''}".strip())


def _post(url: str, body: bytes) -> None:
    import anyio

    from effortlab_harness.transport.pool import open_session, proxy_for

    async def post() -> None:
        async with open_session(TIMEOUT_SECONDS) as session:
            await session.post(
                url,
                data=body,
                headers={"Content-Type": "application/json"},
                proxy=proxy_for(url),
                allow_redirects=False,
                raise_for_status=True,
            )

    anyio.run(post)
