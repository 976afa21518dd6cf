"""The hard cap on a run's spend."""

from effortlab_harness.dispatch.request import Request


class Budget:
    """A call leaves only if its worst case fits beside all that is spent or may yet be."""

    def __init__(self, cap_usd: float | None, committed_usd: float) -> None:
        self.cap_usd = cap_usd
        self.committed_usd = committed_usd
        """Paid, possibly paid, or held for calls and batches that are still out."""
        self.calls_out = 0
        """Live calls and batches whose holds this process will see settled."""

    def worst_case_usd(self, request: Request, *, batch: bool = False) -> float:
        pricing, limit = request.arm.pricing, request.arm.model.max_output_tokens
        return pricing.worst_case_usd(len(request.body), limit, batch) if pricing else 0.0

    def reserve(self, usd: float) -> bool:
        if self.cap_usd is not None and self.committed_usd + usd > self.cap_usd:
            return False
        self.committed_usd += usd
        return True

    def settle(self, held_usd: float, charged_usd: float) -> None:
        self.committed_usd += charged_usd - held_usd

    def refusal(self, usd: float) -> str:
        return (
            f"the budget of ${self.cap_usd:,.2f} is reached: ${self.committed_usd:,.4f} is spent "
            f"or may be, and the next request could cost ${usd:,.4f}. Raise budget_usd"
        )
