"""A tiny Llama, trained on our shards, in transformers, xgrammar, llguidance and llama.cpp."""

import json
import random
import subprocess
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from tests.stacks.programs import auto_tokenizer, installed, llama_server, module, tiny_llama
from tests.support import in_the_manual
from tokstage import Store, Tokenizer, write_shards
from tokstage.errors import OptionError, VocabularyError
from tokstage.models.prompt_healing import PromptHealing

ANIMALS, PLACES = ["ox", "yak", "elk", "quokka"], ["the café", "the yard", "東京"]
SCHEMA = {
    "type": "object",
    "properties": {"animal": {"enum": ANIMALS}, "place": {"enum": PLACES}},
    "required": ["animal", "place"],
    "additionalProperties": False,
}
PROMPTS = ["User: Where is the ox?\n", "User: Where is the quokka?\n", "User:"]
CHAT = [{"role": "user", "content": "Where is the ox?"}]


def story(seed):
    animal = random.Random(seed).choice(ANIMALS)
    place = PLACES[len(animal) % 3]
    record = json.dumps({"animal": animal, "place": place}, ensure_ascii=False)
    return f"User: Where is the {animal}?\nThe {animal} is in {place}. {record}\nUser: Thanks.\n"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    torch, folder = module("torch"), tmp_path_factory.mktemp("llama")
    texts, specials = list(map(story, range(200))), ["<|im_start|>", "<|im_end|>"]
    store = Store.build(
        folder / "a.db", texts=texts, profile="literal", vocab_size=385, specials=specials
    )
    (ids,) = write_shards(Tokenizer.load(store), texts=texts, out=folder / "shards").arrays()
    model = tiny_llama(
        448, hidden_size=64, num_hidden_layers=2, num_attention_heads=4, num_key_value_heads=2
    )
    optimizer, draw = torch.optim.AdamW(model.parameters(), 5e-3), np.random.default_rng(0)
    for _ in range(200):
        batch = torch.tensor(
            ids[draw.integers(len(ids) - 48, size=(8, 1)) + np.arange(48)].astype(int)
        )
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.eval().save_pretrained(folder / "model")
    store.export(folder / "model", format="transformers", chat_template="chatml")
    store.export(
        folder / "model.gguf", format="gguf", model=folder / "model", chat_template="chatml"
    )
    return store, model, folder


def continued(model, ids, **keywords):
    rows = model.generate(module("torch").tensor([ids]), **{"max_new_tokens": 40} | keywords)
    return rows[0, len(ids) :].tolist()


def is_valid(text):
    record = json.loads(text)
    return (
        list(record) == SCHEMA["required"]
        and record["animal"] in ANIMALS
        and record["place"] in PLACES
    )


def test_llama_cpp_gives_the_greedy_tokens_of_transformers_and_follows_a_schema(trained):
    store, model, folder = trained
    tok = Tokenizer.load(store)
    with llama_server(folder / "model.gguf") as post:
        for prompt in PROMPTS:
            theirs = post(
                "completion", prompt=prompt, temperature=0, n_predict=40, return_tokens=True
            )
            ours = continued(model, tok.encode(prompt))
            assert (theirs["tokens"], theirs["content"]) == (ours, tok.decode(ours))
        assert "The ox is in 東京." in tok.decode(continued(model, tok.encode(PROMPTS[0])))
        assert is_valid(
            post("completion", prompt="The", json_schema=SCHEMA, temperature=0, n_predict=200)[
                "content"
            ]
        )
        expected = auto_tokenizer(folder / "model").apply_chat_template(
            CHAT, tokenize=False, add_generation_prompt=True
        )
        assert post("apply-template", messages=CHAT)["prompt"] == expected


LLAMA3 = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3 |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}


