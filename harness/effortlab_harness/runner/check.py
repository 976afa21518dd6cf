"""One tiny live call for each arm, to learn before a long run whether it can work."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from effortlab_harness.dispatch.policy import FailurePolicy
from effortlab_harness.dispatch.progress import ModelProgress
from effortlab_harness.dispatch.redaction import Redactor
from effortlab_harness.inputs.repair import InvalidReply
from effortlab_harness.inputs.schema import ReplySchema
from effortlab_harness.job import Prompt
from effortlab_harness.providers.arm import Arm
from effortlab_harness.providers.reply import REPLIES, ParsedReply, Quota
from effortlab_harness.transport.auth import Auth, auth_for
from effortlab_harness.transport.caller import Caller
from effortlab_harness.transport.pool import Fault, open_session

QUESTION = "This is a connection test. What is 17 times 23? Reply with the number alone."
QUESTION_WITH_SCHEMA = (
    "This is a connection test. Reply with the shortest JSON value that fits the schema, with "
    "any values that it allows."
)
_FREE_TRIES = 3


@dataclass(slots=True)
class ArmCheck:
    """What one arm's trial call showed."""

    model: str
    effort: str
    problem: str | None = None
    """None if the key, the model, the effort and the schema all worked."""
    served_model: str | None = None
    """None if no model replied."""
    applied_effort: str | None = None
    reasoning_tokens: int | None = None
    schema_met: bool | None = None
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    seconds: float | None = None
    cost_usd: float | None = None


def check_arms(
    arms: Sequence[Arm], example: Prompt | None, environment: Mapping[str, str], source: str
) -> list[ArmCheck]:
    """Call each arm once, sending all of the job's `example` prompt but its text."""
    models = {arm.model.name: arm for arm in arms}
    auths = {name: auth_for(arm, environment, source) for name, arm in models.items()}
    schema, fields = (example.schema, example.fields) if example else (None, None)
    question = QUESTION if schema is None else QUESTION_WITH_SCHEMA
    prompt = Prompt([{"role": "user", "content": question}], schema, fields)
    prompt = prompt._replace(tools=example and example.tools)

    async def check_all() -> list[ArmCheck]:
        return await asyncio.gather(*(_check(arm, prompt, auths[arm.model.name]) for arm in arms))

    return asyncio.run(check_all())


async def _check(arm: Arm, prompt: Prompt, auth: Auth) -> ArmCheck:
    found = ArmCheck(arm.model.name, arm.effort)
    reply, quota = await _ask(arm, prompt, auth, found)
    if quota:
        found.requests_per_minute = quota.requests_per_minute
        found.tokens_per_minute = quota.tokens_per_minute
    found.cost_usd = arm.cost_usd(reply.usage, datetime.now(UTC), False)
    found.applied_effort = reply.applied_effort
    found.reasoning_tokens = reply.usage.reasoning_tokens if reply.usage else None
    if reply.outcome in REPLIES:
        found.served_model = reply.served_model or arm.model.model
    if reply.outcome != "answered":
        found.problem = reply.reason or reply.outcome
        return found
    if prompt.schema is not None and not reply.calls:
        try:
            ReplySchema(dict(prompt.schema), "the schema").read(reply.text or "")
        except InvalidReply as error:
            found.problem = f"its reply does not meet the schema ({error})"
        found.schema_met = found.problem is None
    asked = arm.control.get("reasoning", {}).get("effort") or arm.control.get("reasoning_effort")
    if asked and reply.applied_effort and reply.applied_effort.lower() != str(asked).lower():
        found.problem = f'the provider applied effort "{reply.applied_effort}"'
    elif arm.effort == "none" and found.reasoning_tokens:
        found.problem = f"it reasoned for {found.reasoning_tokens:,} tokens, though told not to"
    return found


async def _ask(
    arm: Arm, prompt: Prompt, auth: Auth, found: ArmCheck
) -> tuple[ParsedReply, Quota | None]:
    """A failure that may pass, and that cannot have been billed, is tried again."""
    policy = FailurePolicy(ModelProgress(arm.model.name, {}), 0)
    async with open_session(arm.model.timeout_seconds) as session:
        for tries in range(1, _FREE_TRIES + 1):
            started = time.monotonic()
            result = await Caller(session, arm, (tries - 1) % len(arm.urls), auth).ask(prompt)
            found.seconds = time.monotonic() - started
            if isinstance(result, Fault):
                reply, quota = ParsedReply("failed", reason=result.reason), None
                is_free = result.kind == "unreachable"
            else:
                body = Redactor(auth.secrets).redact(result.body)
                reply = arm.decode(result.status, result.headers, body)
                quota = arm.quota(result.headers)
                is_free = not policy.may_be_billed(reply, result.status, found.seconds)
            if reply.outcome not in ("failed", "throttled") or not is_free or tries == _FREE_TRIES:
                break
            await asyncio.sleep(min(reply.retry_after_s or 0.25 * tries, 10.0))
    return reply, quota
