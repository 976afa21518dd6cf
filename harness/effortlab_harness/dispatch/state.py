"""Whether one model's part of a run is going, paused or stopped."""

import time
from collections.abc import Sequence

import anyio

from effortlab_harness.dispatch.progress import ModelProgress
from effortlab_harness.dispatch.redaction import Redactor
from effortlab_harness.dispatch.standing import Reason
from effortlab_harness.dispatch.wakeup import Wakeup
from effortlab_harness.log import log
from effortlab_harness.providers.arm import Arm
from effortlab_harness.transport.auth import Auth

_TOKENS_KEPT = 4


class ModelState:
    """What the senders of one model share: its arms, its API key, and whether it may send."""

    def __init__(self, arms: Sequence[Arm], progress: ModelProgress, wakeup: Wakeup) -> None:
        self.arms = arms
        self.model = arms[0].model
        self.progress = progress
        self.wakeup = wakeup
        """Shared by the models of a run, since one may wait for the budget that another holds."""
        self.auth = Auth(arms[0].headers, None)
        self.stopped = False
        self.finished = False
        self._secrets_seen = 0
        self._first_secrets: list[str] = []
        self._redactor = Redactor(())

    def pause(self, why: str, reason: Reason = Reason.TURN) -> None:
        """Show `why` the model waits, for something that passes by itself."""
        if not self.stopped:
            if self.progress.note is None:
                log("paused", model=self.model.name, why=why)
            self.progress.hold_up(why, reason)
            self.progress.paused_at = self.progress.paused_at or time.time()

    def resume(self) -> None:
        if self.progress.note and not self.stopped:
            self.progress.hold_up(None)
            log("resumed", model=self.model.name)

    def stop(self, why: str, reason: Reason = Reason.FAULT) -> None:
        """Send nothing more. What is unanswered stays pending, and `why` is shown and stored."""
        if not (self.stopped or self.finished):
            self.stopped = True
            self.progress.hold_up(why, reason)
            self.progress.paused_at = time.time()
            log("stopped", model=self.model.name, why=why)
            self.wakeup.notify()

    async def sleep(self, seconds: float) -> None:
        """Sleep, but no longer than until the model is stopped."""
        until = time.monotonic() + seconds
        while not self.stopped and (left := until - time.monotonic()) > 0:
            await anyio.sleep(min(left, 0.2))

    def redact(self, body: bytes, *, is_error: bool = True) -> bytes:
        """Remove this model's API keys and tokens from a reply."""
        secrets = self.auth.secrets
        if len(secrets) != self._secrets_seen:
            # A token that has been renewed several times since is on no call that is still out.
            self._secrets_seen = len(secrets)
            self._first_secrets = self._first_secrets or list(secrets)
            self._redactor = Redactor(list({*self._first_secrets, *secrets[-_TOKENS_KEPT:]}))
        return self._redactor.redact(body, is_error=is_error)
