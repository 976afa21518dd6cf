import hashlib

import orjson

from effortlab_harness.runner.protocol import Revision, edits_since, hash_files, settings_of
from effortlab_harness.shipped import MANIFESTS
from effortlab_harness.studies.manifest import load_manifest


def edits(stored, manifest):
    revision = Revision(1, "", False, orjson.loads(orjson.dumps(stored)), {}, {}, {}, "")
    return [str(edit) for edit in edits_since(revision, manifest) if edit.kind != "default"]


def test_a_key_that_an_older_release_lacked_is_no_edit():
    manifest = load_manifest(MANIFESTS / "study.toml")
    stored = settings_of(manifest)
    for section, table in (
        (manifest, stored),
        (manifest.study, stored["study"]),
        (manifest.models[0], stored["models"][0]),
    ):
        for key in set(table) - section.model_fields_set - {"name"}:
            del table[key]
    stored["a_key_since_removed"] = 1
    assert edits(stored, manifest) == []


def test_setting_such_a_key_is_an_edit_of_its_default():
    manifest = load_manifest(MANIFESTS / "study.toml")
    stored = settings_of(manifest)
    del stored["reasks"]
    assert edits(stored, manifest.model_copy(update={"reasks": 3})) == ["reasks was 1 and is now 3"]


def test_input_files_of_one_name_keep_a_hash_each(tmp_path):
    names = ["2023/prices.csv", "2024/prices.csv", "2024/news.csv"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)

    assert hash_files([tmp_path / name for name in names]) == {
        name.replace("2024/news", "news"): hashlib.sha256(name.encode()).hexdigest()
        for name in names
    }
