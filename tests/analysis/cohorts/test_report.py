"""The report's files, its extreme cases, and the page in a real browser."""

import csv
import html
import os
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import pandas as pd
import pytest
from pypdf import PdfReader

from effortlab_analysis.cohorts.data.study import load_study
from effortlab_analysis.cohorts.report.assemble import report
from effortlab_analysis.cohorts.study import cohort_report as analyze
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.cells import MOST_ROWS, grid
from effortlab_analysis.report.document import Report, Section, Table
from effortlab_analysis.report.exports import latex
from effortlab_analysis.report.write import page, summary, write_report
from tests.analysis.cohorts.stores import RUN, trial

HOSTILE = "=<script>$x_{1$ & \\input{y}"
PAIR = {"m": {"none": 0, "low": 0}}


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def of_tables(*tables, simulated=False):
    return Report("run", simulated, "Headline", ["Answer."], [], [Section("Tables", tables)])


@pytest.fixture(scope="module")
def made():
    skills = {HOSTILE: {"none": 0, "low": 1, "_high": 1}}
    return trial(skills, dates=45, audit=range(5, 27))


@pytest.fixture(scope="module")
def out(made, tmp_path_factory):
    return write_report(analyze(made.store(), RUN), tmp_path_factory.mktemp("report")).parent


def test_each_table_and_figure_on_the_page_has_its_files(out):
    text = (out / "report.html").read_text(encoding="utf-8")
    tables, figures = (re.findall(f'id="{kind}-(\\w+)"', text) for kind in ("table", "figure"))
    assert {"forest", "effect_matrix", "generations", "cumulative_returns"} <= set(figures)
    assert {"effects", "sharp_effects", "bootstrap", "protocol"} <= set(tables)
    assert len(set(tables)) == len(tables)
    for name in tables:
        assert set(pd.read_csv(out / f"{name}.csv")["simulated"]) <= {True}
        assert "(simulated)" in (out / f"latex/{name}.tex").read_text(encoding="utf-8")
    for name in figures:
        assert "SIMULATED" in ElementTree.parse(out / f"figures/{name}.svg").getroot().itertext()
        (drawn,) = PdfReader(out / f"figures/{name}.pdf", strict=True).pages
        assert "SIMULATED" in drawn.extract_text()


@pytest.mark.slow
def test_the_same_answers_in_another_order_give_the_same_bytes(made, out, tmp_path):
    shuffled = {
        name: getattr(made, name).sample(frac=1, random_state=0)
        for name in ("scores", "members", "returns")
    }
    write_report(analyze(replace(made, **shuffled).store(), RUN), tmp_path)
    ours, theirs = files(out), files(tmp_path)
    assert ours.keys() == theirs.keys()
    assert [name for name in ours if ours[name] != theirs[name]] == []


def test_a_models_name_stays_text_everywhere(out):
    text = (out / "report.html").read_text(encoding="utf-8")
    assert "<script" not in text
    assert html.escape(HOSTILE) in text
    assert HOSTILE in ElementTree.parse(out / "figures/forest.svg").getroot().itertext()
    escaped = r"=\textless{}script\textgreater{}\$x\_\{1\$ \& \textbackslash{}input\{y\}"
    assert escaped in (out / "latex/effects.tex").read_text(encoding="utf-8")
    assert set(pd.read_csv(out / "daily.csv")["model"]) == {"'" + HOSTILE}


def test_a_spreadsheet_gets_no_formula_and_numbers_keep_their_sign(tmp_path):
    names = ["=1+1", " @SUM(A1)", "-2+3", "+x", "a\r=b", "BRK-B", None]
    write_report(of_tables(Table("t", "T", "", pd.DataFrame({"name": names, "x": -1.5}))), tmp_path)
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["name", "x"]
    assert rows == [[name, "-1.5"] for name in [*("'" + n for n in names[:4]), *names[4:6], ""]]


def test_a_real_run_is_not_labelled_simulated():
    table = Table("t", "T", "", pd.DataFrame({"x": [1]}), {"x": "X"})
    real = of_tables(table)
    assert "simulat" not in (summary(real) + latex(table, simulated=False)).lower()
    assert "simulat" not in page(real, {}).partition("</style>")[2].lower()
    assert summary(of_tables(table, simulated=True)).startswith("Simulated: ")


def test_cells_are_printed_as_a_journal_would():
    rows = pd.DataFrame(
        {
            "model": ["a", "a"],
            "mean": [-1234.5, -0.001],
            "low": [-1.0, None],
            "high": [2.0, None],
            "p": [0.0004, None],
            "share": [0.123, 1.0],
            "reason": [None, "too few dates"],
        }
    )
    shown = dict.fromkeys(["model", "mean", "low..high", "p", "share", "reason"], "")
    printed = grid(Table("t", "T", "", rows, shown, percent=["share"]))
    plain = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "-~")
    assert ["|".join(row.cells).translate(plain) + row.mark for row in printed.rows] == [
        "a|-1,234.5|[-1.0, 2.0]|<0.001|12.3%",
        "|0.0|~|~|100.0%a",
    ]
    assert printed.notes == [("a", "Too few dates.")]


