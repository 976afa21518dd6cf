import csv
import io
import re
import shutil

import pytest

from effortlab.testing import Simulator, ToolUse
from tests.effortlab.cascade.inbox import Inbox, respond
from tests.effortlab.viewer.viewing import HOSTILE, HOSTILE_ID, viewing
from tests.harness.run_fixture import RunFixture
from tests.simulated import write_prompts


def reviews(*numbers):
    return [HOSTILE_ID if number == 1 else f"r{number}" for number in numbers]


def test_the_runs_page_has_the_counts_the_cap_and_the_timeline(viewer):
    text = viewer.get("/").text
    assert "reviews finished with 2 unusable" in text
    assert "120 of 120" in text
    assert "of a cap of $50" in text
    assert "Invalid or rejected 2" in text
    assert "Failed calls a minute" in text


@pytest.mark.parametrize("path", ["/", "/answers", "/request?id=r2", "/sql", "/request?id=none"])
def test_every_page_of_a_simulated_run_says_so(viewer, path):
    assert "Simulated. The answers of reviews" in viewer.get(path).text


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, range(1, 51)),
        ({"page": 2}, range(51, 61)),
        ({"state": "repaired"}, [3]),
        ({"disagree": 1}, range(10, 61, 10)),
        ({"disagree": 1, "show": "reply.stars"}, []),
        ({"score": "wrong"}, [4, *range(10, 61, 10)]),
        ({"score": "wrong", "arm": "m/high"}, [4]),
        ({"field": "input.language", "value": "FR"}, range(7, 61, 7)),
        ({"field": "reply.stars", "test": "at least", "value": "58"}, [58, 59, 60]),
        ({"field": "reply.why", "value": HOSTILE}, [1]),
        ({"disagree": 1, "arm": ["m/low", "m/high"], "text": "good"}, range(10, 61, 10)),
        ({"text": "BRÛLÉE, 100% (G", "within": "input"}, [7]),
        ({"text": "sorry"}, [4]),
    ],
    ids=str,
)
def test_a_filter_leaves_exactly_its_rows(viewer, query, expected):
    assert viewer.get("/answers", **query).ids == reviews(*expected)


def test_the_row_that_was_asked_twice_is_the_dearest(viewer):
    assert viewer.get("/answers", sort="dearest").ids[0] == "r4"


def test_a_failure_leads_to_its_rows(viewer):
    assert viewer.get(viewer.get("/answers").link(r"/answers\?run=reviews&amp;state")).ids == ["r4"]


def test_the_download_holds_the_filtered_rows_whole(viewer):
    body = viewer.get("/answers.csv", field="reply.stars", test="at most", value=1).body
    rows = list(csv.DictReader(io.StringIO(body.decode())))
    assert [(row["id"], row["effort"]) for row in rows] == [
        (HOSTILE_ID, e) for e in ("high", "low")
    ]
    assert {(row["language"], row["label"]) for row in rows} == {("en", "good")}
    assert all(row["simulated"] == "true" and "OR 1=1" in row["text"] for row in rows)


def test_the_download_has_the_invalid_replies_of_the_chosen_arms(viewer):
    body = viewer.get("/answers.csv", state="invalid", arm="m/low").body
    [row] = csv.DictReader(io.StringIO(body.decode()))
    assert (row["effort"], row["text"], row["invalid_text"]) == ("low", "", f"'=Sorry. {HOSTILE}")


def test_every_active_filter_is_shown_and_can_be_removed(viewer):
    page = viewer.get(viewer.get("/answers").link(r"/answers\?run=reviews&amp;state"))
    assert "state is invalid" in page.text and "failed with: not json" in page.text
    without_state = viewer.get(page.link(r"/answers\?run=reviews&amp;cause"))
    assert "state is invalid" not in without_state.text and without_state.ids == ["r4"]


def test_a_request_shows_its_repair_and_its_neighbours_under_the_filter(viewer):
    assert b"<del>```json" in viewer.get("/request", id="r3").body
    page = viewer.get("/request", id="r20", disagree=1)
    assert b'rel="prev" href="/request?id=r10&amp;disagree=1' in page.body
    assert b'rel="next" href="/request?id=r30&amp;disagree=1' in page.body
    assert "Attempt 1: answered" in page.text


def test_an_image_is_served_as_it_was_sent(viewer, store):
    source = viewer.get("/request", id="r2").body.decode().partition('<img src="')[2]
    assert viewer.get(source.partition('"')[0]).body == store.with_name("photo.png").read_bytes()


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("/answers?run=other", 404, 'no run named "other"'),
        ("/answers?page=x", 400, "page must be a whole number"),
        ("/answers?sort=x", 400, "Use one of: dearest"),
        ("/request?id=x", 404, 'no row "x"'),
        ("/request?id=%00", 400, "NUL"),
        ("/nowhere", 404, "Not found"),
        ("/answers?field=input.x']+OR+true+--&value=1", 400, "Use one of: input.id"),
        ("/answers?arm=m/low&disagree=1", 400, "Choose two or more"),
        ("/answers?state=vaild", 400, "Use one of: valid"),
        ("/answers.csv?show=x", 400, "reply.mood"),
        ("/results?panel=nope", 404, 'no portfolios "nope"'),
        ("/day?date=2024-02-30", 404, "no portfolios"),
        ("/figure?name=../x", 404, "no such figure"),
    ],
)
def test_a_wrong_address_is_explained(viewer, address, status, words):
    page = viewer.get(address)
    assert page.status == status
    assert words in page.text


