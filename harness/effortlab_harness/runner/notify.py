"""Telling someone who is away that a run has ended, is held up, or is near its cap."""

import subprocess
import threading
import time
from collections.abc import Mapping
from typing import Any

import orjson

from effortlab_harness.dispatch.progress import Progress
from effortlab_harness.dispatch.standing import Reason, Standing
from effortlab_harness.log import log
from effortlab_harness.manifest.root import Notify

PAUSED_SECONDS = 600.0
NEAR_CAP_SHARE = 0.8
TIMEOUT_SECONDS = 10.0


class Notifier:
    """Sends each message once, to the manifest's webhook or command, without delaying the run."""

    def __init__(self, settings: Notify, run: str, environment: Mapping[str, str]) -> None:
        self._settings = settings
        self._environment = environment
        self._progress = Progress(run)
        self._told: set[object] = set()
        self._deliveries: list[threading.Thread] = []

    def watch(self, progress: Progress) -> None:
        self._progress = progress
        for model in progress.models.values():
            since = model.paused_at or (model.silent_seconds and model.heard_at)
            if since and time.time() - since >= PAUSED_SECONDS:
                standing = model.standing(running=True)
                self._send(since, "paused", f"{model.name} {standing}", standing)
        cap, spent = progress.budget_usd, progress.cost_usd
        if cap and spent >= NEAR_CAP_SHARE * cap:
            self._send(
                "cap",
                "near_cap",
                f"${spent:,.2f} of its ${cap:,.2f} budget is spent.",
                progress.standing(running=True),
            )

    def ended(self, outcome: Progress | BaseException) -> None:
        """Tell how the run ended, and wait until every message is delivered or given up on."""
        if isinstance(outcome, BaseException):
            # Its text could hold anything, a key included.
            text = f"it ended with an error ({type(outcome).__name__}); see its output."
            standing = Standing.because(Reason.FAULT, text)
        else:
            self._progress = outcome
            counts = ", ".join(f"{n:,} {state}" for state, n in outcome.counts.items() if n)
            standing = outcome.standing(running=False)
            told = [f"{standing.label}: {counts or 'nothing due'}.", *outcome.notices(False)]
            text = " ".join(told)
        finished = isinstance(outcome, Progress) and outcome.is_finished
        self._send("end", "ended", text, standing, finished=finished)
        give_up = time.monotonic() + 2 * TIMEOUT_SECONDS
        for delivery in self._deliveries:
            delivery.join(max(give_up - time.monotonic(), 0))

    def _send(
        self, occasion: object, event: str, text: str, standing: Standing, *, finished: bool = False
    ) -> None:
        if occasion in self._told:
            return
        self._told.add(occasion)
        progress = self._progress
        message: dict[str, Any] = {
            "event": event,
            "run": progress.run,
            "text": f"effortlab, {progress.run}{' (simulated)' * progress.simulated}: {text}",
            "finished": finished,
            "state": standing.activity,
            "reason": standing.reason,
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

    from effortlab_harness.transport.network import proxy_for
    from effortlab_harness.transport.pool import open_session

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
