"""Gemini and Claude as Vertex AI serves them."""

from typing import Any
from urllib.parse import quote

from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.dialects.anthropic import API_VERSION, Messages
from effortlab_harness.providers.dialects.gemini import Gemini


class VertexGemini(Gemini):
    """Gemini's format as Vertex AI takes it."""

    def settings(self) -> dict[str, Any]:
        """Leave out `store`, which only the Developer API has."""
        return {}


class VertexMessages(Messages):
    """Claude's format on Vertex AI: the model is in the address, and the version in the body."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        route = "/models/" + quote(model.model, safe="@")
        self.route, self.stream_route = f"{route}:rawPredict", (f"{route}:streamRawPredict", "")

    def settings(self) -> dict[str, Any]:
        return {"anthropic_version": API_VERSION}
