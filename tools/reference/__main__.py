"""Rewrite the generated pages in docs/."""

from pathlib import Path

from tools.reference import pages

for name, text in pages().items():
    (Path(__file__).parents[2] / "docs" / name).write_text(text, encoding="utf-8")
