import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortlab_harness.studies.walk_forward.contract import Contract

CHECK = Contract(["M&M.NS", "TCS.NS"], max_omitted_share=0.1)
LINES = "M&M.NS\t0.004\nTCS.NS\t-0.01"
CLEAN = f"<<BEGIN>>\n{LINES}\n<<END>>"


@pytest.mark.parametrize(
    "reply", [CLEAN, f"\n{CLEAN}\n", "<<BEGIN>>\nTCS.NS\t+.5\nM&M.NS\t1e-3\n<<END>>"]
)
def test_a_reply_that_keeps_the_contract_stands_as_it_came(reply):
    assert CHECK(reply).state == "valid"


@pytest.mark.parametrize(
    ("rule", "reply"),
    [
        ("thinking", f"<think>Say <<BEGIN>>\nTCS.NS\t9\n<<END>>?</think>{CLEAN}"),
        ("fence", f"```text\n{CLEAN}\n```"),
        ("fence", f"<<BEGIN>>\n```\n{LINES}\n```\n<<END>>"),
        ("prose", f"Here are 2 scores:\n{CLEAN}\nGood luck."),
        ("prose", f"I answer between <<BEGIN>> and <<END>>.\n{CLEAN}"),
        ("prose", f"{CLEAN}\n{CLEAN}"),
        ("layout", CLEAN.replace("\n", "\r\n")),
        ("layout", CLEAN.replace("<<END>>", "\n<<end>>")),
        ("header", CLEAN.replace("<<BEGIN>>", "<<BEGIN>>\nTICKER<TAB>SCORE")),
        ("minus_sign", CLEAN.replace("-", "\u2212")),
        ("ticker", CLEAN.replace("TCS.NS", "**tcs**")),
        ("repeated_line", CLEAN.replace("<<END>>", "TCS.NS\t-0.01\n<<END>>")),
        *[("separator", CLEAN.replace("\t", s)) for s in ("   ", ",", ": ", " | ", "<TAB>", "\\t")],
    ],
)
def test_a_repair_gives_the_clean_reply_and_is_named(rule, reply):
    verdict = CHECK(reply)
    assert (verdict.state, verdict.text) == ("repaired", CLEAN)
    assert {repair.rule for repair in verdict.repairs} == {rule}


@pytest.mark.parametrize(
    ("reason", "reply"),
    [
        ("no scores", LINES),
        ("no scores", '{"TCS.NS": 0.1, "M&M.NS": 0.2}'),
        ("cut short", CLEAN.removesuffix("1\n<<END>>")),
        ("cut short", f"{CLEAN}\nOr rather:\n<<BEGIN>>\nTCS.NS\t0.3"),
        ("cut short", f"<think>{CLEAN}"),
        ("ambiguous", CLEAN + CLEAN.replace("0.004", "0.005")),
        ("ambiguous", f"<<BEGIN>>\nTCS.NS\t0.3\n{CLEAN}"),
        ("ambiguous", CLEAN.replace("<<END>>", "TCS.NS\t0.01\n<<END>>")),
        ("not one of", CLEAN.replace("TCS", "TMS")),
        ("1 of 2", "<<BEGIN>>\nTCS.NS\t0.1\n<<END>>"),
        ("beyond", CLEAN.replace("0.004", "1e999")),
        ("longer", CLEAN.replace("\t", " " * 500)),
    ],
)
def test_a_reply_that_would_take_a_guess_is_invalid(reason, reply):
    verdict = CHECK(reply)
    assert verdict.state == "invalid"
    assert reason in verdict.reason


@pytest.mark.parametrize(
    "score", ["0,004", "0.4%", "- 0.004", "\u20130.004", "(0.004)", "nan", "0.1 0.2", "1,000", ""]
)
def test_a_score_whose_sign_or_size_is_in_doubt_is_invalid(score):
    assert CHECK(CLEAN.replace("0.004", score)).state == "invalid"


def test_a_ticker_without_its_suffix_must_match_only_one():
    check = Contract(["TCS.NS", "TCS.BO"], max_omitted_share=0.5)
    assert check("<<BEGIN>>\nTCS\t0.1\n<<END>>").state == "invalid"


def test_one_name_in_ten_may_be_left_out_and_is_listed():
    tickers = list("ABCDEFGHIJ")
    reply = "\n".join(["<<BEGIN>>", *(f"{t}\t0.1" for t in tickers[1:]), "<<END>>"])
    verdict = Contract(tickers, max_omitted_share=0.1)(reply)
    assert [(repair.rule, repair.detail) for repair in verdict.repairs] == [("omitted", "A")]


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=2), st.sampled_from("\t ,:|="))
def test_repair_keeps_every_value(scores, separator):
    lines = [f"{t}{separator}{s!r}" for t, s in zip(CHECK.tickers, scores, strict=True)]
    verdict = CHECK("\n".join(["Sure.", "<<BEGIN>>", *lines, "<<END>>"]))
    assert [float(line.split("\t")[1]) for line in verdict.text.splitlines()[1:-1]] == scores
    assert CHECK(verdict.text).state == "valid"


def test_no_truncation_of_a_reply_is_accepted():
    assert {CHECK(CLEAN[:length]).state for length in range(1, len(CLEAN))} == {"invalid"}


def test_any_jumble_of_the_contract_gets_a_verdict():
    pieces = [*CLEAN.split(), "\n", "\t", "```", "</think>", " ", ",", "e"]
    rng = random.Random(0)
    replies = ("".join(rng.choices(pieces, k=rng.randint(1, 12))) for _ in range(2000))
    assert {CHECK(reply).state for reply in replies} <= {"valid", "repaired", "invalid"}
