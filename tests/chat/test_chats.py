"""Chats with tools in shards, held against what transformers makes of them."""

import json
import pickle
import random
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from transformers import AutoTokenizer

from tests.profiles.adopted.tiny import TURNS, saved
from tests.support import PLAYING, STORY
from tokstage import Shards, Store, Tokenizer, audit, write_shards
from tokstage.errors import CorpusError, OptionError, ShardError
from tokstage.interop.transformers import TokstageTokenizer

SPECIALS = ["<|im_start|>", "<|im_end|>"]
TOOLS = [{"type": "function", "function": {"name": "find", "description": "Finds an <ox> in 東京"}}]
CALL = {"type": "function", "function": {"name": "find", "arguments": {"what": "ox é"}}}
SAYINGS = [
    "we play",
    "    x = 1",
    "\nYes",
    "they say and you say.\n",
    " the 🦉 café",
    "e\u0301 ",
    "",
]
COLONS = (
    "{% for m in messages %}{{ m.role }}:{% if m.role == 'assistant' %}{% generation %}"
    " {{ m.content or '' }}.{% endgeneration %}{% else %} {{ m.content }}{% endif %}"
    "{{ '\n\n' }}{% endfor %}"
)


def chat(seed, has_parts=True):
    draw = random.Random(seed)
    messages = []
    for _ in range(draw.randrange(1, 4)):
        said = draw.choice(SAYINGS)
        parts = [{"type": "text", "text": each} for each in (said, "and")]
        messages.append({"role": "user", "content": parts if has_parts and seed % 3 == 0 else said})
        if draw.random() < 0.4:
            messages.append({"role": "assistant", "content": None, "tool_calls": [CALL, CALL]})
            messages.append({"role": "tool", "content": "an ox"})
        messages.append({"role": "assistant", "content": draw.choice(SAYINGS)})
    return {"messages": messages, "tools": TOOLS if seed % 2 else None}


def as_lines(records, name="chats.jsonl"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def store_of(profile):
    if profile in ("literal", "exact"):
        texts = [PLAYING, STORY, "assistant\n    x\n\nYes: we."] * 3
        return Store.build(
            "a.db", texts=texts, profile=profile, specials=SPECIALS, byte_fallback=True
        )
    store = Store.adopt("a.db", saved(profile))
    store.extend(texts=["assistant\n\n    x: we play.\n\n" * 9], specials=SPECIALS, add=20)
    return store


def masked_documents(shards, split="train"):
    ids, mask = (np.concatenate(each(split)).tolist() for each in (shards.arrays, shards.masks))
    ends = [0, *(at + 1 for at, id in enumerate(ids) if id == shards._eos)]
    return [(ids[a : b - 1], mask[a : b - 1], mask[b - 1]) for a, b in pairwise(ends)]


@pytest.mark.filterwarnings("ignore:The template")
@pytest.mark.parametrize("template", ["chatml", "colons.jinja"])
@pytest.mark.parametrize("profile", ["literal", "exact", "qwen2", "llama-2", "mistral"])
def test_ids_and_masks_are_those_of_transformers(profile, template):
    Path("colons.jinja").write_text(COLONS)
    store, records = store_of(profile), [chat(seed, template == "chatml") for seed in range(30)]
    store.export("out", format="transformers", chat_template=template)
    shards = write_shards(
        Tokenizer.load(store), as_lines(records), out="s", chat_template=template, loss_mask=True
    )
    tokenizers = [AutoTokenizer.from_pretrained("out")]
    if profile in ("literal", "exact"):  # whose fast export can start a word's offset early
        tokenizers[profile == "literal" :] = [
            TokstageTokenizer("a.db", chat_template=tokenizers[0].chat_template)
        ]
    for theirs in tokenizers:
        found = (
            theirs.apply_chat_template(r["messages"], r["tools"], return_assistant_tokens_mask=True)
            for r in records
        )
        assert masked_documents(shards) == [
            (each["input_ids"], each["assistant_masks"], 0) for each in found
        ]


def said(tok, shards):
    return [
        tok.decode(np.compress(mask, ids), show_special=True)
        for ids, mask, _ in masked_documents(shards)
    ]


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_calls_and_tools_are_written(form):
    tok = Tokenizer.load(store_of("literal"))
    messages = [
        {"role": "user", "content": "a"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
    ]
    name = as_lines(records := [{"messages": messages, "tools": json.dumps(TOOLS)}])
    if form == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), name := "chats.parquet")
    shards = write_shards(tok, name, out="s", chat_template="chatml", loss_mask=True)
    assert said(tok, shards) == [
        '<tool_call>\n{"name": "find", "arguments": {"what": "ox é"}}\n</tool_call><|im_end|>'
    ]
    assert json.dumps(TOOLS[0], ensure_ascii=False) in tok.decode(next(shards.documents()))
    Path("t.jinja").write_text(COLONS)
    with pytest.warns(UserWarning, match="leaves out the field tool") as warned:
        write_shards(tok, name, out="t", chat_template="t.jinja")
    assert len(warned) == 2


