import json

import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests

import effortlab
from effortlab.testing import Simulator, ToolUse
from tests.effortlab.compare.quiz import SCHEMA, table
from tests.simulated import model
from tests.wording import wording


def scores(report):
    return report.arm_scores.set_index("arm")["score"].to_dict()


def test_the_cheapest_arm_that_is_as_good_is_chosen_and_the_report_says_so(quiz, snapshot):
    quiz.write(table(200).assign(size=lambda rows: rows["n"].gt(50).map({True: "big", False: ""})))
    models = quiz.model("wrong-4", 1), quiz.model("wrong-999", 6)
    templates = {"templates": {"plain": "plain.txt", "careful": "careful.txt"}}
    manifest = quiz.manifest(*models, prompts=templates, margin=0.05, by="size")
    quiz.run(manifest)
    report = quiz.analyze(manifest, out=quiz.folder / "report")

    assert report.chosen == "wrong-4/default/careful"
    assert report.headline.startswith("Use wrong-4/default/careful")
    arms = pd.read_csv(quiz.folder / "report" / "arm_scores.csv")
    assert list(arms["score"]) == [0.75, 1, 1, 1]
    assert list(arms["variant"]) == ["plain", "careful"] * 2
    assert list(arms["frontier"]) == [True, True, False, False]
    spent = sum(cost for (cost,) in quiz.sql("SELECT cost_usd FROM spend"))
    assert (arms["usd_per_1000"] * arms["rows"]).sum() / 1000 == pytest.approx(spent)
    pairs = pd.read_csv(quiz.folder / "report" / "contrasts.csv")
    assert list(pairs["decision"]) == ["better"] * 3 + ["equivalent"] * 3
    assert list(pairs["p_holm"]) == pytest.approx(multipletests(pairs["p"], method="holm")[1])
    groups = report.tables["by_group"].set_index(["value", "arm"])["score"]
    assert groups["(empty)", "wrong-4/default/plain"] == 38 / 50
    confusion = report.tables["confusion"].set_index(["arm", "truth", "answer"])["count"]
    assert confusion["wrong-4/default/plain", "even", "odd"] == 50
    assert list(report.tables["disagreements"]["id"][:2]) == ["4", "8"]
    assert wording(report) == snapshot


def test_too_few_rows_choose_nothing_and_say_how_many_would(quiz):
    manifest = quiz.manifest("wrong-20", "wrong-29")
    quiz.run(manifest)
    report = quiz.analyze(manifest)
    assert report.chosen is None
    assert report.headline == "These 60 rows cannot tell which arm to pay for"
    assert "rows in all would settle it" in report.answer[0]
    found = effortlab.power(manifest, quiz.store, target=0.05)
    # Five rows differ, and 2.8016 is the sum of the normal quantiles at 97.5% and 80%.
    variance = pd.Series([-1] * 3 + [1] * 2 + [0] * 55).var() + 1 / 60
    expected = 2.8016**2 * variance / 0.05**2 + 1.5 / 0.05
    assert found.cheapest["rows"].item() == pytest.approx(expected, abs=1)


def test_fixing_a_label_or_changing_the_scorer_buys_nothing(quiz):
    rows = table(60)
    rows.loc[6, "Label"] = "even"
    quiz.write(rows)
    first = quiz.report("wrong-3", "wrong-5")
    assert list(first.tables["doubted_labels"]["id"]) == ["7", "15", "30", "45", "60"]
    quiz.write(table(60))
    assert scores(quiz.analyze(quiz.manifest("wrong-3", "wrong-5"))) == pytest.approx(
        {"wrong-3/default": 2 / 3, "wrong-5/default": 4 / 5}
    )
    (quiz.folder / "mine.py").write_text("def half(answer, truth): return (answer == truth) / 2")
    halved = quiz.analyze(quiz.manifest("wrong-3", "wrong-5", scorer="mine.py:half"))
    assert scores(halved)["wrong-5/default"] == pytest.approx(0.4)
    assert quiz.bought == 120


