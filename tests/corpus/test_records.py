import bz2
import csv
import gzip
import io
import json
import lzma
import sys
from itertools import chain, repeat
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.corpus.test_reading import read, saved
from tests.support import BARE, PLAYING, STORY
from tokstage import Store
from tokstage.corpus.csv_records import csv_records
from tokstage.corpus.json_records import json_records
from tokstage.corpus.records import TOO_LARGE, whole_lines
from tokstage.errors import CorpusError, LimitError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DOCUMENTS = [STORY, PLAYING, 'a, "b"\t;c\r\n東京\u2028🦉', PLAYING, "x" * 200_000]
PACKERS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": zstd.compress,
}


def table(documents, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("id", "text"), *enumerate(documents)])
    return file.getvalue()


def records(documents):
    return [{"id": number, "text": text} for number, text in enumerate(documents)]


FORMS = {
    "a.jsonl": "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records(DOCUMENTS)),
    "a.json": json.dumps(records(DOCUMENTS), indent=1),
    "a.csv": table(DOCUMENTS, ","),
    "a.tsv": table(DOCUMENTS, "\t"),
    "a.txt": "<|end|>".join(DOCUMENTS) + "<|end|>",
}


@pytest.fixture(scope="module")
def fingerprint(tmp_path_factory):
    return (
        Store.build(tmp_path_factory.mktemp("a") / "a.db", texts=DOCUMENTS, stages=3)
        .info()
        .fingerprint
    )


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_documents_and_fingerprint(fingerprint, name, suffix):
    data, pack = FORMS[name].encode(), PACKERS[suffix]
    saved(pack(data[:5]) + pack(data[5:]), f"corpus/{name}{suffix}".upper())
    assert read("CORPUS", separator="<|end|>") == DOCUMENTS
    store = Store.build("a.db", "CORPUS", separator="<|end|>", stages=3)
    assert (store.info().fingerprint, store.last_change.documents) == (fingerprint, 5)


@pytest.mark.parametrize(
    "type", [pyarrow.string(), pyarrow.large_string(), pyarrow.binary()], ids=str
)
def test_parquet_gives_the_same_fingerprint(fingerprint, type):
    Path("corpus").mkdir()
    columns = {"id": range(5), "text": pyarrow.array(DOCUMENTS).cast(type)}
    pyarrow.parquet.write_table(pyarrow.table(columns), "corpus/part-0", row_group_size=2)
    assert Store.build("a.db", "corpus", stages=3).info().fingerprint == fingerprint


