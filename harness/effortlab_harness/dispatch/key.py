"""The identity of a purchase. Changing anything here makes users buy their answers again."""

import hashlib

import orjson

from effortlab_harness.job import Task
from effortlab_harness.providers.arm import Arm

NEUTRAL_FIELDS = frozenset(
    {
        *(
            "service_tier",
            "serviceTier",
            "user",
            "safety_identifier",
            "metadata",
            "labels",
            "store",
        ),
        *(
            "cache_control",
            "prompt_cache_key",
            "prompt_cache_retention",
            "stream",
            "stream_options",
        ),
    }
)
"""Request fields that cannot change an answer. Released keys cover them, so an edit of one is met
by keeping the earlier key."""


def request_key(endpoint: str, model: str, body: bytes, sample: str) -> str:
    """Identify one sample; `body` is the payload as sent, so property order counts."""
    head = orjson.dumps([endpoint, model, sample], option=orjson.OPT_APPEND_NEWLINE)
    return hashlib.sha256(head + body).hexdigest()  # 64 characters: fits a Batch custom_id


def task_key(arm: Arm, task: Task, body: bytes) -> str:
    """Give the key under which an arm's answer to a task is stored."""
    sample = f"{task.scope}/{task.generation}" if task.scope else str(task.generation)
    if arm.model.snapshot:
        sample += f"@{arm.model.snapshot}"
    return request_key(arm.endpoint, arm.model.model, body, sample)


def prompt_hash(messages_json: bytes) -> str:
    """Name a prompt by its messages, whichever model is asked."""
    return hashlib.sha256(messages_json).hexdigest()[:32]
