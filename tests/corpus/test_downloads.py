"""Data sets as they come from the Hub, from git and from `cat`."""

import io
import json
import warnings
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from tokstage import Store
from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Reader
from tokstage.errors import CorpusError, OptionError
from tokstage.options import Reading

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a1' * 32}\nsize 12345\n"
WRITERS = {
    "stream": pyarrow.ipc.new_stream,
    "file": pyarrow.ipc.new_file,
    "parquet": pyarrow.parquet.ParquetWriter,
}


def texts(path, **options):
    reading = Reading.from_keywords(options)
    documents = Reader(find_corpus(path, reading)).documents()
    return [b"".join(blocks).decode() for blocks in documents]


def packed(kind, *rows):
    table, file = pyarrow.table({"text": rows}), io.BytesIO()
    with WRITERS[kind](file, table.schema) as writer:
        writer.write_table(table)
    return file.getvalue()


def test_joined_arrow_streams_give_all_rows():
    Path("a.arrow").write_bytes(packed("stream", "ox") + packed("stream", "yak", "elk"))
    assert texts("a.arrow") == ["ox", "yak", "elk"]


@pytest.mark.parametrize(
    ("first", "second"),
    [("file", "file"), ("parquet", "parquet"), ("stream", "file"), ("file", "stream")],
)
def test_other_joined_tables_are_refused(first, second):
    Path("a").write_bytes(packed(first, "ox") + packed(second, "ax"))
    with pytest.raises(CorpusError, match=r"joined|damaged"):
        texts("a")


def test_a_hub_folder_warns_of_its_other_splits_and_skips_its_bookkeeping():
    Path("hub/data").mkdir(parents=True)
    for split in ("train", "test", "validation"):
        Path(f"hub/data/{split}-00000-of-00001.parquet").write_bytes(packed("parquet", split))
    for name, text in {"README.md": "card", "dataset_infos.json": "{}", "a.lock": ""}.items():
        Path("hub", name).write_text(text)
    with pytest.warns(UserWarning, match=r"split test.*split validation.*README.*'\*train\*'"):
        assert texts("hub") == ["card", "test", "train", "validation"]
    with warnings.catch_warnings(action="error"):
        assert texts("hub", include="*train*") == ["train"]


@pytest.mark.parametrize("name", ["a.txt", "a.parquet", "a.jsonl.zst"])
def test_a_git_lfs_pointer_is_named(name):
    Path("set").mkdir()
    Path("set", name).write_text(POINTER)
    with pytest.raises(CorpusError, match="Git LFS"):
        texts("set")


def test_each_item_of_a_list_can_be_a_document():
    Path("a.json").write_text(json.dumps({"data": [{"text": "a"}, {"text": "b"}]}))
    assert texts("a.json", field="data[].text") == ["a", "b"]
    assert texts("a.json", field="data.text") == ["a\nb"]
    with pytest.raises(CorpusError, match="no field 'rows'"):
        texts("a.json", field="rows[].text")
    with pytest.raises(OptionError, match="all must be of that list"):
        texts("a.json", field=["data[].text", "title"])


def test_messages_may_be_one_dictionary_of_lists():
    messages = {"role": ["user", "assistant"], "content": ["Why?", "So."]}
    Path("a.jsonl").write_text(json.dumps({"messages": messages}))
    assert texts("a.jsonl", field="messages") == ["Why?\nSo."]


def test_a_total_in_a_table_of_counts_is_pointed_out():
    Path("a.tsv").write_text("ox\t3\nyak\t4\nTotal\t7\n")
    with pytest.warns(UserWarning, match="line 3: 'Total' has the sum"):
        Store.build("a.db", counts="a.tsv")
