"""Noticing that a server dropped part of a prompt to fit its context, and answered all the same."""

import re

from effortlab_harness.job import Prompt

_PIECES = re.compile(r"[A-Za-z_]{1,12}|\d{1,3}|[^\W\d]{1,6}|[^\w\s]+")
_TOKENS_PER_PIECE = 0.85
"""Tokenisers never join two words, but some join a word to the mark before it."""
_LEAST_LOST = 100


def fills_a_context(input_tokens: int) -> bool:
    """A context is a power of two, and a cut prompt fills all of it or half, nearly exactly."""
    return any(abs(input_tokens - 2**power) <= 4 for power in range(9, 21))


def why_cut(prompt: Prompt, input_tokens: int) -> str | None:
    """A reason, if the prompt cannot have had as few tokens as the server read."""
    texts = (message["content"] for message in prompt.messages)
    pieces = sum(len(_PIECES.findall(text)) for text in texts if type(text) is str)
    least = int(_TOKENS_PER_PIECE * pieces)
    if least < input_tokens + _LEAST_LOST:
        return None
    return (
        f"the server cut the prompt to fit its context: it read {input_tokens:,} tokens of at "
        f"least {least:,}. Raise its context length (for Ollama, OLLAMA_CONTEXT_LENGTH)"
    )
