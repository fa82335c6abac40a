"""Shards hold all of their text and the right mask, or are not written."""

import json
from pathlib import Path

import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
from transformers import AutoTokenizer

from tests.chat.test_chats import SPECIALS, as_lines
from tests.profiles.adopted.tiny import saved
from tests.support import PLAYING, STORY, files_here
from tokstage import Shards, Store, Tokenizer, write_shards
from tokstage.errors import CorpusError, ShardError

FOREIGN = "Great job 🎉! Привет"
TURNS = "{% for m in messages %}{{ m.role }}: BODY{{ '\n' }}{% endfor %}"
CALLS = "{% for c in m.tool_calls or [] %}ARGUMENTS{% endfor %}"
PARTS = [{"type": "text", "text": "we play"}, {"type": "text", "text": "they say"}]


@pytest.fixture
def tok():
    store = Store.build("tokstage.db", texts=[PLAYING, STORY], profile="literal", specials=SPECIALS)
    return Tokenizer.load(store)


def template(body):
    Path("t.jinja").write_text(TURNS.replace("BODY", body))
    return "t.jinja"


def written(tok, corpus, name, out="shards", **options):
    corpus = corpus if isinstance(corpus, str) else as_lines(corpus)
    shards = write_shards(tok, corpus, out=out, chat_template=name, **options)
    return [tok.decode(ids, show_special=True) for ids in shards.documents()]


def chat(question, answer="yes", **more):
    turns = [
        {"role": "user", "content": question},
        {"role": "assistant", "content": answer, **more},
    ]
    return {"messages": turns}


def call(arguments):
    return [{"type": "function", "function": {"name": "f", "arguments": arguments}}]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_store_with_no_bytes_stops_and_the_named_command_mends_it(cli, store, threads):
    Path("corpus").mkdir()
    for number, text in enumerate([STORY * 9, STORY, FOREIGN]):
        Path(f"corpus/{number}.txt").write_text(text)
    before, command = files_here(), ["shard", "corpus", "--out=shards", f"--threads={threads}"]
    message = cli(*command, code=1).stderr
    assert "'G' (U+0047)" in message
    assert "`tokstage db extend --byte-fallback`, or pass --allow-unknown" in message
    assert (files_here(), Path("shards").exists()) == (before, False)
    cli("db", "extend", "--byte-fallback")
    cli(*command)
    tok = Tokenizer.load(store)
    assert tok.decode(list(Shards.open("shards", tok).documents())[-1]) == FOREIGN


@pytest.mark.filterwarnings("default::tokstage.errors.UnknownCharacterWarning")
def test_the_loss_can_be_accepted_and_is_then_counted(cli, store):
    result = cli("shard", "-", "--out=shards", "--allow-unknown", "--json", input="the 🎉")
    assert json.loads(result.stdout)["unknown_characters"] == 1


