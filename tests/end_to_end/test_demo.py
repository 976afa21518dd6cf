from datetime import date

import pandas as pd
import pytest

from effortlab.demo import run_demo
from effortlab_harness.errors import InputError
from effortlab_harness.simulator.market import generate_market


@pytest.mark.slow
def test_the_demo_tells_the_model_that_effort_helps_from_the_one_that_it_does_not(cli, tmp_path):
    (tmp_path / "effortlab-demo").mkdir()
    folder = tmp_path / "effortlab-demo-2"
    printed = cli("demo").stdout
    assert printed.startswith("Simulated: More reasoning paid for thinker; the study could not")
    assert (tmp_path / printed.split("Report: ")[1].strip()) == folder / "report" / "report.html"
    effects = pd.read_csv(folder / "report" / "effects.csv").set_index("model")
    assert set(effects["condition"]) == {"numerical", "identifiable", "masked"}
    assert set(effects["return_dates"]) == {241}
    assert set(effects.loc["thinker", "decision"]) == {"material_benefit"}
    assert set(effects.loc["steady", "decision"]) == {"inconclusive"}
    assert not pd.read_csv(folder / "report" / "audit_effects.csv").empty
    assert "Signs of hindsight" not in printed
    assert pd.read_csv(folder / "report" / "recall.csv")["p"].notna().all()
    again = cli("run", folder / "demo.toml", "--store", folder / "cache.duckdb")
    assert "8,568 were cached" in again.stderr


def write_prices(folder, names, start, columns=("date", "ticker", "open", "close")):
    path = folder / "my prices.csv"
    generate_market(names, start, date(2024, 12, 31)).prices.to_csv(
        path, columns=columns, index=False
    )
    return path


@pytest.mark.slow
def test_the_demo_fits_itself_to_a_small_price_file_and_says_what_it_cannot_show(tmp_path):
    report, page = run_demo(tmp_path, prices=write_prices(tmp_path, 6, date(2024, 8, 1)))
    assert report.simulated
    assert list(report.tables["effects"]["model"]) == ["thinker", "steady"]
    assert "no real model" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("names", "start", "words"),
    [(6, date(2024, 12, 1), "needs 100"), (1, date(2024, 1, 1), "more tickers")],
)
def test_too_few_prices_are_refused_before_a_folder_is_made(tmp_path, names, start, words):
    prices = write_prices(tmp_path, names, start)
    with pytest.raises(InputError, match=words):
        run_demo(tmp_path, prices=prices)
    assert list(tmp_path.iterdir()) == [prices]


@pytest.mark.slow
def test_the_comparison_demo_finds_the_least_effort_that_helps(cli, tmp_path):
    printed = cli("demo", "--compare").stdout
    assert printed.startswith("Simulated: Use gpt/low/")
    arms = pd.read_csv(tmp_path / "effortlab-demo" / "report" / "arm_scores.csv")
    assert arms["simulated"].all()
    assert len(arms) == 6