def test_parquet_failures_are_named(monkeypatch):
    columns = {"text": ["ox", None], "meta": [{"title": "a"}, {"title": "b"}]}
    pyarrow.parquet.write_table(pyarrow.table(columns), "a.parquet")
    assert read("a.parquet", field="meta.title") == ["a", "b"]
    assert read("a.parquet", errors="skip") == ["ox"]
    with pytest.raises(CorpusError, match="row 2: the field 'text' is null"):
        read("a.parquet")
    with pytest.raises(CorpusError, match="the fields are 'text', 'meta'"):
        read("a.parquet", field="body")
    with pytest.raises(CorpusError, match="cut-off"):
        read(saved(Path("a.parquet").read_bytes()[:-9], "b.parquet"), errors="skip")
    times = pyarrow.table({"text": pyarrow.array([2**62], pyarrow.timestamp("ms"))})
    pyarrow.parquet.write_table(times, "c.parquet")
    with pytest.raises(CorpusError, match="not text"):
        read("c.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(CorpusError, match=r"\[parquet\]"):
        read("a.parquet")


@pytest.mark.parametrize("suffix", list(PACKERS)[1:])
def test_a_cut_off_or_damaged_archive_is_never_a_shorter_corpus(suffix):
    one = PACKERS[suffix](STORY.encode())
    assert read(saved(one + one + b"\0" * 8, f"corpus/a{suffix}")) == [STORY * 2]
    cuts = [(one + one)[:size] for size in range(2 * len(one)) if size != len(one)]
    for data in [*cuts, one + b"x" + one[1:]]:
        saved(data, f"corpus/a{suffix}")
        with pytest.raises(CorpusError, match="cut-off or damaged"):
            read("corpus", errors="skip")


@given(
    st.lists(st.text('a",\n\r\\é[] '), max_size=5), st.integers(1, 9), st.sampled_from([None, 1])
)
def test_records_do_not_depend_on_where_blocks_end(documents, size, indent):
    def texts(reader, text, *arguments):
        blocks = [text[:2], *(text[at : at + size] for at in range(2, len(text), size))]
        found = reader("a", map(str.encode, blocks), *arguments)
        return [value["text"] for each in found for value in each.values]

    assert texts(json_records, json.dumps(records(documents), indent=indent)) == documents
    lines = "\r\n".join(json.dumps(each, indent=indent) for each in records(documents))
    assert texts(json_records, lines) == documents
    assert texts(csv_records, table(documents, ";"), ["text"], "csv") == documents


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'sep=;\r\n\r\nid; Text \r\n1;a, b\r\n\r\nid; Text \r\n2;"c"\r\n'),
        ("a.csv", 'text\r"a, b"\rc'),
        ("a.csv", 'id, text\n1, "a, b"\n2, c\n,\n'),
        ("a.tsv", "text\na, b\nc\n"),
        ("a.json", '{"text": "a, b"}\n\n\ufeff{"TEXT": "c"}'),
        ("a.ndjson", '["a, b", "c"]'),
        ("a.jsonl", '["a, b",\n"c"\n]'),
    ],
)
def test_records_as_people_save_them(name, content):
    assert read(saved(content.encode("utf-16"), name)) == ["a, b", "c"]


@pytest.mark.parametrize(
    ("name", "data", "message", "kept"),
    [
        (
            "a.jsonl",
            b'{"id": 1, "body": "a"}\n{"text": "b"}',
            "line 1: .* fields are 'id', 'body'",
            ["b"],
        ),
        ("a.jsonl", b'{"text": "a"}\n\n{"text": "b', "line 3: not valid JSON", ["a"]),
        (
            "a.jsonl",
            b'{"text": 1}\n{"text": "b"}',
            "line 1: the field 'text' is of type int",
            ["b"],
        ),
        ("a.jsonl", b'{"text": "\\ud800"}\n{"text": "b"}', "line 1: .* lone surrogate", ["b"]),
        ("a.jsonl", b'{"text": "\xff"}\n{"text": "b"}', "offset 10", ["b"]),
        ("a.jsonl", b'{"text": "a"}\n' + b"[" * 10**5, "line 2: not valid JSON", ["a"]),
        ("a.jsonl", b'["user", "a"]\n{"text": "b"}', "line 1: the record is of type list", ["b"]),
        ("a.jsonl", b'[INFO] started\n{"text": "b"}', "line 1: not valid JSON", ["b"]),
        ("a.json", b'[\n"a",\nnull]', "line 3: the record is null", ["a"]),
        ("a.csv", b'id,text\n1,"a\nb"\n2,c,d\n', "line 4: it has 3 cells", ["a\nb"]),
        ("a.csv", b'id,text\n1,a\n2,"b\n', "line 3: its quotes", ["a"]),
        ("a.txt", b"a|b\xff|c", "offset 3", ["a", "c"]),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_record_gives_its_line_or_is_dropped_and_reported(cli, name, data, message, kept):
    with pytest.raises(CorpusError, match=f"{name}.* {message}"):
        read(saved(data, name), separator="|")
    assert read(name, errors="skip", separator="|") == kept
    stderr = cli("db", "build", name, "--errors=skip", "--separator=|", "--quiet").stderr
    assert stderr.startswith(f"Dropped 1 document:\n  {name}, ")


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.json", b'["a", "b"', "cut off"),
        ("a.json", b'["a",\n"b', "line 2: not valid JSON"),
        ("a.csv", b"id,body\n1,a", "the fields are 'id', 'body'"),
        ("a.csv", b'id,text\n1,"open\n2,b\n3,c\n', "line 2: a quote is still open .* line 4"),
        ("a.csv", b"text,text\na,b", "two columns"),
    ],
)
def test_what_cannot_be_skipped_is_always_an_error(name, data, message):
    with pytest.raises(CorpusError, match=message):
        read(saved(data, name), errors="skip")


