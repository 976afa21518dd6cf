"""A condition names what the model sees: any of numbers, news and documents, joined by `+`."""

from typing import NamedTuple

_WORDS = ("numerical", "prices", "features", "news", "identifiable", "documents", "masked")


class Shown(NamedTuple):
    """Which kinds of input a condition shows the model."""

    prices: bool
    """The ranks of price and volume."""
    features: bool
    """The user's own."""
    news: bool
    documents: bool
    masked: bool

    @property
    def role(self) -> str:
        """The key of its question in `[study.templates]`."""
        if not (self.news or self.documents):
            return "numerical"
        return "combined" if self.prices or self.features or self.documents else "news"


def shown_in(condition: str, *, own_features: bool) -> Shown:
    """Read a condition's name, such as `numerical+news`, into what it shows."""
    words = {word.strip() for word in condition.replace("numbers", "numerical").split("+")}
    if not words <= set(_WORDS):
        raise ValueError(
            f'"{condition}" is not a condition. Use {", ".join(_WORDS)}, or several joined by +, '
            'as in "numerical+news".'
        )
    if {"identifiable", "masked"} <= words:
        raise ValueError(f'"{condition}" cannot be both. Make them two conditions.')
    masked, documents = "masked" in words, "documents" in words
    return Shown(
        prices=bool(words & {"numerical", "prices"}),
        features="features" in words or ("numerical" in words and own_features),
        news=bool(words & {"news", "identifiable"}) or (masked and not documents),
        documents=documents,
        masked=masked,
    )
