"""Data sets as they are published, written by the programs that people write them with."""

import json
import unicodedata
from pathlib import Path

import dask.dataframe
import datasets
import numpy as np
import pandas
import pyarrow
import pyarrow.feather
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.corpus.test_reading import read, saved
from tokstage import Store, Tokenizer
from tokstage.corpus.charsets import tidied
from tokstage.errors import CorpusError
from tokstage.options import Reading

PAIRS = [("Why?", "So.\nThere."), ("東京?", ""), ("And <|im_end|>?", "Text.")]
DOCUMENTS = ["Why?\nSo.\nThere.", "東京?", "And <|im_end|>?\nText."]


def chat(*contents, keys=("role", "content"), roles=("user", "assistant")):
    return [dict(zip(keys, pair, strict=True)) for pair in zip(roles, contents, strict=True)]


def parts(text):
    return [{"type": "text", "text": line} for line in text.split("\n")]


SHAPES = {
    "fields": (["q", "a"], lambda q, a: {"a": a or None, "id": 1, "q": q}),
    "struct": (["x.q", "x.a"], lambda q, a: {"x": {"q": q, "a": a}}),
    "strings": (["x"], lambda q, a: {"x": [q, a or None]}),
    "structs": (["x.text"], lambda q, a: {"x": [{"text": q}, {"text": None}, {"text": a}]}),
    "messages": (["x"], lambda q, a: {"x": chat(q, a)}),
    "sharegpt": (
        ["x"],
        lambda q, a: {"x": chat(q, a, keys=("from", "value"), roles=("human", "gpt"))},
    ),
    "parts": (["x"], lambda q, a: {"x": chat(parts(q), parts(a))}),
    "mixed": (["x"], lambda q, a: {"x": chat(q, parts(a))}),
}


def as_lines(records, name="data/a.jsonl"):
    return saved("\n".join(map(json.dumps, records)).encode(), name)


def as_data_set(records):
    return datasets.Dataset.from_list(records, on_mixed_types="use_json")


def saved_to_disk(records):
    datasets.DatasetDict(train=as_data_set(records)).save_to_disk("data", num_shards={"train": 2})
    datasets.load_from_disk("data").map(lambda record: {"more": 1})  # leaves a cache beside it


def by_dask(records):
    table = as_data_set(records).data.table
    frame = table.to_pandas(types_mapper=pandas.ArrowDtype)
    with dask.config.set({"dataframe.convert-string": False}):
        dask.dataframe.from_pandas(frame, 2).to_parquet(
            "data",
            schema=table.schema.remove_metadata(),
            write_metadata_file=True,
            write_index=False,
        )
    saved(b"", "data/_SUCCESS")
    assert Path("data/_metadata").exists()


WRITERS = {
    "jsonl": as_lines,
    "save_to_disk": saved_to_disk,
    "parquet": lambda records: as_data_set(records).to_parquet("data/a.parquet"),
    "feather": lambda records: pyarrow.feather.write_feather(
        as_data_set(records).data.table, "data/a"
    ),
    "dask": by_dask,
}


@pytest.mark.parametrize(
    ("shape", "writer"),
    [
        (shape, writer)
        for shape in SHAPES
        for writer in WRITERS
        if (shape, writer) != ("mixed", "dask")
    ],
)
def test_every_shape_in_every_container_gives_the_same_documents(shape, writer):
    fields, record = SHAPES[shape]
    Path("data").mkdir()
    WRITERS[writer]([record(*pair) for pair in PAIRS])
    assert read("data", field=fields) == DOCUMENTS


def test_the_flags_repeat_and_give_the_ids_of_plain_records(cli):
    as_lines([{"text": text.replace("?\n", "?\t")} for text in DOCUMENTS], "plain.jsonl")
    pandas.DataFrame(PAIRS, columns=["Q", "A"]).to_csv("a.csv")
    flags = "a.csv", "--field=q", "--field=a", r"--join=\t"
    cli("db", "build", *flags)
    assert "up to date" in cli("db", "build", *flags).stderr
    assert cli("encode", *flags).stdout == cli("encode", "plain.jsonl").stdout


