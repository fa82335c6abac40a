"""Files that are no text to learn from, or not what their names say."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pytest

from tests.profiles.adopted.tiny import NEW_TEXT, saved
from tokstage import Store
from tokstage.corpus.finding import find_corpus
from tokstage.errors import CorpusError
from tokstage.options import Reading


@pytest.mark.parametrize(("format", "name"), [("transformers", "out"), ("huggingface", "t.json")])
def test_an_adopted_export_within_the_corpus_is_skipped(format, name):
    store = Store.adopt("a.db", saved("llama-bpe"))
    store.extend(texts=[NEW_TEXT] * 2, add=9)
    Path("corpus").mkdir()
    store.export(Path("corpus", name), format=format)
    assert find_corpus("corpus", Reading()).sources == ()


def test_a_model_that_was_written_within_the_corpus_is_skipped():
    Path("corpus/grown").mkdir(parents=True)
    record = {"base_model": None, "changes": [{"tokstage": "0.4.0"}]}
    Path("corpus/grown/tokstage.json").write_text(json.dumps(record, indent=2))
    Path("corpus/grown/README.md").write_text("Its vocabulary was changed")
    Path("corpus/tokstage.json").write_text('{"text": "mine"}')
    assert [each.name for each in find_corpus("corpus", Reading()).sources] == [
        "corpus/tokstage.json"
    ]


@pytest.mark.parametrize("name", ["a.arrow", "a.feather", "a.parquet"])
def test_the_input_format_overrides_the_name_of_a_table(cli, store, name):
    Path(name).write_text("the cat")
    read = cli("encode", name, "--input-format=text").stdout
    assert read == cli("encode", "--text=the cat").stdout


@pytest.mark.parametrize("format", ["text", "parquet"])
def test_a_table_is_not_read_against_the_input_format(cli, store, format):
    pyarrow.feather.write_feather(pa.table({"text": ["the cat"]}), "a.arrow")
    said = cli("encode", "a.arrow", "--input-format", format, code=1).stderr
    assert f"a.arrow is Arrow, and --input-format says {format}" in said


def test_a_row_of_units_is_no_document(cli, store):
    Path("a.csv").write_text("weight,text\nkg,\n3,the cat\n")
    read = cli("encode", "a.csv")
    assert read.stdout == cli("encode", "--text=the cat").stdout
    assert "a.csv, line 2: its text is empty" in read.stderr


@pytest.mark.parametrize(
    "count", ["1900.0", "1900.00", "1900,0", "1,900", "1,900.00", "1 900", "1\u202f900", "1.9E+03"]
)
def test_a_count_is_read_as_spreadsheets_write_it(count):
    Path("a.tsv").write_text(f"ox\t{count}\n", encoding="utf-8")
    assert Store.build("a.db", counts="a.tsv").top(1)[0].frequency == 1900


def test_a_count_from_python_may_be_a_whole_float():
    assert Store.build("a.db", counts={"ox": 1900.0}).top(1)[0].frequency == 1900


@pytest.mark.parametrize(
    "count", [10**400, float("nan"), 0.5, None], ids=lambda count: str(count)[:4]
)
def test_a_count_from_python_that_is_no_count_is_refused(count):
    with pytest.raises(CorpusError, match="is not a count"):
        Store.build("a.db", counts={"ox": count})


@pytest.mark.parametrize("count", ["1.900", "2.000", "0.5", "19,5", "1e999999999"])
def test_a_count_that_is_a_fraction_or_may_be_one_is_refused(count):
    Path("a.tsv").write_text(f"ox\t{count}\n")
    with pytest.raises(CorpusError, match=r"line 1: .* is not a count\. Give a whole number"):
        Store.build("a.db", counts="a.tsv")