@pytest.mark.parametrize(
    ("changes", "dtype"),
    [
        ({"tie_word_embeddings": True, "head_dim": 8}, "float32"),
        ({"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 1}, "float16"),
        ({"rope_parameters": LLAMA3}, "bfloat16"),
        (
            {"rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 50.0}},
            "float32",
        ),
    ],
)
def test_each_kind_of_llama_gives_the_same_probabilities(trained, changes, dtype):
    torch, (store, _, _) = module("torch"), trained
    model = tiny_llama(385, **changes)
    for weights in model.parameters():
        torch.nn.init.normal_(weights, std=0.4)
    model.to(getattr(torch, dtype)).save_pretrained("model", max_shard_size="20KB")
    store.export("a.gguf", format="gguf", model="model")
    ids = Tokenizer.load(store).encode(story(0) * 2)
    with llama_server("a.gguf") as post:
        reply = post("completion", prompt=ids, n_predict=1, n_probs=385, grammar='root ::= "a"')
    model = type(model).from_pretrained("model", dtype=torch.float32)
    ours = model(torch.tensor([ids])).logits[0, -1].log_softmax(-1).tolist()
    theirs = reply["completion_probabilities"][0]["top_logprobs"]
    assert max(abs(each["logprob"] - ours[each["id"]]) for each in theirs) < 0.05


def test_a_vocabulary_alone_loads_in_llama_cpp(trained):
    program, (store, _, _) = installed("llama.cpp", "llama.cpp/bin/llama-tokenize"), trained
    store.export("a.gguf", format="gguf")
    command = [program, "-m", "a.gguf", "--ids", "--no-escape", "--no-bos", "--stdin"]
    printed = subprocess.run(command, input=story(1).encode(), capture_output=True, check=True)
    assert json.loads(printed.stdout) == Tokenizer.load(store).encode(story(1))


def test_a_checkpoint_that_does_not_fit_is_refused_and_a_model_is_never_lost(trained):
    store, _, folder = trained
    for size, changes, fault in [
        (384, {}, "384 rows, and this vocabulary has 385 IDs"),
        (1000, {}, "1,000 rows"),
        (385, {"hidden_act": "gelu"}, "hidden_act gelu"),
    ]:
        tiny_llama(size, **changes).save_pretrained("model")
        with pytest.raises(VocabularyError, match=fault):
            store.export("a.gguf", format="gguf", model="model")
    tiny_llama(385).save_pretrained("model")
    other = Store.build("b.db", texts=map(story, range(9)), profile="literal", vocab_size=385)
    with pytest.raises(VocabularyError, match="tokenizer of another vocabulary"):
        other.export("a.gguf", format="gguf", model=folder / "model")
    weights = Path("model/model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(VocabularyError, match=r"model\.safetensors is damaged or cut short"):
        store.export("a.gguf", format="gguf", model="model")
    with pytest.raises(OptionError, match="holds a model"):
        store.export(folder / "model.gguf", format="gguf")
    assert sorted(path.name for path in Path().iterdir()) == ["b.db", "model"]


@pytest.mark.parametrize("seed", range(3))
def test_xgrammar_gives_valid_json(trained, seed):
    xgrammar, (_, model, folder) = module("xgrammar"), trained
    theirs = auto_tokenizer(folder / "model")
    info = xgrammar.TokenizerInfo.from_huggingface(theirs, vocab_size=model.config.vocab_size)
    grammar = xgrammar.GrammarCompiler(info).compile_json_schema(SCHEMA, any_whitespace=False)
    processor = import_module("xgrammar.contrib.hf").LogitsProcessor(grammar)
    module("torch").manual_seed(seed)
    ids = continued(
        model, theirs.encode("The"), logits_processor=[processor], do_sample=True, max_new_tokens=99
    )
    assert is_valid(theirs.decode(ids, skip_special_tokens=True))


def test_llguidance_takes_our_ids_for_valid_json_and_no_others(trained):
    llguidance, (store, _, folder) = module("llguidance"), trained
    theirs = import_module("llguidance.hf").from_tokenizer(auto_tokenizer(folder / "model"))
    for place, fits in (("東京", True), ("the moon", False)):
        matcher = llguidance.LLMatcher(
            theirs, llguidance.LLMatcher.grammar_from_json_schema(SCHEMA)
        )
        ids = Tokenizer.load(store).encode(f'{{"animal": "ox", "place": "{place}"}}')
        assert (matcher.validate_tokens(ids) == len(ids)) == fits


def test_a_stop_string_fires(trained):
    _, model, folder = trained
    theirs = auto_tokenizer(folder / "model")
    ids = continued(
        model,
        theirs.encode(PROMPTS[0]),
        stop_strings=["\nUser:"],
        tokenizer=theirs,
        max_new_tokens=90,
    )
    assert "\nUser:" in theirs.decode(ids)
    assert "\nUser:" not in theirs.decode(ids[:-1])


@pytest.mark.parametrize(
    "keywords", [{}, {"num_beams": 3}, {"do_sample": True, "num_return_sequences": 2}]
)
def test_healing_completes_prompts_that_end_inside_a_token(trained, keywords):
    store, model, _ = trained
    tok, prompts = (
        Tokenizer.load(store),
        ["User: Where is the quo", "User: Where is the ox?\nThe ox i", "Use"],
    )
    healing = PromptHealing(tok, prompts)
    rows = model.generate(
        **healing.inputs(), logits_processor=[healing], max_new_tokens=20, **keywords
    )
    texts = [tok.decode(row[row < tok.vocab_size]) for row in rows[:: len(rows) // 3]]
    assert all(map(str.startswith, texts, prompts))
    if not keywords:
        assert all(map(str.startswith, texts, [prompts[0] + "kka?", prompts[1] + "s in 東京."]))
    with pytest.raises(ValueError, match="not the healed prompts"):
        continued(model, [5, 6], logits_processor=[healing])


def test_the_manuals_healing_example_continues_its_prompts(trained):
    store, model, _ = trained
    script = in_the_manual("stacks.md", "python", "PromptHealing")
    exec(script, names := {"tok": (tok := Tokenizer.load(store)), "model": model})
    row = names["rows"][0]
    assert tok.decode(row[row < tok.vocab_size]).startswith("The capital of Fra")


def test_the_manuals_script_picks_the_likelier_answer(trained):
    store, model, _ = trained
    exec(in_the_manual("stacks.md", "python", "encode_pair"), names := {})
    score = names["log_likelihoods"]
    context, choices = "User: Where is the ox?\nThe ox is in", [" the yard", " 東京", " the café"]
    assert np.argmax(score(model, Tokenizer.load(store), context, choices)) == 1