def test_what_has_nothing_to_show_is_left_off_the_page_and_its_file_is_still_written(tmp_path):
    empty = Table("empty", "No rows", "", pd.DataFrame({"x": []}), {"x": "X"})
    made = replace(of_tables(empty), appendix=[Section("Silent", []), Section("Told", ["Words."])])
    text = write_report(made, tmp_path).read_text(encoding="utf-8")
    assert "Tables" not in text and "Silent" not in text and "<table" not in text
    assert "<summary>Told</summary>" in text and (tmp_path / "empty.csv").exists()


def test_a_long_table_is_cut_on_the_page_and_says_so():
    printed = grid(Table("t", "T", "", pd.DataFrame({"x": range(500)}), {"x": "X"}))
    assert len(printed.rows) == MOST_ROWS
    assert "of 500 rows" in printed.notes[0][1]


def test_an_earlier_reports_tables_go_and_the_users_files_stay(tmp_path):
    rows = pd.DataFrame({"x": [1]})
    write_report(of_tables(Table("old", "T", "", rows)), tmp_path)
    rows.to_csv(tmp_path / "mine.csv")
    write_report(of_tables(Table("new", "T", "", rows)), tmp_path)
    assert {path.name for path in tmp_path.glob("*.csv")} == {"mine.csv", "new.csv"}


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(AnalysisError, match=r"taken.*cannot be written.*--out"):
        write_report(of_tables(), tmp_path / "taken")


def identical_arms():
    made = trial(PAIR, audit=range(24))
    for column in ("score", "confidence"):
        baseline = made.scores.loc[made.where(effort="none"), column].to_numpy()
        made.scores.loc[made.where(effort="low"), column] = baseline
    return made


def all_failed():
    made = trial(PAIR, dates=25)
    made.scores["state"] = "rejected"
    return made


def no_returns_yet():
    made = trial(PAIR, dates=1)
    made.returns = made.returns[made.returns["date"] < made.members["formation_date"].min()]
    return made


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (identical_arms, "the same on every date"),
        (all_failed, "the same on every date"),
        (lambda: trial({"m": {"default": 1}}, audit=range(4)), "needs two efforts"),
        (
            lambda: trial({"m": {"none": 0, "low": 5}}, dates=1, audit=[0]),
            "too few return dates: 1",
        ),
        (no_returns_yet, "too few return dates: 0"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_an_extreme_study_gives_a_reason_and_no_significance(make, reason, tmp_path):
    result = report(load_study(make().store(), RUN))
    assert reason in result.answer[0]
    for name, rows in result.tables.items():
        assert set(rows.get("decision", [])) <= {"inconclusive"}, name
        assert "baseline" not in rows or "p" not in rows or rows["p"].isna().all(), name
    text = write_report(result, tmp_path).read_text(encoding="utf-8")
    assert not re.search(r"\b(nan|inf|NaT)\b|>None<", text)


PROBE = """<body><iframe src="report.html" width="%d" height="900" style="border: 0" onload="
  const page = contentDocument;
  const folded = [...page.querySelectorAll('details')];
  const wasFolded = folded.length > 9 && folded.every((each) => !each.open);
  folded.forEach((each) => { each.open = true; });
  const box = (selector) => page.querySelector(selector).getBoundingClientRect();
  document.title = [
    wasFolded,
    page.documentElement.scrollWidth <= page.documentElement.clientWidth,
    box('.answer p').bottom < 900,
    [...page.querySelectorAll('svg')].map((svg) => svg.getBoundingClientRect())
      .every((drawn) => drawn.height > 40 && drawn.right <= page.documentElement.clientWidth),
    contentWindow.performance.getEntriesByType('resource').length,
    page.querySelector('h1').textContent,
  ].join('|')"></iframe>"""


@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_fits_a_browser_and_fetches_nothing(out, tmp_path, width):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if browser is None:
        pytest.skip("needs chromium on PATH")
    # Alone in its folder, the page has nothing to lean on.
    shutil.copy(out / "report.html", tmp_path)
    (tmp_path / "probe.html").write_text(PROBE % width, encoding="utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update", "--dump-dom"),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [browser, *flags, (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300).stdout
    found = html.unescape(re.search("<title>(.*)</title>", dom)[1])
    assert found == f"true|true|true|true|0|More reasoning paid for {HOSTILE}"
