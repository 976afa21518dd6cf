import json

import duckdb

from effortlab_harness.runner.verify import verify_store
from effortlab_harness.store.reader import connect
from tests.harness.run_fixture import RunFixture

TEXTS = [f'{n} "é\U0001f600"\n\x1f\\ ' * 200 for n in range(2)] + ["short"]
COLUMN = "a/b~*.c"


def test_a_prompt_that_is_a_long_cell_is_stored_once_and_reads_whole(tmp_path):
    rows = (
        json.dumps({"id": n, COLUMN: text, "prompt": text}) + "\n" for n, text in enumerate(TEXTS)
    )
    (tmp_path / "rows.jsonl").write_text("".join(rows))
    section = {"file": "rows.jsonl"}
    with RunFixture(tmp_path) as runs:
        runs.run(runs.manifest(prompts=section), limit=1)
        # The rest is asked while a notebook holds the file, so it stays in the journal.
        with duckdb.connect(runs.store, read_only=True):
            runs.run(runs.manifest(prompts=section))
        stored = runs.rows(
            "SELECT messages FROM answers JOIN prompts USING (prompt_hash) ORDER BY id"
        )
        assert [json.loads(one) for (one,) in stored] == [
            [{"role": "user", "content": text}] for text in TEXTS
        ]
        assert runs.rows("SELECT count(*), count(messages) FROM log_prompts") == [(3, 1)]
        with connect(runs.store) as con:
            assert not verify_store(con).faults
