"""Buy answers by ordinary HTTP calls, as opposed to a provider's Batch API."""
