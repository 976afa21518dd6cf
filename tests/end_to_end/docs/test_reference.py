import re
from pathlib import Path

import effortlab
from effortlab_harness.store.reader import connect
from tools.manifest_page import tables

ROOT = Path(__file__).parents[3]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_manifest_page_lists_exactly_the_keys_of_each_table():
    """When this fails, run tools/manifest_page.py."""
    parts = (part.partition("\n") for part in page("manifest.md").split("\n## ")[1:])
    listed = {heading: re.findall(r"^\| `(\w+)`", body, re.M) for heading, _, body in parts}
    assert listed == {heading: list(keys) for heading, keys in tables()}


def test_each_manifest_key_has_a_description():
    assert [key for _, keys in tables() for key in keys if not keys[key].description] == []


def test_the_store_page_names_each_view(tmp_path):
    with connect(tmp_path / "empty.duckdb") as con:
        views = con.execute("SELECT view_name FROM duckdb_views() WHERE NOT internal").fetchall()
    assert len(views) > 10
    assert [view for (view,) in views if f"`{view}`" not in page("store.md")] == []


def test_the_python_page_names_each_public_name():
    assert [name for name in dir(effortlab) if f"`{name}" not in page("python.md")] == []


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
