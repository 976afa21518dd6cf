import pandas as pd
import pytest

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.tables import iter_rows


def read(tmp_path, text, expect=("prompt",), name="t.csv"):
    if text is not None:
        (tmp_path / name).write_text(text, encoding="utf-8")
    notes = []
    rows = iter_rows(tmp_path / name, expect, None, notes.append)
    return [list(row.cells.values()) for row in rows], [n.partition(name)[2] for n in notes]


@pytest.mark.parametrize("separator", ["\t", "|", ",", ";"])
def test_two_stray_quotes_do_not_merge_rows(tmp_path, separator):
    text = 'id,prompt\nq1,Fine\nq2,"Best buy. Rate it\nq3,Late\nq4,Only 24"\nq5,Loud\n'
    with pytest.raises(InputError, match="line 3: a quote opens a cell that runs on to line 5"):
        read(tmp_path, text.replace(",", separator))


@pytest.mark.parametrize(
    ("separator", "cell"),
    [
        (",", "Hello\nworld, you"),
        (",", "Sum:\n7,3\n9,5"),
        ("\t", "def f():\n\treturn 1"),
        ("\t", "a\n\nb"),
    ],
)
def test_a_cell_of_several_lines_stays_whole(tmp_path, separator, cell):
    assert read(tmp_path, f'id{separator}prompt\n1{separator}"{cell}"\n') == ([["1", cell]], [])


@pytest.mark.parametrize("last", ["sum,", "Total,", "sum,12", "Sum,"])
def test_a_prompt_that_reads_like_a_total_is_a_row(tmp_path, last):
    assert read(tmp_path, f"prompt,note\nadd,x\n{last}\n") == ([["add", "x"], last.split(",")], [])


def test_a_fence_among_the_rows_is_a_row(tmp_path):
    assert read(tmp_path, "prompt\na\n```\nprompt\n") == ([["a"], ["```"], ["prompt"]], [])


def test_every_line_that_is_left_out_is_named(tmp_path):
    text = "May\nid,prompt,price\n" + "1,a,2\n" * 64 + "Total,,128\nid,prompt,price\n"
    rows, notes = read(tmp_path, text)
    assert rows == [["1", "a", "2"]] * 64
    assert notes == [
        ", line 1 is above the header",
        ", line 68 repeats the header",
        ", line 67 is a total",
    ]


def test_a_sheet_that_is_left_out_is_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"promt": ["a"]}).to_excel(book, sheet_name="May", index=False)
        pd.DataFrame({"prompt": ["b"]}).to_excel(book, sheet_name="June", index=False)
    assert read(tmp_path, None, name="t.xlsx") == ([["b"]], [" [May] is another kind of sheet"])
