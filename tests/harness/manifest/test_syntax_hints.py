import pytest

from effortlab_harness.errors import InputError
from effortlab_harness.studies.manifest import load_manifest


@pytest.mark.parametrize(
    ("value", "hint"),
    [
        ('"C:\\Users\\me"', "single quotes"),
        ("\u201ctest\u201d", "left double quotation mark"),
        ('\xa0"test"', "no-break space"),
        ('"test', "Correct it"),
    ],
)
def test_a_syntax_error_names_its_likely_cause(tmp_path, value, hint):
    path = tmp_path / "study.toml"
    path.write_text(f"reasks = 1\nname = {value}\n", encoding="utf-8")
    with pytest.raises(InputError, match=hint):
        load_manifest(path)
