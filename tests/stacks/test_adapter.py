"""`model grow --adapter` and `model compare` on chats, from a file of chats to llama-server."""

import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from tests.profiles.adopted.tiny import NEW_TEXT, answer_of, reference, saved, write_chats
from tests.stacks.architectures import tensors_in
from tests.stacks.programs import (
    auto_tokenizer,
    javascript,
    llama_server,
    module,
    tiny_llama,
    tokenizers_1,
)
from tests.stacks.test_model_grow import MAKERS, loaded, prepared
from tokstage import Store, Tokenizer, models

TOOL = {"name": "find", "description": "Finds.", "parameters": {"type": "object"}}
TOOL["parameters"]["properties"] = {"kind": {"type": "string"}, "count": {"type": "integer"}}
TOOLS = [{"type": "function", "function": TOOL}]
SPECIALS = ["<|im_start|>", "<|im_end|>"]


def value_of(number):
    return {"kind": ("ox", "cat")[number % 2], "count": number % 10}


def question_of(number):
    return {"role": "user", "content": f"Number {number:03}"}


def write_records(path, numbers):
    """Those that offer a tool call it."""
    with Path(path).open("w") as file:
        for number in numbers:
            call = {"type": "function", "function": {"name": "find", "arguments": value_of(number)}}
            for fields, answer in [
                ({}, {"content": json.dumps(value_of(number), indent=2)}),
                ({"tools": TOOLS}, {"content": "", "tool_calls": [call]}),
            ]:
                messages = [question_of(number), {"role": "assistant", **answer}]
                print(json.dumps({"messages": messages, **fields}), file=file)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model that knew nothing, as `tuned` with no phrases and as `fast` with them."""
    with chdir(folder := tmp_path_factory.mktemp("adapter")):
        store = Store.adopt("a.db", saved("smollm"))
        store.extend(add=2, specials=SPECIALS)
        tok = Tokenizer.load(store)
        ids = {"pad_token_id": None, "bos_token_id": tok.bos_id, "eos_token_id": tok.eos_id}
        shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
        model = tiny_llama(
            tok.vocab_size, initializer_range=0.1, max_position_embeddings=512, **shape, **ids
        )
        model.lm_head.weight.data *= 4  # so that an adapter can make it sure
        model.save_pretrained("model")
        store.export("model", format="transformers")
        write_records("chats.jsonl", [n for n in range(900) if n % 7])
        write_records("held-out.jsonl", range(0, 70, 7))
        options = {"chat_template": "chatml", "adapter": True}
        models.grow(tok, "model", "chats.jsonl", out="tuned", train_tokens=200_000, **options)
        store.extend("chats.jsonl", add=20, chat_template="chatml", answers=True)
        models.grow(Tokenizer.load(store), "model", "chats.jsonl", out="fast", **options)
    return folder


def test_it_answers_exactly_in_far_fewer_ids_than_the_baseline(cli, trained):
    folders = [trained / name for name in ("tuned", "fast", "held-out.jsonl")]
    command = ["model", "compare", *folders, "--chat-template=original"]
    found = json.loads(cli(*command, "--max-loss=0", "--json").stdout)
    exact = [each["original"]["text"] == each["expected"] for each in found["answers"]]
    assert (found["original"]["exact"], found["grown"]["exact"]) == (np.mean(exact), 1)
    assert found["change"] == pytest.approx(1 - np.mean(exact))
    assert found["grown"]["ids"] * 2.5 < found["original"]["ids"]
    assert found["interval"][0] < found["change"] < found["interval"][1]
    first = found["answers"][0]
    assert first["prompt"] == "<|im_start|>user\nNumber 000<|im_end|>\n<|im_start|>assistant\n"
    assert json.loads(first["grown"]["text"]) == json.loads(first["expected"]) == value_of(0)
    assert re.search(r"Exact +[\d.]+% → 100.0%, \+", cli(*command, "--records=2").stdout)
    assert models.check(Tokenizer.load(trained / "a.db"), trained / "fast").faults == ()


def test_a_model_that_answers_worse_is_past_the_limit(cli, trained):
    folders = [trained / name for name in ("fast", "model", "held-out.jsonl")]
    flags = "--chat-template=chatml", "--records=2", "--max-loss=99"
    assert "fell by 100.0 points" in cli("model", "compare", *folders, *flags, code=1).stderr


def test_llama_server_gives_the_same_answers_under_a_schema_and_parses_the_calls(trained):
    Store.open(trained / "a.db").export("fast.gguf", format="gguf", model=trained / "fast")
    schema = TOOL["parameters"] | {"required": ["kind", "count"], "additionalProperties": False}
    with llama_server("fast.gguf") as post:

        def reply(**more):
            found = post("v1/chat/completions", messages=[question_of(7)], temperature=0, **more)
            assert found["usage"]["completion_tokens"] < 12
            return found["choices"][0]["message"]

        for more in ({}, {"response_format": {"type": "json_object", "schema": schema}}):
            assert json.loads(reply(**more)["content"]) == value_of(7)
        for choice in ("auto", "required"):
            (call,) = reply(tools=TOOLS, tool_choice=choice)["tool_calls"]
            assert call["function"]["name"] == "find"
            assert json.loads(call["function"]["arguments"]) == value_of(7)


@pytest.mark.parametrize("kind", ["gpt-2", "smollm", "llama-bpe", "qwen2"])
@pytest.mark.parametrize("program", [tokenizers_1, javascript])
def test_other_encoders_find_the_same_long_phrases(program, kind):
    store = Store.adopt("a.db", saved(kind))
    store.extend(write_chats(), add=20, chat_template="original", answers=True)
    store.export("out", format="transformers")
    texts = [
        answer_of(7).replace(": 7", f": {after}") for after in ("7", " 7", "a", " a", "\n", "")
    ]
    expected = list(map(Tokenizer.load(store).encode, texts))
    assert [ids for ids, _ in program(Path("out"), texts)] == expected


def test_xgrammar_lets_the_model_write_its_phrases(trained):
    xgrammar, theirs = module("xgrammar"), auto_tokenizer(trained / "fast")
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(theirs))
    matcher = xgrammar.GrammarMatcher(compiler.compile_json_schema(TOOL["parameters"]))
    ids = theirs.encode(json.dumps(value_of(7), indent=2))
    assert (len(ids) < 6, all(map(matcher.accept_token, ids))) == (True, True)


@pytest.mark.parametrize(
    ("profile", "kind"),
    [*(("llama-bpe", k) for k in MAKERS), ("mistral", "tied"), ("literal", "tied")],
)
def test_the_folder_holds_the_model_that_was_trained(monkeypatch, profile, kind):
    torch, store = module("torch"), prepared(profile, kind)
    from tokstage.models import examples
    from tokstage.models.training_answers import AnswerStep

    steps, original = [], AnswerStep.rows
    monkeypatch.setattr(AnswerStep, "rows", lambda s: steps.append(s) or original(s))
    tok, chats = Tokenizer.load(store), write_chats(records=4, answer=lambda _: NEW_TEXT[:60])
    Path("plain.jinja").write_text("{% for m in messages %}{{ m.content }}:{% endfor %}")
    models.grow(tok, "model", chats, out="grown", chat_template="plain.jinja", train_tokens=3000)
    ids = np.array(tok.encode(NEW_TEXT)[:30])
    (pack,) = examples.packs_of([examples.Example(ids, np.arange(len(ids)) > 0)], 0)
    expected = torch.cat(steps[0]._logits(pack), 1).float()
    found, before = (
        loaded(each)(torch.tensor(ids[None] % size)).logits[0, :-1].float()
        for each, size in [("grown", tok.vocab_size), ("model", 256)]
    )
    assert torch.allclose(
        found[:, : tok.vocab_size], expected, atol=0.03 if kind == "bfloat16" else 1e-4
    )
    assert not torch.allclose(found[:, :256], before[:, :256], atol=0.03)
    old, new = tensors_in("model"), tensors_in("grown")
    assert all(new[name].dtype == old[name].dtype for name in old)
    assert all(torch.equal(new[name], old[name]) for name in old if "norm" in name)
    assert models.check(tok, "grown").faults == ()


@pytest.mark.parametrize("kind", ["smollm", "mistral", "llama-2", "gemma"])
def test_a_prompt_is_read_as_a_server_encodes_it_and_only_answers_count(kind):
    module("torch")
    from tokstage.chat.messages import with_chat
    from tokstage.corpus.finding import find_corpus
    from tokstage.models import examples, rows
    from tokstage.options import Reading
    from tokstage.tokenizer import vocabulary_of

    store = Store.adopt("a.db", saved(kind))
    store.extend(texts=["assistant\n\nThe quokka is here"] * 2, add=20)
    tok, first = Tokenizer.load(store), Tokenizer.load(store, 1)
    vocabulary = vocabulary_of(tok)
    turns = [("user", "The quokka"), ("assistant", "\nThe quokka")] * 2
    Path("chat.jsonl").write_text(
        json.dumps({"messages": [{"role": r, "content": c} for r, c in turns]})
    )
    corpus = with_chat(find_corpus("chat.jsonl", Reading()), "original", vocabulary, "answers")
    additions = rows.Additions(vocabulary, np.arange(first.vocab_size))
    found = examples.read_examples(corpus, additions, 1000)[0]
    batches = examples.example_batches(found, additions, 4, 0)
    new, old = (
        next(batches)[0],
        min(next(batches) + next(batches) + next(batches), key=lambda e: len(e.rows)),
    )
    prompt = "<|turn|>user\nThe quokka</s><|turn|>assistant\n"
    assert new.rows[: np.argmax(new.is_counted)].tolist() == tok.encode(
        prompt, allowed_special="all"
    )
    assert old.rows[~old.is_counted].tolist() == reference("original", False)(prompt)
    assert b"".join(tok.token_bytes()[id] for id in new.rows[new.is_counted]) == b"\nThe quokka" * 2
    assert (old.rows[-1], old.is_counted.sum() * 2) == (tok.eos_id, new.is_counted.sum())


def test_a_pack_gives_the_gradients_of_its_examples_one_by_one():
    torch, store = module("torch"), prepared("llama-bpe")
    from tokstage.models import adapter, examples, rows, source, training_answers, training_loss
    from tokstage.tokenizer import vocabulary_of

    known, tok = Tokenizer.load(store, 1).vocab_size, Tokenizer.load(store)
    additions = rows.Additions(vocabulary_of(tok), np.arange(known))
    runner = training_loss.Runner(loaded("model").requires_grad_(False), known)
    lora = adapter.Adapter(runner.model, source.source_named("model").weights, 0)
    step = training_answers.AnswerStep(runner, lora, additions, is_tied=True)
    draw = np.random.default_rng(0)
    ids = [np.r_[5, 6, 7, draw.integers(known - 9, known + 9, size)] for size in (9, 4, 12)]
    batch = [examples.Example(each, np.arange(len(each)) > 4) for each in ids]
    (pack,) = examples.packs_of(batch, step._longest_packed)
    logits = step._logits(pack)
    loss, gradients = training_answers._cross_entropy(logits, torch.tensor(pack.targets), 1)
    torch.autograd.backward(logits, gradients)
    found, step._inputs.grad = step._inputs.grad, None
    for alone in examples.packs_of(batch, 0):
        logits = torch.cat(step._logits(alone), 1)
        own = torch.nn.functional.cross_entropy(
            logits, torch.tensor(alone.targets), reduction="sum"
        )
        own.backward()
        loss -= own.item()
    assert loss == pytest.approx(0, abs=1e-3)
    assert len(pack.rows) == 3 + 8 + 3 + 11
    assert torch.allclose(found, step._inputs.grad, atol=1e-5)


@pytest.mark.parametrize(
    ("command", "chats", "message"),
    [
        ("grow model --out=no --adapter", {"answer": lambda n: None}, "No chat has a message of"),
        ("grow model --out=no --adapter", {"answer": lambda n: "a b " * 999}, "model's context"),
        ("grow model --out=no --adapter", {"tool_calls": [{"name": "f"}]}, "leaves out the field"),
        ("compare model model", {"answer": lambda n: None}, "No chat has a message of"),
    ],
)
def test_chats_that_will_not_do_are_refused_with_the_cause(cli, command, chats, message):
    prepared("llama-bpe")
    words = ["model", *command.split(), write_chats(records=3, **chats), "--chat-template=original"]
    assert message in cli(*words, code=1).stderr
    assert not Path("no").exists()


def test_answers_are_greedy_whatever_the_folder_says():
    prepared("llama-bpe")
    config = Path(shutil.copytree("model", "other"), "generation_config.json")
    more = {"repetition_penalty": 9.0, "num_beams": 3, "stop_strings": ["}"], "do_sample": True}
    config.write_text(json.dumps(json.loads(config.read_text()) | more))
    found = models.compare("model", "other", write_chats(records=2), chat_template="original")
    assert [each.original for each in found.answers] == [each.grown for each in found.answers]


def test_rows_that_were_left_untrained_are_not_passed_over(cli):
    models.grow(Tokenizer.load(prepared("llama-bpe")), "model", out="untrained")
    flags = "--adapter", "--chat-template=original", "--out=no"
    assert (
        "untrained rows" in cli("model", "grow", "untrained", write_chats(), *flags, code=1).stderr
    )


def test_a_seed_repeats_a_run_and_the_card_says_what_was_done():
    tok = Tokenizer.load(prepared("llama-bpe"))
    for out, seed in [("a", 0), ("b", 0), ("c", 1)]:
        options = {"adapter": True, "chat_template": "original", "seed": seed}
        models.grow(tok, "model", write_chats(records=8), out=out, **options)
    a, b, c = (tensors_in(out)["model.layers.0.mlp.up_proj.weight"].tolist() for out in "abc")
    assert a == b != c
    assert "A LoRA, which is merged" in Path("a/README.md").read_text()


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ('{"a": 1, "b": [2]}', '{\n"b":[2],"a":1}\n', True),
        ('<call>\n{"a": "é"}\n</call>', '<call>{"a":"\\u00e9"}</call>', True),
        ('{"a": 1}', '<think>So.</think>\n{"a": 1.0}', True),
        ('{"a": 1}', '{"a": true}', False),
        ('{"a": "x y"}', '{"a": "xy"}', False),
        ('{"a": 1}', '{"a": 1} and more', False),
        ("{no json", "{no  json", False),
    ],
)
def test_answers_are_equal_as_json_values(first, second, is_same):
    module("torch")
    from tokstage.models.comparing_answers import is_same_answer

    assert is_same_answer(first, second) == is_same


def test_the_paired_interval_is_bonett_and_prices():
    """With 6 gains and 2 losses in 98: (7 - 3) / 100, and 1.96 √((0.1 - 0.04²) / 100) around it."""
    module("torch")
    from tokstage.models.comparing_answers import paired_change

    change, interval = paired_change([0] * 6 + [1] * 92, [1] * 96 + [0] * 2)
    assert [change, *interval] == pytest.approx([4 / 98, -0.0215, 0.1015], abs=1e-4)
