import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.tables import iter_rows
from effortlab_harness.market.prices import read_prices
from effortlab_harness.market.settings import MarketData
from effortlab_harness.source import read_text
from effortlab_harness.studies.prompts.job import PromptsJob
from effortlab_harness.studies.prompts.settings import Prompts

WORDS = [
    "café",
    "£5",
    "naïve",
    "20°C",
    "L\u2019Oréal®",
    "±3 µm",
    "«à»",
    "AB Ångström",
    "É",
    "plain",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_short_file_reads_back_as_written(tmp_path, encoding):
    for text in (f"id,review\n1,{word}{end}" for word in WORDS for end in ("", "\r\n")):
        (tmp_path / "f").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "f", 100, "it") == text


@pytest.mark.parametrize(
    "text", ["\x1b[0m é \x01\x02", "%PDF- é", "# coding: latin-1 é", "质" * 400_000], ids=range(4)
)
def test_utf_8_is_never_taken_for_anything_else(tmp_path, text):
    (tmp_path / "f").write_bytes(text.encode())
    assert read_text(tmp_path / "f", 10**6, "it") == text


def test_bytes_that_do_not_decode_are_placed_and_the_key_is_named(tmp_path):
    data = "id,review\n1,café\n".encode() + b"2,plain\n" * 80_000 + b"3,caf\xe9\n4,x\n"
    (tmp_path / "f.csv.gz").write_bytes(gzip.compress(data))
    with pytest.raises(InputError, match=r"f\.csv\.gz, line 80003: .*UTF-8.*encoding = "):
        list(iter_rows(tmp_path / "f.csv.gz"))


@pytest.mark.parametrize(
    ("name", "text"), [("p.csv", "prompt\nŁódź\n"), ("p.jsonl", '{"prompt": "Łódź"}')]
)
def test_prompts_are_read_in_the_stated_encoding(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode("cp1250"))
    (task,) = PromptsJob(Prompts(file=tmp_path / name, encoding="cp1250")).tasks()
    assert task.prompt.messages[0]["content"] == "Łódź"


def test_prices_are_read_in_the_stated_encoding(tmp_path):
    path = tmp_path / "p.csv"
    path.write_bytes("date,ticker,close\n2024-01-02,ГАЗПРОМ,160.5\n".encode("cp1251"))
    prices = read_prices([path], MarketData(prices=path, encoding="cp1251"))
    assert list(prices.rows()["ticker"]) == ["ГАЗПРОМ"]


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(ValueError, match="not a known encoding"):
        Prompts(file="p.csv", encoding=name)


SENTENCES = {
    "cp1250": ["Przesyłka dotarła szybko, jakość świetna", "Děkuji, zboží přišlo včas"],
    "iso8859-2": ["Győr", "Łódź"],
    "cp1251": ["Очень хороший товар, спасибо"],
    "cp1252": [
        *WORDS[:-1],
        "Le café était très bon",
        "Die Größe passt nicht",
        "It\u2019s “fine” for £5",
    ],
    "cp1253": ["Πολύ καλό προϊόν, ευχαριστώ"],
    "cp1254": ["Ürün çok güzel, kargo hızlıydı", "Teşekkürler, beğendim"],  # noqa: RUF001
    "cp1257": ["Ačiū, prekė atkeliavo greitai ir kokybė puiki"],
    "cp932": ["とても良い商品です"],
    "gbk": ["质量很好物流也快"],
}


@given(
    st.sampled_from([(page, text) for page, texts in SENTENCES.items() for text in texts]),
    st.sampled_from([0, 3, 300, 9000]),
    st.integers(1, 5),
)
def test_a_file_from_excel_is_read_as_written_or_refused_with_its_cause(
    tmp_path_factory, written, english_rows, rows
):
    (page, sentence), path = written, tmp_path_factory.mktemp("excel") / "f.csv"
    text = "review\r\n" + "It came on time and works well\r\n" * english_rows
    text += f"{sentence}\r\n" * rows
    path.write_bytes(text.encode(page))
    try:
        assert read_text(path, 10**6, "it") == text
    except InputError as refusal:
        assert f"line {english_rows + 2}: " in str(refusal) and "encoding = " in str(refusal)
    assert read_text(path, 10**6, "it", encoding=page) == text


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_stated_code_page_leaves_the_unicode_files_of_a_job_alone(tmp_path, saved_as):
    (tmp_path / "f").write_text("Łódź\n", saved_as)
    assert read_text(tmp_path / "f", 100, "it", encoding="cp1250") == "Łódź\n"
