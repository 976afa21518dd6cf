"""The three Batch APIs, as calls to make and replies to read."""

from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.batch.anthropic import AnthropicBatches
from effortlab_harness.providers.batch.base import Wire
from effortlab_harness.providers.batch.gemini import GeminiBatches
from effortlab_harness.providers.batch.openai import OpenAIBatches

_WIRES: dict[str, type[Wire]] = {
    "openai": OpenAIBatches,
    "gemini": GeminiBatches,
    "anthropic": AnthropicBatches,
}


def wire_of(model: Model) -> Wire | None:
    """The model's Batch API, if its provider has one."""
    wire = _WIRES.get(model.provider)
    return wire(model) if wire else None