def test_tsv_without_quoting_can_be_read_as_such():
    name = saved(b'id\ttext\n1\t"Hi" there\n2\t"open\n3\t5"\n', "a.tsv")
    with pytest.raises(CorpusError, match="tsv-unquoted"):
        read(name)
    assert read(name, input_format="tsv-unquoted") == ['"Hi" there', '"open', '5"']


def test_a_separator_also_splits_strings():
    assert Store.build("a.db", texts=["aa|bb", "cc"], separator="|").last_change.documents == 3


def test_a_plain_file_is_counted_once_whatever_the_field_and_a_dropped_one_not_at_all():
    store = Store.build("a.db", [saved(b"ox"), saved(b"caf\xe9", "b.txt")], errors="skip")
    change = store.extend(["a.txt", "b.txt"], encoding="cp1252", field="body")
    assert (change.already_counted, change.edited, change.files) == (("a.txt",), (), 1)


@given(st.lists(st.binary(max_size=6).map(lambda data: bytes(b"a\r\n"[n % 3] for n in data))))
def test_lines_end_as_python_ends_them_wherever_blocks_end(blocks):
    for ends in (True, False):
        found = [line for lines in whole_lines(blocks) for line in lines.splitlines(ends)]
        assert found == b"".join(blocks).splitlines(ends)


@pytest.mark.parametrize(
    ("name", "data", "line"),
    [
        ("a.jsonl.gz", b'{"text": "a"}\n{"text": "%b"}\n{"text": "b"}', 2),
        ("a.csv.gz", b"id,text\n1,a\n2,%b\n3,b", 3),
    ],
)
def test_a_record_past_the_limit_is_a_bad_record_like_any_other(monkeypatch, name, data, line):
    monkeypatch.setattr("tokstage.corpus.records.LARGEST_RECORD", 100)
    saved(gzip.compress(data % (b"x" * 3_000_000)), name)
    with pytest.raises(CorpusError, match=f"line {line}: the record is over the limit of 256 MiB"):
        read(name)
    assert read(name, errors="skip") == ["a", "b"]


def test_an_endless_record_is_refused(monkeypatch):
    monkeypatch.setattr("tokstage.corpus.records.LARGEST_RECORD", 100)
    with pytest.raises(LimitError, match=r"line 2: .* 256 MiB"):
        list(json_records("a", chain([b'[\n"'], repeat(b"a"))))
    assert (
        next(value for each in json_records("a", repeat(b'{"a')) for value in each.values)
        == TOO_LARGE
    )


def test_a_title_above_the_header_is_passed_over_and_other_rows_are_reported(cli):
    saved(b"Oxen of 1990,\n,\n\nid,text\n1,ox\n")
    assert "Dropped" not in cli("db", "build", "a.txt", "--input-format=csv").stderr
    assert read(saved(b"0,elk\n\nid,text\n1,ox\nid,text\n2,yak\n", "b.csv")) == ["ox", "yak"]
    assert cli("db", "extend", "b.csv", "--quiet").stderr == (
        "Dropped 2 documents:\n"
        "  b.csv, line 1: it stands above the header\n"
        "  b.csv, line 5: it repeats the header\n"
    )
    assert read(saved(b"Oxen\ntext\nox\n", "c.csv")) == ["ox"]


@pytest.mark.parametrize(
    "table",
    [
        b"id,type,body\n1,text,ox\n2,link,yak\n",
        b",type,body\n0,text,ox\n1,link,yak\n",
        b"type\nlink\nText\nyak\n",
    ],
)
def test_a_row_of_data_that_spells_the_field_does_not_pass_for_the_header(table):
    with pytest.raises(CorpusError, match=r"line 1: there is no field 'text'; .*'type'"):
        read(saved(table, "a.csv"))
    assert len(read("a.csv", errors="skip")) == 1