def test_a_missing_store_is_explained_and_not_made(tmp_path):
    with viewing(tmp_path / "cache.duckdb") as viewer:
        assert "There is no store here" in viewer.get("/answers").text
    assert viewer.process.wait() == 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_looking_leaves_nothing_beside_a_store_or_a_file_that_is_none(store, tmp_path, cli):
    copy = shutil.copy(store, tmp_path / "copy.duckdb")
    with viewing(copy) as viewer:
        for path in ("/", "/answers?text=sorry", "/results", "/sql?q=FROM+runs"):
            assert viewer.get(path).status == 200
    (tmp_path / "notes.txt").write_text("No store.", encoding="utf-8")
    refusal = cli("view", "--no-open", "--port", 0, "--store", "notes.txt", code=2).stderr
    assert "cannot be opened as a store" in refusal
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy.duckdb", "notes.txt"]


def test_only_the_token_opens_it_and_no_cookie_carries_that_elsewhere(viewer):
    opened = viewer.ask(f"/alive?token={viewer.token}", {})
    assert "Set-Cookie" not in opened.headers
    assert "default-src 'none'" in opened.headers["Content-Security-Policy"]
    for target, headers in [
        ("/alive", {}),
        ("/static/viewer.css", {}),
        ("/alive?token=%C3%A9", {}),
        (f"/alive?token={viewer.token}", {"Host": "rebound.example"}),
        (f"/alive?token={viewer.token}", {"Origin": "http://127.0.0.1:1"}),
        ("/alive", {"Sec-Fetch-Site": "same-site"}),
    ]:
        refusal = viewer.ask(target, headers)
        assert refusal.status == 403 and b"<script" not in refusal.body, (target, headers)
    assert viewer.ask(f"/sql?token={viewer.token}", method="POST").status == 405


def test_a_query_gives_rows_or_its_error(viewer):
    assert "n 120" in viewer.get("/sql", q="SELECT count(*) AS n FROM results").text
    assert 'column "nothing" not found' in viewer.get("/sql", q="SELECT nothing FROM runs").text
    assert viewer.get("/sql.csv", q="SELECT '=1+1' AS cell").body == b"cell\n'=1+1\n"


@pytest.mark.slow
def test_a_capped_run_says_why_on_the_runs_page_and_beside_each_pending_row(tmp_path):
    with RunFixture(tmp_path) as runs:
        model = runs.model(name="m", price={"input": 0, "output": 1000}, max_output_tokens=50)
        advice = str(runs.run(runs.manifest(model, prompts=30, budget_usd=0.06)).standing(False))
    assert advice.startswith("stopped at the cap")
    with viewing(runs.store) as viewer:
        for path in ("/", "/answers?state=pending", "/request?id=q29"):
            assert advice in viewer.get(path).text


@pytest.mark.slow
def test_tool_calls_are_shown_typed_and_can_be_searched(tmp_path):
    (tmp_path / "tools.json").write_text('[{"name": "book", "inputSchema": {"type": "object"}}]')
    with RunFixture(tmp_path) as runs:
        runs.answer = lambda question, _: [ToolUse("book", {"seats": 2, "row": question.effort})]
        prompts = {"file": write_prompts(tmp_path / "rows.jsonl", 1).name, "tools": "tools.json"}
        runs.run(runs.manifest(runs.model(efforts=["low", "high"]), prompts=prompts))
    with viewing(runs.store) as viewer:
        assert 'book(seats=2, row="low")' in viewer.get("/answers", text="SEATS", disagree=1).text
        assert "book seats number 2 row string low" in viewer.get("/request", id="q0").text
        assert b"tool_calls" in viewer.get("/answers.csv").body


@pytest.mark.slow
def test_a_cascades_grid_leads_from_each_final_answer_to_the_arm_that_gave_it(tmp_path):
    with Simulator(answer=respond) as simulator:
        inbox = Inbox(simulator, tmp_path)
        inbox.run(inbox.manifest())
    with viewing(inbox.store) as viewer:
        page = viewer.get("/answers")
        givers = re.findall(r">by ([^<]*)</a>", page.body.decode())
        assert givers == list(inbox.finals()["answered_by"][:50])
        assert givers[0] in viewer.get(page.link(r"/request\?run=test&amp;id=0&amp;gen")).text
