import shutil

import duckdb
import pytest

import effortlab
from effortlab.project import Project
from effortlab.viewer.findings import find
from effortlab_harness.errors import InputError
from effortlab_harness.simulator.server import Simulator
from effortlab_harness.store import checksums, database, schema
from effortlab_harness.store.compact import compact_store
from effortlab_harness.store.merge import merge_store
from tests.harness.run_fixture import NUMBER
from tests.simulated import model, write_manifest

REPLIES = {"0": '{"n": 1}', "1": '```json\n{"n": 2}\n```', "2": "No."}


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verify")
    with Simulator(answer=lambda question, _: REPLIES[question.user[-2]]) as simulator:
        manifest = write_manifest(folder, [model(simulator)], prompts=3, schema=NUMBER)
        effortlab.run(manifest, folder / "cache.duckdb")
    return manifest


def edited(done, folder, statement, *, cover_up=False):
    store = shutil.copy(done.with_name("cache.duckdb"), folder / "edited.duckdb")
    with duckdb.connect() as con:
        con.execute(f"ATTACH {database.literal(store)} AS store; USE store; {statement}")
        if cover_up:
            con.execute("DELETE FROM checksums")
            checksums.add(con, dict.fromkeys(schema.tables(), -1))
    return store


def test_an_untouched_store_passes_also_when_merged_and_compacted(done, command, tmp_path):
    merge_store(tmp_path / "cache.duckdb", done.with_name("cache.duckdb"))
    compact_store(tmp_path / "cache.duckdb")
    assert "passes. Recomputed: 3 prompts, 2 answers, 3 keys, 3 verdicts" in command(
        "verify", done, "--store", "cache.duckdb"
    )


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("UPDATE log_attempts SET cost_usd = 7", 'log_attempts of the run "test" .* edited'),
        ("DELETE FROM log_verdicts WHERE state = 'invalid'", "log_verdicts .* 1 removed"),
        ("UPDATE log_inputs SET input = '{}'", "log_inputs"),
    ],
)
def test_an_edited_store_is_refused_for_analysis(done, tmp_path, statement, said):
    with (
        pytest.raises(InputError, match=said),
        Project(done, edited(done, tmp_path, statement)).open(),
    ):
        pass


def test_a_redefined_view_does_not_reach_the_analysis(done, tmp_path):
    store = edited(done, tmp_path, "CREATE OR REPLACE VIEW answers AS SELECT 1")
    with Project(done, store).open() as con:
        assert con.execute("SELECT count(*) FROM answers").fetchall() == [(3,)]


def test_verify_exits_1_and_merge_does_not_launder_the_edit(done, tmp_path, cli):
    store = edited(done, tmp_path, "UPDATE log_attempts SET text = replace(text, '1', '9')")
    assert "FAILED: log_attempts" in cli("verify", "--store", store, code=1).stdout
    with pytest.raises(InputError, match="has changed"):
        merge_store(tmp_path / "team.duckdb", store)


def test_with_the_digests_covered_up_the_raw_replies_still_tell(done, tmp_path):
    statements = """UPDATE log_attempts SET text = replace(text, '1', '9');
        UPDATE log_verdicts SET text = '{"n": 5}' WHERE state = 'repaired';
        UPDATE log_wanted SET key = 'k' WHERE id = 'q2';
        UPDATE log_prompts SET messages = replace(messages, 'q0', 'q7')"""
    faults = Project(done, edited(done, tmp_path, statements, cover_up=True)).verify().faults
    assert [fault.split()[1] for fault in faults] == ["prompt", "answer", "key", "verdict"]


def test_the_viewer_shows_no_findings_from_a_store_that_analyze_refuses(simulator, tmp_path):
    manifest = write_manifest(tmp_path, [model(simulator, efforts=["none", "low"])], prompts=3)
    effortlab.run(manifest, tmp_path / "cache.duckdb")
    assert find(tmp_path / "cache.duckdb", "test", tmp_path / "untouched").headline
    store = edited(manifest, tmp_path, "UPDATE log_attempts SET cost_usd = 7")
    with pytest.raises(InputError, match="cannot be trusted"):
        find(store, "test", tmp_path / "edited")
    assert not (tmp_path / "edited").exists()
