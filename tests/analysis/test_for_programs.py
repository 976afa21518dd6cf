import json

import numpy as np
import pandas as pd
import pytest

from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report import as_json
from effortlab_analysis.report.document import Report, Section, Table

EFFECTS = pd.DataFrame(
    {
        "model": ["m\x1b[2J", None],
        "dates": pd.array([40, None], "Int64"),
        "since": pd.to_datetime(["2025-01-06", None]),
        "mean_bps": [0.1, np.inf],
        "decision": ["inconclusive", "material_benefit"],
    }
)
TABLES = [
    Table("effects", "", "", EFFECTS, {"model": "Model"}),
    Table("long", "", "", pd.DataFrame({"n": range(5000)}), {"n": "N"}),
]
REPORT = Report("run", True, "Headline", ["Answer."], ["Careful."], [Section("Main", TABLES)])


def test_any_report_is_strict_json_with_its_decision_and_short_tables():
    text = as_json(REPORT)
    found = json.loads(text, parse_constant=pytest.fail)
    assert "\x1b" not in text
    assert (found["headline"], found["cautions"]) == ("Headline", ["Careful."])
    assert found["simulated"] is True
    assert list(found["tables"]) == ["effects"]
    first, second = found["tables"]["effects"]
    assert (first["since"], first["mean_bps"]) == ("2025-01-06T00:00:00", 0.1)
    assert second == dict.fromkeys(EFFECTS) | {"decision": "material_benefit"}
    assert [row["decision"] for row in found["decision"]["contrasts"]] == list(EFFECTS["decision"])


def test_only_a_comparison_has_a_gate():
    with pytest.raises(AnalysisError, match="--require is for a comparison"):
        REPORT.gate("m")
