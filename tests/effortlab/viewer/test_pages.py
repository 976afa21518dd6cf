import csv
import io

import pytest

from tests.effortlab.viewer.viewing import HOSTILE, HOSTILE_ID, viewing


def reviews(*numbers):
    return [HOSTILE_ID if number == 1 else f"r{number}" for number in numbers]


def test_the_runs_page_has_the_counts_the_cap_and_the_timeline(viewer):
    text = viewer.get("/").text
    assert "reviews finished" in text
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
        ({"field": "input.x'] OR true --", "value": "1"}, []),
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
    assert all(row["simulated"] == "true" and "OR 1=1" in row["text"] for row in rows)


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
    ],
)
def test_a_wrong_address_is_explained(viewer, address, status, words):
    page = viewer.get(address)
    assert page.status == status
    assert words in page.text


def test_a_missing_store_is_explained_and_not_made(tmp_path):
    with viewing(tmp_path / "cache.duckdb") as viewer:
        assert "No runs yet" in viewer.get("/answers").text
    assert viewer.process.wait() == 0
    assert list(tmp_path.iterdir()) == []


def test_only_the_token_opens_it_and_only_from_its_own_pages(viewer):
    opened = viewer.ask(f"/alive?token={viewer.token}", {})
    assert "HttpOnly" in opened.headers["Set-Cookie"]
    assert "default-src 'none'" in opened.headers["Content-Security-Policy"]
    for target, headers in [
        ("/alive", {}),
        ("/static/viewer.css", {}),
        ("/alive?token=%C3%A9", {}),
        (f"/alive?token={viewer.token}", {"Host": "rebound.example"}),
        (f"/alive?token={viewer.token}", {"Origin": "http://127.0.0.1:1"}),
        ("/alive", viewer.cookie | {"Sec-Fetch-Site": "same-site"}),
    ]:
        assert viewer.ask(target, headers).status == 403, (target, headers)
    assert viewer.ask("/sql", method="POST").status == 405


def test_a_query_gives_rows_or_its_error(viewer):
    assert "n 120" in viewer.get("/sql", q="SELECT count(*) AS n FROM results").text
    assert 'column "nothing" not found' in viewer.get("/sql", q="SELECT nothing FROM runs").text
    assert viewer.get("/sql.csv", q="SELECT '=1+1' AS cell").body == b"cell\n'=1+1\n"
