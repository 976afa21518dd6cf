"""A raw reply comes back byte for byte, though its text is stored once."""

import json

import duckdb
import orjson
from hypothesis import given, settings
from hypothesis import strategies as st

from effortlab.project import Project
from effortlab_harness.store import checksums
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.raw_replies import reply_columns
from tests.stores import fold, rows

PIECES = st.text() | st.text('"\\/\n\r\t\b\f\x00\x01\x02\x1f\x7f\u2028é😀u0')
TEXTS = st.none() | st.builds(lambda piece, times: piece * times, PIECES, st.sampled_from([1, 300]))
WRITERS = [
    orjson.dumps,
    lambda reply: json.dumps(reply).encode(),
    lambda reply: json.dumps(reply, ensure_ascii=False, indent=2).encode(),
    lambda reply: orjson.dumps([reply, reply]),
    lambda reply: orjson.dumps(reply).replace(b"/", b"\\/"),
]
NOISE = st.sampled_from([b"", b"", b"", b"\n", b"\x01", b"\x02", b"\xff"])


@settings(max_examples=3)
@given(st.lists(st.tuples(TEXTS, TEXTS, st.sampled_from(WRITERS), NOISE), min_size=60, max_size=60))
def test_any_body_comes_back_as_it_arrived(tmp_path_factory, drawn):
    store, expected = tmp_path_factory.mktemp("raw") / "cache.duckdb", []
    every_escape = "".join(
        map(chr, [*range(11), 12, 13, *range(16, 26), *range(32, 400), 0x2028, 0x1F600])
    )
    controls = [(chr(code) * 300, None, orjson.dumps, b"") for code in range(32)]
    drawn = [*drawn, *controls, (every_escape, every_escape, orjson.dumps, b"")]
    with Journal(store) as journal:
        for number, (text, reasoning, write, noise) in enumerate(drawn):
            body = noise + write({"reasoning": reasoning, "content": text})
            journal.append("attempts", {"status": number, **reply_columns(body, text, reasoning)})
            expected.append((body, text, reasoning))
    query = """SELECT coalesce(body_bytes, encode(body)), text, reasoning
        FROM attempts ORDER BY status"""
    assert rows(store, query) == expected
    fold(store)
    assert rows(store, query) == expected
    assert rows(store, "SELECT arg_max(len(body), status) FROM log_attempts") == [(27,)]


def test_an_edit_of_a_text_that_was_cut_out_shows_without_the_digests(runs):
    runs.answer = lambda *_: "yes " * 100
    manifest = runs.manifest(prompts=2)
    runs.run(manifest)
    assert runs.rows("SELECT count(body_crc) FROM log_attempts") == [(2,)]
    assert Project(manifest, runs.store).verify().faults == {}
    with duckdb.connect() as con:
        con.execute(f"ATTACH '{runs.store}' AS store; USE store")
        con.execute("UPDATE log_attempts SET text = replace(text, 'yes', 'no')")
        con.execute("DELETE FROM checksums")
        checksums.add(con, dict.fromkeys(checksums.ends(con), -1))
    [fault] = Project(manifest, runs.store).verify().faults
    assert "is not the text of its raw reply" in fault
