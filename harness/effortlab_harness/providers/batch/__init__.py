"""Describe the three Batch APIs as calls to make and replies to read, with no I/O."""

from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.batch.anthropic import AnthropicBatches
from effortlab_harness.providers.batch.base import BatchApi
from effortlab_harness.providers.batch.gemini import GeminiBatches
from effortlab_harness.providers.batch.openai import OpenAIBatches

_APIS: dict[str, type[BatchApi]] = {
    "openai": OpenAIBatches,
    "compatible": OpenAIBatches,
    "gemini": GeminiBatches,
    "anthropic": AnthropicBatches,
}


def batch_api_of(model: Model) -> BatchApi | None:
    """The model's Batch API, if its provider has one."""
    return _APIS[model.host.format](model) if model.host.batch else None
