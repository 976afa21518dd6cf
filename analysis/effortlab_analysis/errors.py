"""The one exception that reaches users as a message."""


class AnalysisError(Exception):
    """The store cannot support this analysis. The message says why and what to do next."""
