import re
from pathlib import Path

import pytest

import effortlab
from tools.reference import pages
from tools.reference.manifest import tables
from tools.reference.views import descriptions

ROOT = Path(__file__).parents[3]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_generated_pages_are_current():
    """When this fails, run `python -m tools.reference`."""
    assert [name for name, text in pages().items() if page(name) != text] == []


def test_each_manifest_key_has_a_description():
    assert [key for _, keys in tables() for key in keys if not keys[key].description] == []


def test_each_view_has_a_description():
    assert len(descriptions()) > 10
    assert [view for view, text in descriptions().items() if not text] == []


def test_each_public_name_has_a_docstring():
    assert [name for name in dir(effortlab) if not getattr(effortlab, name).__doc__] == []


def leads_somewhere(source, target):
    file, _, anchor = target.partition("#")
    path = source.parent / file if file else source
    if not anchor or not path.exists():
        return path.exists()
    headings = re.findall(r"^#+ (.+)", path.read_text(encoding="utf-8"), re.M)
    return anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


def test_each_link_between_pages_leads_to_a_file_and_its_heading():
    broken = [
        f"{path.name}: {target}"
        for path in (*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md"))
        for target in re.findall(r"\]\((?!https?:)([^)\s]+)", path.read_text(encoding="utf-8"))
        if not leads_somewhere(path, target)
    ]
    assert broken == []
