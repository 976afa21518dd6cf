import pytest

from effortlab_harness.errors import InputError
from effortlab_harness.studies.manifest import load_manifest

GOOD = """name = "café"
[[models]]
name = "m"
provider = "compatible"
model = "m"
base_url = "http://127.0.0.1:1/v1"
[prompts]
file = "p.jsonl"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_reads_alike_however_an_editor_saved_it(tmp_path, encoding):
    path = tmp_path / "m.toml"
    path.write_bytes(GOOD.replace("\n", "\r\n").encode(encoding))
    manifest = load_manifest(path)
    assert (manifest.name, manifest.prompts.file) == ("café", tmp_path / "p.jsonl")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('model = "m"', 'modle = "m"', r"models\[0\].modle is not a known key. Did you mean model"),
        ("file =", "shema = 'a'\nfile =", "prompts.shema .* Did you mean schema"),
        ("[prompts]", "[study]\ndesign = 'cohorts'\nstrat = 1", "study.strat .* mean start"),
        ("[prompts]", '[study]\ndesign = "x"', 'study.design must be "cohorts" or "walk-forward"'),
        ("[prompts]", "budget_usd = 1\n[prompts]", "Move it to the top"),
        ("[prompts]", "concurrency = 0\n[prompts]", r"concurrency: should be greater than 0"),
        ("[prompts]", "efforts = 'low'\n[prompts]", "efforts must be a list"),
        ("[[models]]", "[models]", "double brackets"),
        ('[prompts]\nfile = "p.jsonl"', "", r"either a \[prompts\] table or"),
        ('"p.jsonl"', "p.jsonl", "not valid TOML.*line 8"),
        ('"p.jsonl"', r'"C:\data\p.jsonl"', "single quotes"),
        ('"p.jsonl"', r'"data\news.jsonl"', "single quotes"),
        ('"p.jsonl"', "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named_with_its_file_and_key(tmp_path, old, new, message):
    path = tmp_path / "m.toml"
    path.write_text(GOOD.replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=f"m.toml: .*{message}"):
        load_manifest(path)


@pytest.mark.parametrize("key", ["api_key", "api_key_env", "concurrency"])
def test_a_key_pasted_into_the_manifest_is_not_repeated(tmp_path, key):
    path = tmp_path / "m.toml"
    path.write_text(GOOD.replace("[prompts]", f"{key} = 'sk-SECRET'\n[prompts]"), encoding="utf-8")
    with pytest.raises(InputError) as refusal:
        load_manifest(path)
    assert "SECRET" not in str(refusal.value)