def test_a_portion_that_was_allowed_to_lose_text_is_not_resumed_without_that(store, monkeypatch):
    Path("a.txt").write_text(FOREIGN)
    monkeypatch.setattr("tokstage.shards.pipeline.assemble", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_shards(Tokenizer.load(store), "a.txt", out="shards", allow_unknown=True)
    with pytest.raises(ShardError, match="--allow-unknown"):
        write_shards(Tokenizer.load(store), "a.txt", out="shards")


@pytest.mark.parametrize(
    "body",
    [
        "{{ m.content if m.content is string else '' }}",
        "{{ m.content }}",
        "{{ m.content | tojson if m.content is not string else m.content }}",
        "{{ m.content if m.content is string else m.content[0].text }}",
        "{{ '' + m.content }}",
        "{{ m.content | map(attribute='text') | join('\n') }}",
    ],
    ids=["nothing", "Python's list", "JSON", "the first part", "an error", "only parts"],
)
def test_the_text_of_parts_is_written_whatever_a_template_makes_of_a_list(tok, body):
    found = written(tok, [chat(PARTS), chat("we play")], template(body))
    assert found == ["user: we play\nthey say\nassistant: yes\n", "user: we play\nassistant: yes\n"]


def test_null_content_is_not_written_as_the_word_none(tok):
    found = written(tok, [chat("a", None, tool_calls=call({}))], template("{{ m.content }}"))
    assert found == ["user: a\nassistant: \n"]


@pytest.mark.parametrize(
    "body",
    [
        "{{ m.content if m.role != 'system' else '' }}",
        "{{ m.content if 'briefly' not in m.content else '' }}",
    ],
    ids=["by its role", "by its text"],
)
def test_a_message_that_a_template_leaves_out_stops_the_run(tok, body):
    system = {"role": "system", "content": "answer briefly"}
    records = [chat("answer briefly" if "role" in body else "a")]
    records.append({"messages": [system, *records[0]["messages"]]})
    with pytest.raises(CorpusError, match=r"line 2: .* leaves out what the role 'system' says"):
        written(tok, records, template(body))
    assert not Path("shards").exists()
    assert len(written(tok, records, "t.jinja", errors="skip")) == 1


def test_a_template_may_leave_out_reasoning_and_change_the_case(tok):
    name = template("{{ m.content.split('</think>')[-1] | upper }}")
    assert written(tok, [chat("why", "<think>hm</think>so")], name) == [
        "user: WHY\nassistant: SO\n"
    ]


@pytest.mark.parametrize(
    ("key", "asker", "answerer"),
    [("role", "User", "Assistant"), ("role", "user", "model"), ("from", "human", "chatgpt")],
)
def test_the_usual_spellings_of_roles_get_the_mask_and_the_summary_counts_it(
    cli, tok, key, asker, answerer
):
    turns = [{key: asker, "content": "we play"}, {key: answerer, "content": "they say"}]
    flags = ["--out=shards", "--chat-template=chatml", "--loss-mask"]
    summary = cli("shard", as_lines([{"messages": turns}]), *flags).stdout
    shards = Shards.open("shards", tok)
    (ids,), (mask,) = shards.arrays(), shards.masks()
    assert tok.decode(ids[mask == 1], show_special=True) == "they say<|im_end|>"
    assert tok.decode(ids).startswith("user\nwe play\nassistant\n")
    assert f"{mask.sum()} IDs in the loss mask" in summary


def test_any_other_role_is_a_bad_record_only_where_a_mask_depends_on_it(tok):
    records = [chat("a"), {"messages": [{"role": "Ox", "content": "moo"}]}]
    with pytest.raises(CorpusError, match=r"line 2: .* the role 'Ox' is the assistant"):
        written(tok, records, "chatml", loss_mask=True)
    assert written(tok, records, "chatml")[1] == "<|im_start|>Ox\nmoo<|im_end|>\n"


def test_a_mask_of_zeros_is_not_written(tok):
    with pytest.raises(CorpusError, match="No ID would count"):
        written(tok, [{"messages": chat("a")["messages"][:1]}], "chatml", loss_mask=True)
    assert not Path("shards").exists()


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_a_table_gives_the_calls_and_tools_that_json_lines_give(tok, name):
    def record(key, value, kind):
        schema = {"type": "object", "properties": {key: {"type": kind}}}
        tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
        return chat("a", None, tool_calls=call({key: value})) | {"tools": tools}

    records = [record("city", "Oslo", "string"), record("n", 3, "integer")]
    write = pyarrow.parquet.write_table if "parquet" in name else pyarrow.feather.write_feather
    write(pyarrow.Table.from_pylist(records), name)
    expected = written(tok, records, "chatml", out="lines")
    assert '"arguments": {"city": "Oslo"}' in expected[0]
    assert written(tok, name, "chatml") == expected


@pytest.mark.parametrize(
    "writing",
    ["c.function.arguments | tojson", "'' + c.function.arguments", "c.function.arguments"],
)
@pytest.mark.parametrize("calls", [call, lambda text: json.dumps(call(text))], ids=["list", "text"])
def test_arguments_given_as_json_text_are_written_once_as_json(tok, writing, calls):
    name = template("{{ m.content or '' }}" + CALLS.replace("ARGUMENTS", "{{ " + writing + " }}"))
    found = written(tok, [chat("a", "", tool_calls=calls('{"city": "Oslo"}'))], name)
    assert found == ['user: a\nassistant: {"city": "Oslo"}\n']


@pytest.mark.parametrize("layout", ["in the config", "in files"])
def test_the_original_template_is_the_one_that_transformers_picks(layout):
    folder, usual = saved("llama-bpe"), TURNS.replace("BODY", "{{ m.content }}</s>")
    for_tools = "{% for t in tools %}{{ t.function.name }};{% endfor %}tools\n" + usual
    config = json.loads((folder / "tokenizer_config.json").read_text())
    named = {"default": usual, "tool_use": for_tools}
    config["chat_template"] = [{"name": name, "template": each} for name, each in named.items()]
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    theirs = AutoTokenizer.from_pretrained(folder)
    if layout == "in files":
        theirs.save_pretrained(folder := Path("saved"))
        assert (folder / "additional_chat_templates" / "tool_use.jinja").exists()
    store = Store.adopt("a.db", folder)
    tools = [None, [{"type": "function", "function": {"name": "find"}}], []]
    records = [chat("a") | {"tools": each} for each in tools]
    shards = write_shards(
        Tokenizer.load(store), as_lines(records), out="shards", chat_template="original"
    )
    expected = [
        theirs.apply_chat_template(each["messages"], each["tools"], tokenize=False)
        for each in records
    ]
    assert [text[:5] for text in expected] == ["user:", "find;", "tools"]
    end = theirs.eos_token
    assert theirs.decode(shards.arrays()[0].tolist()) == end.join(expected) + end
    store.export("exported", format="transformers", chat_template="original")
    assert AutoTokenizer.from_pretrained("exported").chat_template == named


@pytest.mark.parametrize(
    ("said", "calls", "expected"),
    [("\n\n", call({}), "a call"), ("<think>hm</think>", call({}), "a call"), ("so", [], "so")],
)
def test_a_template_that_writes_a_call_in_place_of_no_words_loses_none(tok, said, calls, expected):
    name = template("{{ 'a call' if 'tool_calls' in m else m.content }}")
    found = written(tok, [chat("a", said, tool_calls=calls)], name)
    assert found == [f"user: a\nassistant: {expected}\n"]
