"""A scorer reads a reply rightly, or says that it could not."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortlab_analysis.compare.reading import algebra
from effortlab_analysis.compare.scorers import Scorer

NUMBER, MATH, CHOICE = Scorer("number"), Scorer("math"), Scorer("choice")

FRAMES = [
    "@",
    "Answer: @",
    "**Final answer:** @.",
    "We tried 17 and 19.\nThe answer is **@** (after 2 tries).",
    "With 3 boxes of 11,\n\\[ \\boxed{@} \\]\nfor each of the 2.",
    "<answer>@</answer> That took 3 steps.",
    "3 + 4 = 7\n#### @",
    "Step 1 gives 13. So the total is @.\n\nConfidence: 95%",
    "The answer is @, since 7 - 2 = 5.",
]


@st.composite
def spelled_numbers(draw):
    """A number in one of the ways that models write them, and its value."""
    a, b = draw(st.integers(2, 999)), draw(st.integers(2, 999))
    return draw(
        st.sampled_from(
            [
                (f"{a},{b:03}", 1000 * a + b),
                (f"\\${a}{{,}}{b:03}", 1000 * a + b),
                (f"{a},\\!{b:03}", 1000 * a + b),
                (f"{a}\\,{b:03}", 1000 * a + b),
                (f"1,23,{b:03}", 123_000 + b),
                (f"\N{EN DASH}{a}.5", -a - 0.5),
                (f"-${a}", -a),
                (f"\\frac{{{a}}}{{{b}}}", Fraction(a, b)),
                (f"-\\dfrac{{{a}}}{{{b}}}", -Fraction(a, b)),
                (f"{a} + {b} = {a + b}", a + b),
                (f"{a} * {b}", a * b),
                (f"{a}.5 \N{MULTIPLICATION SIGN} 10^3", 1000 * a + 500),
                (f"{a} x 10\N{SUPERSCRIPT TWO}", 100 * a),
                (f"${a}.2 million", 1_000_000 * a + 200_000),
                (f"{a} 1/2", a + 0.5),
                (f"{a}\N{VULGAR FRACTION ONE QUARTER}", a + 0.25),
                (f"-{a} 3/4", -a - 0.75),
                (f"{a} m^2", a),
                (f"{a} \\text{{ cm}}^3", a),
                (f"{a}^\\circ", a),
                (f"{a}\\%", a / 100),
                (f"\\sqrt{{{a * a}}}", a),
                (f"x = {a}", a),
            ]
        )
    )


@given(spelled_numbers())
def test_a_number_is_read_whole_however_it_is_spelled_and_framed(number):
    spelled, value = number
    for frame in FRAMES:
        reply = frame.replace("@", spelled)
        assert NUMBER.score(reply, float(value)) == 1, (reply, NUMBER.read(reply))
        assert NUMBER.score(reply, float(value) + 1.25) == 0


NO_ONE_NUMBER = [
    *("A or B", "A-B", "A to B", "between A and B", "more than A", "not A", "< A", "A \\pm B"),
    *("Ax", "x + A", "x - A", "A + y", "A^n", "A/x", "\\frac{A}{x}", "Ai", "(A, B)", "A:B", "A_8"),
    *("A hours B minutes", "A and a half", "half of A", "A out of B", "A,5", "2020-01-A", "Ak"),
]


@given(st.integers(2, 99), st.integers(2, 99))
def test_no_part_of_something_else_is_taken_for_the_number(a, b):
    for form, frame in zip(NO_ONE_NUMBER, (FRAMES * 4)[a % 9 :], strict=False):
        reply = frame.replace("@", form.replace("A", str(a)).replace("B", str(a + b)))
        assert NUMBER.read(reply) is None, reply


@pytest.mark.parametrize(
    ("reply", "read"),
    [
        ("42\n\nThat is 6 rows of 7.", "42"),
        ("She sells 9 eggs. 9 * 2 = 18. She makes $18 in 1 day.", "18"),
        ("She earns **$18** over 2 days.", "18"),
        ("It costs $18/day.", "18"),
        ("It is 42! I am 95% sure.", "42"),
        ("The total is 42.\n\nCheck: 42 - 30 = 12", "42"),
        ("#### Step 1\n5 + 1 = 6\n#### Step 2\nSo she has 6 left.", "6"),
        ("The answer is:\n\\[\n\\frac{1}{4}\n\\]", "0.25"),
        ("The total is 42. That took 3 steps.", None),
        ("Answer: 7\n\nThis answer is based on 2 assumptions.", None),
        ("Answer: 4 (or 5)", None),
        ("The 2 numbers sum to twelve.", None),
        ("I can't say; see section 3.", None),
        pytest.param(" " * 300_000 + "So 7." + "\n" * 300_000, "7", id="blanks"),
        ("She has 12 apples after 3 days.", None),
        ("\\boxed{3} or \\boxed{5}", None),
        ("We have 3 + 4 = 7, but the answer is not known.", None),
        ("So \\boxed{\\frac{3}{4", None),
    ],
)
def test_prose_is_read_only_where_one_number_is_its_result(reply, read):
    assert NUMBER.read(reply) == read


CHOSEN = [
    *("@", "(@)", "**@**.", "@) Paris", "Answer: @", "Answer: I think it is @", "\\boxed{@}"),
    *("The correct option is @.", "@ is the correct answer.", "A good choice is @", "I choose @."),
    *("@\n\nExplanation: the rate is higher.", "<answer>@</answer>", "**Answer:** @"),
    *("The answer is @ because Z is too low.", "\\boxed{\\textbf{(@) } 12}", "Answer:\n@. Rome"),
    *("The answer is (@). I hope that helps.", "Answer: Z\nNo, wait. Final answer: **@**"),
    *('{"answer": "@"}', "The answer is @, I think.", "Option @ is correct."),
]
NOT_CHOSEN = [
    *("Answer: I do not know", "Answer: I'm unsure", "The answer is A matter of taste"),
    *("The answer is @ or Z", "The answer is @, Z", "The answer is (@) and (Z)", "@/Z"),
    *("The answer is not @.", "The answer is vitamin @.", "Answer: @ cells", "@) is wrong."),
    *("The answer is @. Wait, it is Z.", "I doubt whether it is @.", "It is @ or Z."),
    *("\\boxed{@} or \\boxed{Z}", "The answer is (@) Rome or (Z) Paris", "@) Rome\nZ) Paris"),
]


@given(st.sampled_from("ABCDEFGHIJ"), st.sampled_from(["", "Let me see. I need a moment.\n\n"]))
def test_a_letter_is_read_rightly_and_no_word_is_taken_for_one(letter, opening):
    for form in CHOSEN:
        reply = opening * ("\n" not in form) + form.replace("@", letter)
        assert CHOICE.read(reply) == letter, reply
    for form in NOT_CHOSEN:
        assert CHOICE.read(reply := opening + form.replace("@", letter)) is None, reply


@pytest.mark.parametrize(
    ("reply", "truth", "score"),
    [
        ("So \\boxed{(x+1)^2}.", "x^2+2x+1", 1),
        ("The answer is $\\frac{\\sqrt2}{2}$.", "\\frac{1}{\\sqrt{2}}", 1),
        ("Hence the value of $x$ is \\(0.5\\).", "We halve it, and get $\\boxed{\\frac12}$.", 1),
        ("\\boxed{5} and \\boxed{3}", "3, 5", 1),
        ("\\boxed{\\left( 3, \\frac{\\pi}{2} \\right)}", "(3,\\pi/2)", 1),
        ("\\boxed{\\text{Evelyn}}", "Evelyn", 1),
        ("\\boxed{10\\,080 \\text{ ways}}", "10,\\!080", 1),
        (
            "\\boxed{\\begin{pmatrix} 0.5 \\\\ 2 \\end{pmatrix}}",
            r"\begin{pmatrix}1/2\\2\end{pmatrix}",
            1,
        ),
        ("2\N{SQUARE ROOT}2", "\\sqrt{8}", 1),
        ("She has 3 + 4 = 7 apples.", "7", 1),
        ("\\boxed{0.333333}", "1/3", 1),
        ("42 m^2", "42", 1),
        ("\\boxed{4t}", "4", 0),
        ("\\boxed{(1,2]}", "[1,2]", 0),
        ("\\boxed{0.0000001}", "0.0000002", 0),
        ("\\boxed{5 \\text{ million}}", "5", 0),
    ],
)
def test_expressions_are_compared_as_mathematics(reply, truth, score):
    assert MATH.read(reply) is not None
    assert MATH.score(reply, truth) == score


@pytest.mark.parametrize("reply", ["I do not know", "It is not $3$.", "Perhaps x + 3 apples"])
def test_prose_is_no_expression(reply):
    assert MATH.read(reply) is None


def test_truths_work_as_gsm8k_and_mmlu_publish_them():
    solution = "She sold 48/2 = <<48/2=24>>24 clips.\nIn all, 48+24 = <<48+24=72>>72.\n#### 1,072"
    for scorer in (NUMBER, MATH, Scorer("number", extract="#### (.+)").fitted([solution])):
        assert scorer.score("So she sold 1072 clips.", solution) == 1
    assert CHOICE.fitted([0, 2, 3]).score("C", 2) == 1
    assert CHOICE.fitted([1, 2, 4]).objection(2)


def test_extract_takes_its_last_match_and_other_replies_are_unreadable():
    scorer = Scorer("exact", extract=r"Label: (\w+)").fitted(["odd", "even"])
    replies = ["Label: odd? No. Label: even", "Even.", "It is hard to say"]
    assert list(map(scorer.read, replies)) == ["even", "even", None]


def test_words_around_a_label_are_unreadable_and_another_word_is_wrong():
    scorer = Scorer("exact").fitted(["true", "false"])
    assert list(map(scorer.read, ["Yes, it is.", "Not true", "unsure"])) == [None, None, "unsure"]


@pytest.mark.slow
def test_an_endless_power_is_given_up_off_the_main_thread(monkeypatch):
    monkeypatch.setattr(algebra, "SECONDS", 3)
    with ThreadPoolExecutor(1) as thread:
        replies = ["\\boxed{(9^{9^{9}})!}", "\\boxed{2^{10}+1}"]
        assert list(thread.map(NUMBER.read, replies, timeout=120)) == [None, "1025"]


@pytest.mark.slow
def test_digits_are_read_without_math_verify():
    program = """
import psutil, sys
from effortlab_analysis.compare.scorers import Scorer
assert Scorer("number").score("So \\\\boxed{9{,}500}.", "9500") == 1
assert "sympy" not in sys.modules and not psutil.Process().children()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


CALLS = st.lists(
    st.fixed_dictionaries(
        {
            "name": st.sampled_from(["find", "book"]),
            "arguments": st.dictionaries(st.sampled_from("abc"), st.integers(0, 3) | st.text("xX")),
        }
    ),
    max_size=4,
)


@given(CALLS, st.randoms())
def test_tool_calls_match_in_any_order_and_shape_but_not_with_one_more_or_changed(calls, random):
    scorer = Scorer("tool_call")
    truth = [
        {"type": "function", "function": {"name": one["name"], "arguments": str(backwards)}}
        for one in random.sample(calls, len(calls))
        for backwards in [dict(reversed(one["arguments"].items()))]
    ]
    assert scorer.score(calls, truth) == scorer.score(calls, str(truth)) == 1
    for one in calls[:1]:
        assert scorer.score([one, *calls], truth) == 0
        assert scorer.score([one | {"arguments": {"a": 4}}, *calls[1:]], truth) == 0
    assert scorer.objection("find") and scorer.objection({"name": "find", "a": 1})
