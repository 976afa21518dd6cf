"""Notice that a server dropped part of a prompt to fit its context, and answered all the same."""

import re

from effortlab_harness.job import Prompt
from effortlab_harness.providers.documents import count, parse, table, tables

LOADED_MODELS = "/api/ps"
"""Ollama's route, beside its /v1, that tells each model's context."""

_PIECES = re.compile(r"[A-Za-z_]{1,12}|\d{1,3}|[^\W\d]{1,6}|[^\w\s]+")
_TOKENS_PER_PIECE = 0.85
"""Tokenisers never join two words, but some join a word to the mark before it."""
_LEAST_LOST = 100


def fills_a_context(input_tokens: int) -> bool:
    """Whether so many tokens look like a prompt that was cut to fit.

    A context is a power of two, and a cut prompt fills all of it or half, nearly exactly.
    """
    nearest: int = 2 ** ((input_tokens + 4).bit_length() - 1)
    return nearest >= 512 and input_tokens - nearest <= 4


def may_be_a_context(body: bytes) -> bool:
    """Whether a reply's input is as round a number as people give their contexts."""
    read = count(table(table(parse(body)).get("usage")).get("prompt_tokens"))
    return bool(read and (read % 256 == 0 or read % 500 == 0))


def context_of(model_id: str, loaded_models: bytes) -> int | None:
    """Read a model's context size from Ollama's list of loaded models."""
    names = (model_id.lower(), f"{model_id.lower()}:latest")
    models = tables(table(parse(loaded_models)).get("models"))
    own = (each for each in models if str(each.get("name")).lower() in names)
    return count(next(own, {}).get("context_length"))


def why_cut(prompt: Prompt, input_tokens: int, context: int | None) -> str | None:
    """Explain that the prompt was cut, if it filled the context or too few tokens were read."""
    texts = (message["content"] for message in prompt.messages)
    pieces = sum(len(_PIECES.findall(text)) for text in texts if type(text) is str)
    if input_tokens != context and _TOKENS_PER_PIECE * pieces < input_tokens + _LEAST_LOST:
        return None
    return (
        f"the server cut the prompt to fit its context, and read only {input_tokens:,} tokens. "
        "Raise its context length (for Ollama, OLLAMA_CONTEXT_LENGTH)"
    )