def test_rows_that_move_keep_their_own_labels(quiz):
    quiz.write(table(60).drop(columns="id"))
    first = quiz.report("wrong-3")
    quiz.write(table(60).drop(columns="id")[::-1])
    assert scores(quiz.analyze(quiz.manifest("wrong-3"))) == scores(first)
    assert quiz.bought == 60


def test_an_invalid_reply_is_wrong_is_counted_apart_and_keeps_its_cost(quiz):
    arms = quiz.report("broken-4", "wrong-4").arm_scores
    assert list(arms["score"]) == [0.75, 0.75]
    assert list(arms["invalid"]) == [15, 0]
    assert arms["usd_per_1000"][0] > 1.1 * arms["usd_per_1000"][1]


def test_generations_are_averaged_and_a_pilot_leaves_pending_rows_out_of_every_arm(quiz):
    prompts = {"template": "plain.txt", "generations": 2}
    manifest = quiz.manifest("wrong-4", "wrong-5", prompts=prompts, cluster="label")
    quiz.run(manifest, limit=41)
    report = quiz.analyze(manifest)
    assert list(report.arm_scores["rows"]) == [20, 20]
    assert list(report.arm_scores["score"]) == [0.75, 0.8]
    assert "40 of 60 rows" in report.cautions[0]
    assert any("only 2 clusters" in caution for caution in report.cautions)


def test_without_a_truth_it_reports_agreement_cost_and_speed(quiz):
    report = quiz.report(quiz.model("wrong-2", 2), "wrong-4", truth=None)
    assert report.headline == "The arms agree on 75.0% of the rows"
    assert "The cheapest is wrong-4/default" in report.answer[0]
    assert report.arm_scores["median_seconds"].gt(0).all()
    assert report.chosen is None


def test_labels_as_people_type_them_give_the_clean_result(quiz):
    rows = table(60)
    rows["Label"] = [("EVEN ", " Odd")[n % 2] if n <= 40 else " " * (n % 2) for n in rows["n"]]
    quiz.write(rows)
    manifest = quiz.manifest("wrong-4", schema=None)
    assert "20 of 60 rows have no truth" in effortlab.plan(manifest, quiz.store).cautions[0]
    quiz.run(manifest)
    assert quiz.analyze(manifest).arm_scores[["rows", "score"]].to_numpy().tolist() == [[40, 0.75]]


def test_answers_that_match_no_label_are_pointed_out(quiz):
    quiz.write(table(60).assign(Label=lambda rows: rows["n"] % 2))
    assert 'none of the labels, such as "' in quiz.report("wrong-4", schema=None).cautions[0]


@pytest.mark.parametrize(
    ("label", "template", "settings", "words"),
    [
        (None, None, {"truth": "gold"}, r"no 'gold', only 'id', 'n', 'Label'.*compare\.truth"),
        (None, None, {"by": ["region"]}, r"no 'region'.*compare\.by"),
        ("", None, {}, 'the column "label" is empty'),
        (1.0, None, {}, r'line 2: the truth "1.0" is none of .* odd and even'),
        (None, None, {"answer": "parity_"}, 'the schema has no "parity_", only parity'),
        (None, None, {"answer": None}, "Name the one to score as compare.answer"),
        (None, None, {"scorer": "number"}, 'the truth "odd" is not a number'),
        (None, None, {"scorer": "exakt"}, "must be one of exact"),
        (None, None, {"margin": 2}, "One point is 0.01"),
        (None, None, {"race": True}, "a race needs two arms"),
        (None, "Is {{ n }} {{ label }}?", {}, "give the answer away"),
        (None, "Is {{ n }} {{ row['Label'] }}?", {}, "give the answer away"),
    ],
)
def test_a_fault_is_named_before_anything_is_bought(quiz, label, template, settings, words):
    if label is not None:
        quiz.write(table(60).assign(Label=label))
    if template:
        (quiz.folder / "plain.txt").write_text(template)
    with pytest.raises(effortlab.InputError, match=words):
        quiz.run(quiz.manifest("wrong-4", **settings))
    assert quiz.bought == 0


