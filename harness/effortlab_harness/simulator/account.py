"""Answer and bill requests for one simulated provider, live or in a batch."""

import hashlib
import random
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import orjson

from effortlab_harness.simulator.dialects.base import Dialect
from effortlab_harness.simulator.faults import ANSWER_MISHAPS, Luck
from effortlab_harness.simulator.ledger import Charge, Ledger
from effortlab_harness.simulator.plain import fingerprint
from effortlab_harness.simulator.question import (
    Completion,
    Ending,
    Json,
    Question,
    Refusal,
    ToolUse,
    count_tokens,
    require,
)
from effortlab_harness.simulator.responders import Responder, think


@contextmanager
def refusing_malformed() -> Iterator[None]:
    """Turn the errors of reading a malformed body into a 400, since they are the caller's."""
    try:
        yield
    except KeyError as error:
        raise Refusal("invalid", f"Missing required parameter: {error}.") from error
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        raise Refusal("invalid", f"Malformed request: {error}") from error


class Account:
    """Plays one provider's models, and writes each reply's charge in the ledger."""

    def __init__(self, provider: str, seed: int, ledger: Ledger, answer: Responder | None) -> None:
        self.provider = provider
        self.luck = Luck(f"{seed} {provider}")
        self.ledger = ledger
        self.billed = 0
        self._seed = seed
        self._answer = answer
        self._samples: Counter[bytes] = Counter()
        self._cached_at: dict[int, float] = {}

    def check_funds(self) -> None:
        """Refuse a call once the account or the day's quota is spent."""
        faults = self.luck.faults
        if faults.empty_after is not None and self.billed >= faults.empty_after:
            raise Refusal("empty_account", "Your credit balance is too low.")
        if faults.daily_requests is not None and self.billed >= faults.daily_requests:
            raise Refusal("daily_quota", "You have reached the usage limit for this period.")

    def check_model(self, model: str) -> None:
        require(isinstance(model, str) and model, "You must provide a model.")
        if model in self.luck.faults.retired_models:
            raise Refusal("unknown_model", f"The model '{model}' does not exist.")

    def read(self, dialect: Dialect, body: Json, model: str | None = None) -> Question:
        """The question in a body; `model` is for Gemini, which names it in the URL."""
        faults = self.luck.faults
        with refusing_malformed():
            model = model or body["model"]
            self.check_model(model)
            question = dialect.read(body, model)
        require(
            question.input_tokens <= faults.context_tokens,
            f"The input exceeds this model's context window of {faults.context_tokens} tokens.",
        )
        if faults.forbidden and faults.forbidden in question.user:
            raise Refusal("invalid", "This prompt was flagged as violating the usage policy.")
        if faults.poison and faults.poison in question.user:
            raise Refusal("server_error", "The server had an error processing your request.")
        return replace(question, effort="none") if faults.ignores_effort else question

    def complete(
        self, question: Question, body: Json, *, batch: str | None = None, fate: str | None = None
    ) -> Completion:
        """Sample a reply and bill it. `fate` is a mishap that awaits it on the way back."""
        canonical = orjson.dumps([self.provider, question.model, body], option=orjson.OPT_SORT_KEYS)
        digest = hashlib.sha256(canonical).digest()[:16]
        self._samples[digest] += 1
        # Seeding by request and repeat, not by arrival, makes a whole run reproducible.
        sample = f"{digest.hex()}-{self._samples[digest]}"
        rng = random.Random(f"{self._seed} {sample}")
        with refusing_malformed():
            said = self._answer(question, rng) if self._answer else None
            said = think(question, rng) if said is None else said
        text, calls = (said, []) if isinstance(said, str) else ("", said)
        limit = question.max_output_tokens
        reasoning = min(round(question.thinking_tokens * rng.uniform(0.6, 1)), limit // 2)
        mishap = self.luck.draw(*ANSWER_MISHAPS)
        text = _spoil(text, mishap)
        if mishap == "malformed":
            calls = [ToolUse(f"{call.name}_2", call.arguments) for call in calls]
        written_calls = count_tokens(orjson.dumps(calls).decode()) if calls else 0
        ending: Ending = "finished"
        if mishap in ("blocked", "unknown_ending"):
            ending = "blocked" if mishap == "blocked" else "unknown"
        elif mishap == "truncated" or reasoning + count_tokens(text) + written_calls > limit:
            ending, text = "truncated", text[: 4 * (limit - reasoning)]
        if ending != "finished" or mishap == "empty":
            calls, written_calls = [], 0
        reasoning += self.luck.faults.unbounded_tokens
        cached, written = self._use_cache(question)
        completion = Completion(
            id=sample,
            served_model=self.served_name(question.model),
            text=text,
            ending=ending,
            input_tokens=question.input_tokens,
            output_tokens=reasoning + count_tokens(text) + written_calls,
            calls=calls,
            reasoning_tokens=reasoning,
            cached_tokens=cached,
            cache_write_tokens=written,
        )
        self.billed += 1
        self.ledger.charges.append(
            Charge(
                provider=self.provider,
                model=question.model,
                effort=question.effort,
                request=digest.hex(),
                prompt=fingerprint(question.user),
                reply_id=sample,
                input_tokens=completion.input_tokens,
                output_tokens=completion.output_tokens,
                reasoning_tokens=reasoning,
                batch=batch,
                mishap=fate or mishap,
                flaw=mishap,
                cached_tokens=cached,
                cache_write_tokens=written,
            )
        )
        return completion

    def bill_more(self, completion: Completion, tokens: int) -> None:
        """Add output to the charge of a reply that is still being written."""
        charges = self.ledger.charges
        at = next(
            at for at in reversed(range(len(charges))) if charges[at].reply_id == completion.id
        )
        charges[at] = replace(charges[at], output_tokens=charges[at].output_tokens + tokens)

    def _use_cache(self, question: Question) -> tuple[int, int]:
        """Count the cache reads and writes, in tokens. An entry exists once its reply begins."""
        tokens = min(count_tokens(question.marked), question.input_tokens)
        if tokens < 1024:
            return 0, 0
        entry, now = hash((question.model, question.effort, question.marked)), time.monotonic()
        if entry in self._cached_at and self._cached_at[entry] <= now:
            return tokens, 0
        self._cached_at.setdefault(entry, now + self.luck.faults.latency_seconds)
        return 0, tokens

    def served_name(self, model: str) -> str:
        return f"simulated-{model.removeprefix('simulated-')}{self.luck.faults.revision}"


def _spoil(text: str, mishap: str | None) -> str:
    match mishap:
        case "fenced":
            return f"```json\n{text}\n```"
        case "prose":
            return f"Here is my answer.\n\n{text}\n\nI hope that helps."
        case "malformed" | "truncated" | "unknown_ending":
            return text[: len(text) // 2]
        case "empty" | "blocked":
            return ""
    return text