def test_reading_a_large_cell_leaves_the_callers_limit_alone():
    assert read(saved(FORMS["a.csv"].encode(), "a.csv")) == DOCUMENTS
    assert csv.field_size_limit() == 128 * 1024


def test_a_parquet_page_that_fails_its_checksum_is_an_error():
    columns = pyarrow.table({"text": ["the quagga"]})
    plainly = {"compression": "none", "write_statistics": False}
    pyarrow.parquet.write_table(columns, "a.parquet", write_page_checksum=True, **plainly)
    saved(Path("a.parquet").read_bytes().replace(b"quagga", b"quaggy"), "a.parquet")
    with pytest.raises(CorpusError, match=r"a\.parquet is a cut-off or damaged .*checksum"):
        read("a.parquet", errors="skip")


def test_records_on_standard_input_are_never_taken_for_text(cli, store):
    lines = b'{"id": 1, "text": "the"}\n{"text": "cat"}\n'
    assert "--input-format" in cli("encode", input=lines, code=1).stderr
    for flag in ("--input-format=jsonl", "--field=text"):
        ids = cli("encode", flag, input=gzip.compress(lines)).stdout
        assert cli("decode", "--json", input=ids).stdout == '"the"\n"cat"\n'


def test_a_separator_takes_escapes_and_matches_crlf(cli, store):
    assert (
        len(cli("encode", r"--separator=\n\n", input="a\n\na\r\n\r\na\na").stdout.splitlines()) == 3
    )


def test_include_and_exclude_choose_within_folders():
    for name in ("a.txt", "B.TXT", "c.log", "old/d.txt", "new/e.txt"):
        saved(name.encode(), f"corpus/{name}")
    assert read("corpus", include="*.txt", exclude=["old/", "a*"]) == ["B.TXT", "new/e.txt"]
    assert read("corpus", include=["new/*", "**/c.log"]) == ["c.log", "new/e.txt"]
    for pattern in ("./old", "corpus/old/", "old/**/*.txt"):
        assert read("./corpus/", include="?.txt", exclude=pattern) == [
            "B.TXT",
            "a.txt",
            "new/e.txt",
        ]


def test_another_field_of_a_counted_file_is_new_text():
    store = Store.build("a.db", saved(b'{"text": "ox", "title": "yak"}', "a.jsonl"), **BARE)
    same_text = store.extend("a.jsonl", field="text", input_format="jsonl")
    assert same_text.already_counted == ("a.jsonl",)
    assert store.extend("a.jsonl", field="title").added == {"char": 3, "word": 1}


def test_a_field_is_never_passed_over_in_silence(cli, store):
    spread = b'{\n "id": 1,\n "n": 2,\n "body": "the"\n}'
    assert read(saved(spread, "part-0"), field="Body") == ["the"]
    with pytest.raises(CorpusError, match="the fields are 'id', 'n', 'body'"):
        read("part-0", field="content")
    with pytest.raises(CorpusError, match="--input-format csv"):
        read(saved(b"id;body\r\n1;the", "part-1"), field="body")
    assert "--input-format csv" in cli("encode", "--field=body", input="the", code=1).stderr


@pytest.mark.parametrize(
    ("data", "before", "now", "is_new"),
    [
        (b'{"a": "ox", "b": "yak"}', {"field": "a"}, {"field": "b"}, True),
        (b'{"text": "ox"}', {}, {"input_format": "jsonl"}, True),
        (b"caf\xe9", {"errors": "replace"}, {"encoding": "cp1252"}, True),
        (b"cafe", {"errors": "replace"}, {"encoding": "cp1252"}, False),
        ("café".encode(), {}, {"encoding": "cp1252"}, False),
        (b"a\r\nb", {}, {"newlines": "lf", "separator": "a"}, False),
    ],
)
def test_a_counted_file_counts_again_only_if_it_gives_other_text(data, before, now, is_new):
    store = Store.build("a.db", saved(data), **before)
    assert store.extend("a.txt", **now).files == is_new
    assert store.extend("a.txt", **now).already_counted == ("a.txt",)