@pytest.mark.parametrize(
    ("record", "fault"),
    [
        ({"x": "a"}, "there is no field 'y'"),
        ({"x": None, "y": None}, "the field 'x' is null"),
        ({"x": ["a", 1], "y": ""}, "item 2 of 'x' is of type int"),
        ({"x": [{"speaker": "a", "says": "b"}], "y": ""}, "item 1 of 'x' is no message"),
        ({"x": [{"role": "a", "text": "b"}], "y": ""}, "item 1 of 'x' is no message"),
        ({"x": chat("a", [{"type": "image", "text": "b"}]), "y": ""}, "the content of item 2"),
    ],
)
def test_a_record_of_another_shape_is_bad(record, fault):
    as_lines([{"x": "ox", "y": []}, record])
    with pytest.raises(CorpusError, match=f"a.jsonl, line 2: {fault}"):
        read("data", field=["x", "y"])
    assert read("data", field=["x", "y"], errors="skip") == ["ox"]


def test_a_cut_off_arrow_stream_is_never_a_shorter_corpus():
    datasets.Dataset.from_dict({"text": DOCUMENTS}).save_to_disk("data")
    (path,) = Path("data").glob("*.arrow")
    data = path.read_bytes()
    for size in range(0, len(data), 4):
        path.write_bytes(data[:size])
        with pytest.raises(CorpusError, match="cut-off or damaged Arrow"):
            read("data", errors="skip")


def test_a_folder_that_was_saved_over_gives_what_datasets_loads(cli, store):
    whole = datasets.Dataset.from_dict({"text": DOCUMENTS})
    whole.save_to_disk("data", num_shards=2)
    whole.select([1]).save_to_disk("data")
    assert read("data") == list(datasets.load_from_disk("data")["text"]) == ["東京?"]
    assert "00001-of-00002.arrow (left by an earlier save)" in cli("encode", "data").stderr
    Path("data/state.json").write_text("{")
    assert "state.json" in cli("encode", "data", code=1).stderr


@pytest.mark.parametrize(
    ("flag", "warning"),
    [
        ("--field=text", "data/README.md is plain text, so --field does not apply to it"),
        ("--join=+", "data/README.md is plain text, so --join does not apply to it"),
        ("--separator=+", "data/a.jsonl holds records, so --separator does not apply to it"),
    ],
)
def test_a_flag_that_passes_a_file_by_says_so(cli, store, flag, warning):
    as_lines([{"text": "the"}])
    saved(b"the cat", "data/README.md")
    for command in (["encode"], ["shard", "--out=out"], ["db", "extend"]):
        assert cli(*command, "data", flag).stderr.count(f"Warning: {warning}") == 1
    assert not cli("encode", "data").stderr


@pytest.mark.parametrize("table", [pandas.DataFrame, pyarrow.table])
def test_a_whole_table_is_not_taken_for_texts(table):
    with pytest.raises(CorpusError, match=r"one column, as in table\['text'\]"):
        Store.build("a.db", texts=table({"title": ["a"], "text": ["ox"]}))


def test_texts_may_come_in_batches_and_a_none_is_placed():
    batches = [["a ox", "yak"], "elk", np.array(["gnu"]), pyarrow.array(["eland"])]
    flat = Store.build("flat.db", texts=["a ox", "yak", "elk", "gnu", "eland"])
    assert Store.build("a.db", texts=batches).info() == flat.info()
    with pytest.raises(CorpusError, match=r"texts\[4\]\[1\] is None"):
        flat.extend(texts=[*batches, ("a", None)])
    assert flat.extend(texts=["a", None], errors="skip").dropped.reasons == (
        "texts[1] is NoneType",
    )


@pytest.mark.parametrize("profile", ["literal", "exact"])
@pytest.mark.parametrize("name", ["a.txt", "a.jsonl"])
def test_an_allowed_special_is_not_learned_as_text(cli, profile, name):
    text = "the ox<|endoftext|>the yak<|endoftext|>" * 9
    saved((text if name == "a.txt" else json.dumps({"text": text})).encode(), name)
    command = "db", "build", name, "--profile", profile, "--allowed-special=<|endoftext|>"
    assert "--special" in cli(*command, code=2).stderr
    cli(*command, "--special=<|endoftext|>")
    apart = text.split("<|endoftext|>")
    expected = Store.build("b.db", texts=apart, profile=profile, specials=["<|endoftext|>"])
    store = Store.open("tokstage.db")
    assert store.info().fingerprint == expected.info().fingerprint
    store.extend(texts=["<|endoftext|>" * 9 + "a"], allowed_special="all")
    assert "endoftext" not in [unit.text for unit in store.top(99)]