def test_a_template_that_prints_the_whole_row_does_not_send_the_truth(quiz):
    (quiz.folder / "plain.txt").write_text("Is {{ n }} so? {{ row }}")
    quiz.run(quiz.manifest("wrong-4"), limit=2)
    sent = quiz.sql("SELECT messages FROM prompts")
    assert len(sent) == 2
    assert not any("Label" in messages or "odd" in messages for (messages,) in sent)


def test_one_call_compares_a_frame_with_a_scorer_written_in_python(quiz):
    report = effortlab.compare(
        table(60),
        [quiz.model("wrong-2"), quiz.model("wrong-999", 2)],
        quiz.store,
        templates={"only": "Is {{ n }} odd or even?"},
        schema=SCHEMA,
        truth="Label",
        answer="parity",
        scorer=lambda answer, truth: answer == truth,
    )
    assert scores(report) == {"wrong-2/default": 0.5, "wrong-999/default": 1}
    assert report.chosen == "wrong-999/default"


@pytest.mark.slow
def test_variants_may_differ_in_their_examples_and_system_message(quiz):
    report = effortlab.compare(
        table(4),
        quiz.model("wrong-999"),
        quiz.store,
        template="Is {{ n }} odd or even?",
        system={"told": "You know {{ n }}."},
        examples={"zero": None, "few": [{"n": 99, "answer": "odd"}]},
        truth="Label",
    )
    assert list(report.arm_scores["variant"]) == ["told", "zero", "few"]
    query = "SELECT variant, messages FROM wanted JOIN prompts USING (prompt_hash) WHERE id = '2'"
    sent = {name: [m["content"] for m in json.loads(text)] for name, text in quiz.sql(query)}
    asked = "Is 2 odd or even?"
    few = ["Is 99 odd or even?", "odd", asked]
    assert sent == {"told": ["You know 2.", asked], "zero": [asked], "few": few}


@pytest.mark.slow
def test_each_field_has_its_own_truth_which_is_never_sent(quiz):
    fields = {"parity": {"truth": "Label", "scorer": lambda answer, truth: answer == truth}}
    fields["size"] = {"scorer": "number"}
    schema = {**SCHEMA, "properties": SCHEMA["properties"] | {"size": {"type": "number"}}}
    settings = {"template": "Is {{ n }} so? {{ row }}", "schema": schema, "fields": fields}
    arm = quiz.model("wrong-4")
    report = effortlab.compare(table(20).assign(size=777), arm, quiz.store, **settings)
    assert report.tables["field_scores"][["score", "unreadable"]].to_numpy().tolist() == [
        [0.75, 0],
        [0, 20],
    ]
    assert quiz.sql("FROM prompts WHERE regexp_matches(messages, '777|Label')") == []


@pytest.mark.slow
def test_tool_calls_are_scored_against_the_calls_that_were_due(tmp_path):
    def respond(question, _):
        number = int(question.user)
        calls = [ToolUse("add", {"n": number}), ToolUse("log", {})][:: (-1) ** number]
        return "No tool is needed." if number < 5 or "lazy" in question.model else calls

    tools = [
        {"name": name, "inputSchema": {"type": "object", "properties": properties}}
        for name, properties in (("add", {"n": {"type": "integer"}}), ("log", {}))
    ]
    due = '[{"name": "log"}, {"name": "add", "arguments": {"n": %d}}]'
    rows = [{"prompt": str(n), "due": "[]" if n < 5 else due % n} for n in range(20)]
    with Simulator(answer=respond) as simulator:
        models = [model(simulator, name=n, model=f"simulated-{n}") for n in ("keen", "lazy")]
        settings = {"tools": tools, "truth": "due", "scorer": "tool_call"}
        report = effortlab.compare(rows, models, tmp_path / "cache.duckdb", **settings)
    assert scores(report) == {"keen/default": 1, "lazy/default": 0.25}