def test_a_template_that_loops_over_parts_gets_them():
    Path("t.jinja").write_text(
        "{% for m in messages %}{% for p in m.content %}[{{ p.text }}]{% endfor %}{% endfor %}"
    )
    tok, record = Tokenizer.load(store_of("literal")), {"messages": chat(3)["messages"][:1]}
    (ids,) = write_shards(tok, as_lines([record]), out="s", chat_template="t.jinja").documents()
    assert tok.decode(ids).endswith("][and]")


LOOP = "{% for m in messages %}{% set mine = m.role == 'assistant' %}"
REWRITING = {
    "reasoning only in the last turn": (
        LOOP + "<|turn|>{{ m.role }}:{{ '<think></think>' if mine and loop.last }}{{ m.content }}"
        "</s>{% endfor %}{{ '<|turn|>assistant:' if add_generation_prompt }}",
        "<b>so</s><think></think>so</s>",
    ),
    "a prompt that opens the reasoning": (
        LOOP + "<|turn|>{{ m.role }}:{{ m.content }}</s>{% endfor %}"
        "{{ '<|turn|>assistant:<think>' if add_generation_prompt }}",
        "<b>so</s>so</s>",
    ),
    "another end for the last turn": (
        LOOP + "<|turn|>{{ m.role }}:{{ m.content }}{{ '<|return|>' if mine and loop.last else "
        "'</s>' }}{% endfor %}{{ '<|turn|>assistant' if add_generation_prompt }}",
        ":<b>so</s>:so<|return|>",
    ),
    "a header that moves to the last question": (
        LOOP + "{{ 'Tools. ' if m == messages[-1 - (messages[-1].role != 'user')] }}"
        "{{ m.content + '</s>' if mine else '[INST]' + m.content + '[/INST]' }}{% endfor %}",
        "<b>so</s>so</s>",
    ),
    "no end but the next turn's special": (
        LOOP + "<|turn|>{{ m.role }}:{{ m.content }}{% endfor %}"
        "{{ '<|turn|>assistant:' if add_generation_prompt }}",
        "<b>so<|turn|>so<s>",
    ),
}


@pytest.mark.parametrize("kind", REWRITING)
def test_a_template_that_rewrites_its_turns_gets_the_right_mask(kind):
    source, expected = REWRITING[kind]
    config = saved("gpt-2") / "tokenizer_config.json"
    config.write_text(json.dumps({"eos_token": "<s>", "chat_template": source}))
    store = Store.adopt("a.db", "original")
    store.extend(specials=["<|return|>"])
    tok, turns = (
        Tokenizer.load(store),
        zip(["user", "assistant"] * 2, ["so", "<b>so", "a", "so"], strict=True),
    )
    name = as_lines([{"messages": [{"role": role, "content": text} for role, text in turns]}])
    shards = write_shards(tok, name, out="s", chat_template="original", loss_mask=True)
    (ids,), (mask,) = shards.arrays(), shards.masks()
    assert tok.decode(ids[mask == 1], show_special=True) == expected


def test_a_template_with_no_generation_block_gets_the_right_mask_or_a_refusal():
    prompt = "{% if add_generation_prompt %}{{ '<|turn|>assistant\n' }}{% endif %}"
    config = saved("gpt-2") / "tokenizer_config.json"
    config.write_text(json.dumps({"eos_token": "<s>", "chat_template": TURNS + prompt}))
    tok = Tokenizer.load(Store.adopt("a.db", "original"))
    turns = zip(["user", "assistant"] * 2, ["a", "we play", "b", "so"], strict=True)
    name = as_lines([{"messages": [{"role": role, "content": text} for role, text in turns]}])
    shards = write_shards(tok, name, out="s", chat_template="original", loss_mask=True)
    assert said(tok, shards) == ["we play</s>so</s>"]
    counting = TURNS.replace("m.content", "m.content + ' ' * (messages[-1].content | length)")
    for source in (TURNS, counting + prompt):
        Path("t.jinja").write_text(source)
        with pytest.raises(OptionError, match="cannot tell what the assistant writes"):
            write_shards(tok, name, out="t", chat_template="t.jinja", loss_mask=True)