@given(st.lists(st.text("e \u0301\u0323東か\u3099\u1100\u1161\u11a8가я\u0306\u212b", max_size=4)))
def test_nfc_does_not_depend_on_where_blocks_end(blocks):
    found = b"".join(tidied(map(str.encode, blocks), Reading(normalize="nfc")))
    assert found.decode() == unicodedata.normalize("NFC", "".join(blocks))


def test_nfc_holds_for_files_and_records():
    as_lines([{"text": "e\u0301"}])
    saved("e\u0301".encode(), "data/b.txt")
    assert (read("data", normalize="nfc"), read("data")) == (["é"] * 2, ["e\u0301"] * 2)


class TestChatTemplates:
    @pytest.fixture
    def tok(self):
        specials = ["<|im_start|>", "<|im_end|>"]
        return Tokenizer.load(
            Store.build("tokstage.db", texts=DOCUMENTS, profile="literal", specials=specials)
        )

    @pytest.mark.parametrize("shape", ["messages", "sharegpt", "parts"])
    def test_its_specials_become_ids_and_a_messages_stay_text(self, cli, tok, shape):
        def turn(role, text):
            return [5, *tok.encode(f"{role}\n{text}"), 6, *tok.encode("\n")]

        expected = [turn("user", q) + turn("assistant", a) for q, a in PAIRS]
        flags = (
            as_lines([SHAPES[shape][1](*pair) for pair in PAIRS]),
            "--field=x",
            "--chat-template=chatml",
        )
        assert list(map(json.loads, cli("encode", *flags, "--json").stdout.split())) == expected
        manifest = json.loads(cli("shard", *flags, "--out=out", "--json").stdout)
        assert np.load("out/train-000000.npy").tolist() == [
            id for ids in expected for id in [*ids, 3]
        ]
        size = sum(tok.byte_lengths()[ids].sum() for ids in expected)
        assert manifest["splits"]["train"]["bytes"] == size

    @pytest.mark.parametrize(
        ("source", "message", "code"),
        [
            ("{{ messages.__class__.__mro__ }}", "unsafe", 2),
            ("{{ messages.pop() if messages[0].content == 'Why?' }}", "leaves Jinja's sandbox", 2),
            ("{% for m in messages %}", "not a Jinja template", 2),
            ("{{ messages }}<|eot|>", "--special '<|eot|>'", 2),
            (
                "{{ raise_exception('No.') if messages[1].content == '' }}",
                "line 2: the template fails on it (No.)",
                1,
            ),
        ],
    )
    def test_one_that_fails_is_a_clear_error(self, cli, tok, source, message, code):
        as_lines([{"text": chat(*pair)} for pair in PAIRS])
        saved((source + "{{ messages | map(attribute='content') | join }}").encode(), "a.jinja")
        assert (
            message
            in cli("shard", "data", "--out=out", "--chat-template=a.jinja", code=code).stderr
        )
        assert not Path("out").exists()

    @pytest.mark.parametrize(
        "start",
        [
            "{{ 'Tools' if tools is not none }}{{ 'Documents' if documents is not none }}",
            "{{ strftime_now('%Y') | length }}",
            "{{ raise_exception('No system.') if messages[0].role != 'system' }}",
        ],
    )
    def test_it_writes_what_transformers_writes(self, cli, tok, start):
        from transformers.utils.chat_template_utils import render_jinja_template

        source = start + "{% for m in messages %}{{ m.content }}{% endfor %}"
        messages = chat("Be brief.", "Why?", "So.", roles=("system", "user", "assistant"))
        saved(source.encode(), "a.jinja")
        shown = cli("encode", as_lines([{"text": messages}]), "--chat-template=a.jinja", "--json")
        (expected,), _ = render_jinja_template([messages], chat_template=source)
        assert tok.decode(json.loads(shown.stdout)) == expected

    def test_it_is_never_ignored(self, cli, tok):
        flag = "--chat-template=chatml"
        assert "plain text" in cli("encode", "--text=a", flag, code=1).stderr
        assert "needs messages" in cli("encode", as_lines([{"text": "a"}]), flag, code=1).stderr

    def test_an_edited_template_is_another_setting(self, cli, tok):
        command = (
            "shard",
            as_lines([{"text": chat("a", "b")}]),
            "--out=out",
            "--chat-template=a.jinja",
        )
        saved(b"{{ messages[0].content }} {{ messages[1].content }}", "a.jinja")
        cli(*command)
        saved(b"{{ messages[1].content }} {{ messages[0].content }}", "a.jinja")
        assert "other settings" in cli(*command, code=1).stderr
