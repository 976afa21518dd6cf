import base64
import hashlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from effortlab_harness.errors import InputError
from effortlab_harness.job import InputChanged
from tests.prompts import asked, image, jsonl, pdf

PNG = image()
DATA = base64.b64encode(PNG).decode()


@pytest.fixture
def put(tmp_path):
    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return write


def test_a_folder_or_glob_of_tables_is_one_table(job, put):
    put({"d/b/2.jsonl": jsonl({"prompt": "two"}), "d/a.csv": "prompt\none\n"})
    put({"d/README.md": "Notes", "d/.hidden": "", "d/_SUCCESS": ""})
    assert asked(job(None, "d")) == [("1", "one"), ("2", "two")]
    assert asked(job(None, "d/**/*.jsonl")) == [("1", "two")]
    put({"d/scan.png": PNG})
    with pytest.raises(InputError, match=r"both tables \(a\.csv\) and documents \(scan\.png\)"):
        job(None, "d")


def test_each_document_is_a_row_named_by_its_path(job, put):
    put({"d/a.txt": "Café\r\n".encode("cp1252"), "d/x/a.txt": "two", "d/z.pdf": pdf(pages=3)})
    *texts, (name, [attached, words]) = asked(
        job(None, "d", template="{{ path }}:{{ text }}", encoding="cp1252")
    )
    assert texts == [("a.txt", "a.txt:Café\n"), ("x/a.txt", "x/a.txt:two")]
    assert (name, attached.file.pages, words) == ("z.pdf", 3, "z.pdf:")
    with pytest.raises(InputError, match=r"a\.txt: it is text, which the template leaves out"):
        asked(job(None, "d", template="Summarise it.", encoding="cp1252"))


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image", "path": "a.png"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{DATA}"}},
        {"type": "input_image", "image_url": "a.png"},
        {"type": "file", "file": {"filename": "a", "file_data": f"data:image/png;base64,{DATA}"}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": DATA}},
        {"inlineData": {"mimeType": "image/png", "data": DATA}},
    ],
)
def test_a_file_within_messages_is_read_in_every_providers_spelling(job, put, part):
    put({"a.png": PNG})
    content = [{"type": "text", "text": "What?"}, part]
    [task] = job(jsonl({"messages": [{"role": "user", "content": content}]})).tasks()
    words, attached = task.prompt.messages[0]["content"]
    assert (words, attached.media_type, attached.read()) == ("What?", "image/png", PNG)
    assert DATA not in str(task.input)


def test_a_column_holds_paths_or_bytes_and_content_names_the_file(job, put, tmp_path):
    put({"scans/a.jpg": PNG})
    pq.write_table(pa.table({"prompt": ["?"], "scan": [PNG]}), tmp_path / "t.parquet")
    [embedded] = job(None, "t.parquet", attachments=["scan"]).tasks()
    built = job("prompt,Scan\n?,scans\\a.jpg\n", "t.csv", attachments=["scan"])
    [named] = built.tasks()
    assert embedded.prompt == named.prompt
    [attached] = named.prompt.attachments
    assert (attached.sha256, attached.file.pixels) == (hashlib.sha256(PNG).hexdigest(), (64, 32))
    assert built.files() is None
    put({"scans/a.jpg": image("blue")})
    with pytest.raises(InputChanged):
        attached.read()


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("absent.png", "no file 'absent.png'"),
        ("../private/a.png", "add its folder to attachment_folders"),
        ("{tmp}/private/a.png", "add its folder to attachment_folders"),
        ("link.png", "add its folder to attachment_folders"),
        ("http://127.0.0.1/a.png", "Download the file"),
        ("a.tiff", "not a PDF, PNG, JPEG, WebP or GIF"),
        ("cut.pdf", "damaged"),
        ("huge.png", "over 50 MB"),
    ],
)
def test_a_file_that_cannot_be_sent_is_refused_with_its_row(job, put, tmp_path, cell, cause):
    put({"private/a.png": PNG, "d/a.tiff": image(kind="TIFF"), "d/cut.pdf": pdf()[:99]})
    (tmp_path / "d/link.png").symlink_to(tmp_path / "private/a.png")
    with (tmp_path / "d/huge.png").open("wb") as file:
        file.truncate(50_000_001)
    table = f"prompt,scan\n?,{cell.format(tmp=tmp_path)}\n"
    with pytest.raises(InputError, match=f"t.csv, line 2: .*{cause}"):
        asked(job(table, "d/t.csv", attachments=["scan"]))


def test_a_folder_that_the_manifest_names_may_be_reached(job, put):
    put({"scans/a.png": PNG})
    table = "prompt,scan\n?,a.png\n?,scans/a.png\n?,../scans/a.png\n"
    built = job(table, "d/t.csv", attachments=["scan"], attachment_folders=["scans"])
    assert [task.prompt.attachments[0].read() for task in built.tasks()] == [PNG] * 3


def test_a_query_reads_files_beside_the_manifest_and_its_json_becomes_values(job, put):
    put({"t.csv": "id,n\nb,2\na,1\na,4\n"})
    sql = """SELECT id, sum(n) AS n, ('{"s": "x"}'::JSON).s AS s FROM 't.csv' GROUP BY id; -- two"""
    built = job(None, None, sql=sql, template="{{ s }}{{ n }}")
    assert asked(built) == [("a", "x5"), ("b", "x2")]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELECT nothing", "prompts.sql: Binder Error"),
        ("CREATE TABLE t (n INT)", "one SELECT"),
        ("SELECT string_agg(range) AS s FROM range(3)", "string_agg.text ORDER BY id"),
        ("SELECT 'a' AS id, NULL AS s", "row 1: all that the prompt is made from is NULL"),
    ],
)
def test_a_query_that_would_waste_money_is_refused(job, sql, cause):
    with pytest.raises(InputError, match=cause):
        asked(job(None, None, sql=sql, template="{{ id }} {{ s }}"))