@pytest.mark.parametrize("profile", ["literal", "exact", "llama-2"])
@pytest.mark.parametrize("format", ["npy", "megatron"])
def test_masks_survive_mixing_shuffling_splitting_and_encoding_again(profile, format, monkeypatch):
    monkeypatch.setattr("tokstage.shards.inputs._DECODED_AT_ONCE", 23)
    store = store_of(profile)
    tok = Tokenizer.load(store)
    Path("a.txt").write_text(STORY)
    corpus = ["a.txt", as_lines([*map(chat, range(20)), {"text": PLAYING}])]
    options = {"chat_template": "chatml", "loss_mask": True, "format": format}
    plain = masked_documents(write_shards(tok, corpus, out="plain", **options))
    assert [(tok.decode(ids), set(mask), end) for ids, mask, end in plain[::21]] == [
        (STORY, {1}, 1),
        (PLAYING, {1}, 1),
    ]
    mixed = write_shards(tok, corpus, out="mixed", shuffle=1, val=0.3, **options)
    assert sorted(masked_documents(mixed) + masked_documents(mixed, "val")) == sorted(plain)

    store.extend(texts=["assistant\nwe play the ox, an ox\n" * 9], add=12)
    new = Tokenizer.load(store)
    again = write_shards(new, "plain", out="again", shard_tokens=50)
    direct = masked_documents(write_shards(new, corpus, out="direct", **options))
    for (ids, mask, end), (own_ids, own_mask, own_end) in zip(
        masked_documents(again), direct, strict=True
    ):
        assert (ids, end) == (own_ids, own_end)
        # An old token that reached from the prompt into the answer counted whole.
        assert (
            sum(own_mask) <= sum(np.logical_and(mask, own_mask)) <= sum(mask) <= sum(own_mask) + 3
        )


def test_windows_cut_the_ids_across_files_and_hide_what_does_not_count():
    tok = Tokenizer.load(store_of("literal"))
    options = {"chat_template": "chatml", "loss_mask": True, "shard_tokens": 7}
    shards = write_shards(tok, as_lines(map(chat, range(4))), out="s", **options)
    ids, mask = np.concatenate(shards.arrays()).astype(int), np.concatenate(shards.masks())
    windows = shards.windows(16)
    assert (len(windows), windows[-1]["input_ids"].dtype) == (len(ids) // 16, np.int64)
    copy = pickle.loads(pickle.dumps(windows))
    for key, expected in {"input_ids": ids, "labels": np.where(mask, ids, -100)}.items():
        assert (
            np.concatenate([each[key] for each in copy]).tolist()
            == expected[: len(copy) * 16].tolist()
        )
    with pytest.raises(OptionError, match="length must be from 1"):
        shards.windows(10**6)
    plain = write_shards(tok, texts=[STORY], out="t")
    assert plain.windows(5)[1]["labels"].tolist() == tok.encode(STORY, eos=True)[5:10]
    with pytest.raises(ShardError, match="--loss-mask"):
        plain.masks()
    Path("s/train-000001.mask").write_bytes(b"1")
    with pytest.raises(ShardError, match="wrong size"):
        Shards.open("s", tok)


def test_messages_that_were_saved_as_text_are_not_taken_for_a_plain_document():
    tok = Tokenizer.load(store_of("literal"))
    with pytest.raises(CorpusError, match="holds text where the template needs messages"):
        write_shards(
            tok,
            as_lines([{"text": json.dumps(chat(1)["messages"])}]),
            out="s",
            chat_template="chatml",
        )


def test_a_build_an_extension_and_an_audit_see_chats_as_a_model_will(cli):
    name, flags = as_lines(map(chat, range(30))), ["--chat-template=chatml"]
    cli(
        "db",
        "build",
        name,
        "--profile=literal",
        "--vocab-size=400",
        *flags,
        *(f"--special={s}" for s in SPECIALS),
    )
    tok = Tokenizer.load("tokstage.db")
    assert len(tok.encode("assistant\n")) <= 2
    assert not any("im_" in tok.token(id).text for id in range(7, tok.vocab_size))
    system = [{"messages": [{"role": "narrator", "content": str(n)}]} for n in range(9)]
    cli("db", "extend", as_lines(system, "more.jsonl"), "--add=2", *flags)
    assert len(Tokenizer.load("tokstage.db").encode("narrator\n")) <= 2
    unused = audit(tok, name, chat_template="chatml").findings[0].tokens
    assert {token.id for token in unused}.isdisjoint(tok.encode("assistant\n"))


def masked_with(store, said, **options):
    chats = [[{"role": "user", "content": said}, {"role": "assistant", "content": "play"}]] * 3
    Path("t.jinja").write_text(COLONS)
    corpus, tok = as_lines({"messages": each} for each in chats), Tokenizer.load(store)
    return tok, write_shards(
        tok, corpus, out="s", chat_template="t.jinja", loss_mask=True, **options
    )


@pytest.mark.filterwarnings("ignore::tokstage.errors.UnknownCharacterWarning")
def test_finding_a_mask_counts_no_lost_character_again():
    store = Store.build("a.db", texts=[PLAYING, "user assistant:\n"], byte_fallback=False)
    _, shards = masked_with(store, "🦉", allow_unknown=True)
    assert shards.manifest["unknown_characters"] == 3


def test_under_mse_glm_no_id_of_the_prompt_counts():
    store = Store.build("a.db", texts=[PLAYING, STORY, "a:"], profile="mse-glm")
    tok, shards = masked_with(store, "they say")
    ids, mask, _ = masked_documents(shards)[0]
    assert [id for id, counts in zip(ids, mask, strict=True) if counts] == tok.encode("play.")
