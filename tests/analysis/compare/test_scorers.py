import pytest

from effortlab_analysis.compare.scorers import Scorer
from effortlab_analysis.errors import AnalysisError

CASES = {
    "exact": [
        ("positive ", "Positive", 1),
        ('**"Positive".**', "positive", 1),
        ("very_good", "Very good", 1),
        ("1", "1.0", 1),
        ("true", "TRUE", 1),
        ("true", "1", 1),
        ("false", "No", 1),
        ("STRASSE", "straße", 1),
        ("-1", "1", 0),
        (".5", "5", 0),
        ("C++", "C", 0),
        ("A-", "A", 0),
        ("007", "7", 0),
        ("12345678901234567891", "12345678901234567892", 0),
        ("not positive", "positive", 0),
        ("!", "?", 0),
        ('["B", "a"]', '["b","A"]', 1),
    ],
    "choice": [
        ("B", "b", 1),
        ("(B) Paris", "B", 1),
        ("b.", "(B)", 1),
        ("A good guess is C, but the answer is (B).", "B", 1),
        ("Answer: A\nNo, wait. Final answer: **D**", "D", 1),
        ("So it must be\n\\boxed{C}", "C", 1),
        ("Paris is the capital.\n\nB", "B", 1),
        ("The answer is a city", "A", 0),
        ("A city in France", "A", 0),
        ("The answer is A or B", "A", 0),
        ("A) Rome\nB) Paris", "B", 0),
        ("The answer is B", "A", 0),
    ],
    "number": [
        ("3 and 4 make 7.", "7.0", 1),
        ("Answer: 42 (from 6 x 7)", "42", 1),
        ("$1,234.50", "1234.5", 1),
        ("\N{MINUS SIGN}0.4", "-0.4", 1),
        ("\N{MINUS SIGN}0.4", "0.4", 0),
        ("-$5", "-5", 1),
        ("1e3", "1,000", 1),
        ("3/4", "0.75", 1),
        ("0.30000000000000004", "0.3", 1),
        ("1000000001", "1000000000", 0),
        ("7.1", "7", 0),
        ("none", "0", 0),
    ],
    "contains": [
        ("It is in New  York.", "new york", 1),
        ("It is in Yorkshire", "York", 0),
        ("about 150", "15", 0),
        ("about 1.5", "5", 0),
        ("about 15.", "15.0", 1),
        ("首都是北京。", "北京", 1),
        ("NYC, I think", '["New York", "NYC"]', 1),
    ],
    "f1": [
        ('["a", "B"]', "b; A", 1),
        ("- a\n- b\n- c", '["a"]', 0.5),
        ('["a, b"]', "['a, b']", 1),
        ("[]", "[]", 1),
        ("[]", "a", 0),
    ],
}


@pytest.mark.parametrize(
    ("name", "answer", "truth", "score"), [(n, *case) for n in CASES for case in CASES[n]]
)
def test_scores(name, answer, truth, score):
    assert Scorer(name).score(answer, truth) == score


def test_a_number_may_be_off_by_either_tolerance():
    assert Scorer("number", tolerance=0.1).score("1.1", "1") == 1
    assert Scorer("number", relative_tolerance=0.01).score("101", "100") == 1
    assert Scorer("number", tolerance=0.1, relative_tolerance=0.01).score("102", "100") == 0


@pytest.mark.parametrize(
    ("name", "truth"), [("number", "many"), ("number", "1,5"), ("choice", "Paris"), ("choice", "2")]
)
def test_a_truth_that_the_scorer_cannot_use_has_an_objection(name, truth):
    assert Scorer(name).objection(truth)


@pytest.mark.parametrize("function", [lambda a, t: 2, lambda a, t: None, lambda a, t: 1 / 0])
def test_a_users_function_must_give_a_score(function):
    with pytest.raises(AnalysisError, match="the answer 'x'"):
        Scorer("mine.py:f", function=function).score("x", "y")


@pytest.mark.parametrize(
    ("scorer", "reply", "read"),
    [
        ("number", "The answer is 72.\n\nWait, I miscounted: it should be 68.", None),
        ("number", "The answer is 72.\nWait, let me check: 48 + 24 = 72.", "72"),
        ("math", "So \\boxed{x+1}. Correction: it is x-1.", None),
        ("choice", "The answer is A.\nActually no, C.", None),
        ("choice", "The answer is A. Wait. The answer is C.", "C"),
        ("choice", "Answer: E. coli, which is option B", None),
        ("choice", "C++", None),
        ("choice", "The answer is C#.", None),
        ("number", "Answer: 4.2bn", None),
        ("number", "Answer: 12 mln euros", None),
        ("number", "Answer: 3万", None),
        ("number", "Answer: 0x1F", None),
        ("number", "Answer: 12kg", "12"),
    ],
)
def test_a_withdrawn_answer_or_a_part_of_one_is_not_read(scorer, reply, read):
    assert Scorer(scorer).read(reply) == read
