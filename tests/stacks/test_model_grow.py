"""`model grow` and `model compare`, on tiny models of each kind."""

import errno
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tests.profiles.adopted.tiny import NEW_TEXT, saved
from tests.stacks.programs import installed, module, run, tiny_llama
from tests.support import PLAYING, STORY, files_here, in_the_manual
from tokstage import Store, Tokenizer, models
from tokstage.errors import ModelError, OptionError

TEXTS = [NEW_TEXT * 3, STORY + NEW_TEXT]
SHAPE = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}

LAST_LOGITS = """
import json, sys, transformers
assert transformers.__version__.startswith("4.")
tokenizer = transformers.AutoTokenizer.from_pretrained("grown")
model = transformers.AutoModelForCausalLM.from_pretrained("grown")
ids = tokenizer.encode(json.load(sys.stdin), return_tensors="pt")
print(json.dumps(model(ids).logits[:, -1].tolist()))
"""


def of_class(name, size, **more):
    library = module("transformers")
    config = getattr(library, f"{name}Config")(vocab_size=size, **SHAPE, **more)
    return library.AutoModelForCausalLM.from_config(config)


MAKERS = {
    "tied": lambda size: tiny_llama(size, tie_word_embeddings=True),
    "untied": tiny_llama,
    "padded": lambda size: tiny_llama(512, tie_word_embeddings=True),
    "bfloat16": lambda size: tiny_llama(size, tie_word_embeddings=True).bfloat16(),
    "bias": lambda size: of_class("Phi", size),
    "capped": lambda size: of_class(
        "Gemma2", size, head_dim=8, num_key_value_heads=1, final_logit_softcapping=2.0
    ),
    "gpt2": lambda size: of_class("GPT2", size),
}


def prepared(profile, kind="tied", change=lambda model: None):
    """A model in `model`, and its store after an extension."""
    if profile == "literal":
        store = Store.build("tokstage.db", texts=[PLAYING, STORY], profile="literal", min_count=1)
    else:
        store = Store.adopt("tokstage.db", saved(profile))
    tok = Tokenizer.load(store)
    model = MAKERS[kind](tok.vocab_size)
    for config in (model.config, model.generation_config):
        config.bos_token_id, config.eos_token_id, config.pad_token_id = (
            tok.bos_id,
            tok.eos_id,
            tok.pad_id,
        )
    change(model)
    model.save_pretrained("model")
    store.export("model", format="transformers")
    store.extend(texts=TEXTS, add=40, specials=["<|new|>"])
    return store


def loaded(folder):
    return module("transformers").AutoModelForCausalLM.from_pretrained(folder, dtype="auto")


@pytest.mark.parametrize(
    ("profile", "kind", "flags"),
    [
        *(("llama-bpe", kind, []) for kind in MAKERS),
        ("mistral", "tied", []),
        ("literal", "padded", []),
        ("literal", "tied", ["--tied"]),
    ],
)
def test_no_old_weight_or_logit_changes_and_the_folder_agrees(cli, profile, kind, flags):
    torch, store = module("torch"), prepared(profile, kind)
    source = files_here()
    done = cli(
        "model",
        "grow",
        "model",
        "-",
        "--out=grown",
        "--train-tokens=800",
        "--no-adapter",
        "--json",
        *flags,
        input=NEW_TEXT * 3,
    )
    assert 400 < json.loads(done.stdout)["trained_tokens"] <= 800
    assert source.items() <= files_here().items()
    assert sorted(Path("model").iterdir()) == sorted(
        path for path in source if path.parent.name == "model"
    )

    old, new, before, after = (
        Tokenizer.load(store, 1),
        Tokenizer.load(store),
        loaded("model"),
        loaded("grown"),
    )
    size, tables = (
        old.vocab_size,
        (after.get_input_embeddings().weight, after.get_output_embeddings().weight),
    )
    assert (tables[0] is tables[1]) == (bool(flags) or kind in ("capped", "gpt2"))
    assert len(tables[0]) == (512 if kind == "padded" else new.vocab_size)
    for name, weights in before.state_dict().items():
        kept = size if len(weights) == len(before.get_input_embeddings().weight) else len(weights)
        assert after.state_dict()[name].dtype == weights.dtype
        assert torch.equal(after.state_dict()[name][:kept], weights[:kept]), name
    ids = torch.tensor([old.encode(STORY)])
    assert torch.allclose(after(ids).logits[..., :size], before(ids).logits[..., :size], atol=1e-6)
    assert all(table.isfinite().all() for table in tables)
    assert module("transformers").AutoTokenizer.from_pretrained("grown").encode(
        NEW_TEXT
    ) == new.encode(NEW_TEXT)
    found = models.check(new, "grown")
    assert (found.faults, found.unchecked, found.fingerprint) == ((), (), new.fingerprint)


def test_transformers_4_reads_the_grown_folder_alike():
    torch, tok = module("torch"), Tokenizer.load(prepared("llama-bpe"))
    models.grow(tok, "model", texts=TEXTS, out="grown", train_tokens=800)
    packages = next(installed("transformers", "transformers-4").glob("lib/*/site-packages"))
    (logits,) = run([sys.executable, "-c", LAST_LOGITS], NEW_TEXT, PYTHONPATH=str(packages))
    ours = loaded("grown")(torch.tensor([tok.encode(NEW_TEXT)])).logits[0, -1]
    assert torch.allclose(torch.tensor(logits), ours, atol=1e-5)


@pytest.mark.parametrize("kind", ["tied", "untied", "gpt2"])
def test_the_manuals_adapter_trains_the_new_rows_and_outlasts_the_next_growth(kind):
    torch, peft, store = module("torch"), module("peft"), prepared("llama-bpe", kind)
    tok = Tokenizer.load(store)
    models.grow(tok, "model", out="grown")
    script = in_the_manual("model-folders.md", "python", "peft")
    exec(script, names := {})
    model, ids = names["model"], torch.tensor([tok.encode(NEW_TEXT)])
    model(ids, labels=ids).loss.backward()
    torch.optim.SGD(model.parameters(), 1).step()
    model.eval().save_pretrained("adapter")
    saved_tensors = module("safetensors.torch").load_file("adapter/adapter_model.safetensors")
    assert not any(tok.vocab_size in each.shape for each in saved_tensors.values())

    store.extend(tokens=[" wombat"])
    models.grow(Tokenizer.load(store), "grown", out="again")
    tuned = peft.PeftModel.from_pretrained(loaded("again"), "adapter").merge_and_unload()
    assert torch.allclose(tuned(ids).logits[..., : tok.vocab_size], model(ids).logits, atol=1e-4)
    for table in ("get_input_embeddings", "get_output_embeddings"):
        before, after = (getattr(each, table)().weight for each in (loaded("again"), tuned))
        changed = (before != after).any(1).nonzero().flatten().tolist()
        assert set(range(tok.vocab_size - 40, tok.vocab_size)) >= set(changed) > set()


def test_only_the_latest_states_are_kept(monkeypatch):
    torch, losses = module("torch"), module("tokstage.models.training_loss")
    monkeypatch.setattr(losses, "_LARGEST_MEMORY", 5 * 1024)
    memory = losses.Memory("cpu")
    for targets in torch.arange(9).split(3):
        memory.keep(losses.States(targets[:, None].float(), -targets.float(), targets))
    last, known, targets = memory.states
    assert sorted(targets.tolist()) == [4, 5, 6, 7, 8]
    assert last[:, 0].tolist() == (-known).tolist() == targets.tolist()


@pytest.mark.parametrize("profile", ["llama-bpe", "literal"])
def test_training_beats_the_start_and_a_seed_repeats_it(cli, profile):
    def learn_the_text(model):
        torch, ids = module("torch"), Tokenizer.load("tokstage.db").encode(NEW_TEXT * 2, bos=True)
        optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
        for start in np.random.default_rng(0).integers(len(ids) // 2, size=150):
            batch = torch.tensor([ids[:1] + ids[start:][:200]])
            model(batch, labels=batch).loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    tok = Tokenizer.load(prepared(profile, change=learn_the_text))
    assert "untrained" in " ".join(models.grow(tok, "model", out="start").notes)
    rows_alone = {"texts": [NEW_TEXT * 30], "train_tokens": 20_000, "adapter": False}
    for out in ("a", "b"):
        models.grow(tok, "model", out=out, seed=1, **rows_alone)
    assert Path("a/model.safetensors").read_bytes() == Path("b/model.safetensors").read_bytes()
    (part,) = models.compare("start", "a", texts=[NEW_TEXT * 3]).folders
    assert part.interval == pytest.approx((part.loss, part.loss))  # of one passage
    assert part.loss < -0.5
    models.grow(tok, "model", out="tied-start", tied=True)
    models.grow(tok, "model", out="tied", tied=True, **rows_alone)
    assert models.compare("tied-start", "tied", texts=[NEW_TEXT * 3]).folders[0].loss < -0.2

    Path("text").write_text(NEW_TEXT * 3)
    Path("prompts").write_bytes("The quokka\r\n\r\nwe play\r\n".encode("utf-16"))
    found = json.loads(
        cli("model", "compare", "model", "a", "text", "--prompts=prompts", "--json").stdout
    )
    assert [each["prompt"] for each in found["answers"]] == ["The quokka", "we play"]
    assert found["new_share"] > 0 < found["folders"][0]["ids_saved"]
    assert (
        "past --max-loss"
        in cli("model", "compare", "model", "start", "text", "--max-loss=2", code=1).stderr
    )


def test_a_nan_or_a_full_device_is_one_message(cli, monkeypatch):
    def with_nan(model):
        model.model.norm.weight.data[0] = float("nan")

    def run_out(*_, **__):
        raise module("torch").OutOfMemoryError("CUDA out of memory. Tried to allocate")

    prepared("llama-bpe", change=with_nan)
    Path("text").write_text(NEW_TEXT * 3)
    for cause in ("not finite, such as NaN", "not enough memory on cpu. Free some"):
        for command in ("compare model model text", "grow model text --out=a"):
            message = cli("model", *command.split(), code=1).stderr
            assert (cause in message, message.count("\n")) == (True, 1), message
        monkeypatch.setattr("transformers.LlamaForCausalLM.forward", run_out)
    assert not Path("a").exists()


def test_settings_that_transformers_would_not_save_are_kept():
    tok = Tokenizer.load(prepared("llama-bpe"))
    for name, more in (("generation_", {"temperature": 0.6}), ("", {"quantization_config": None})):
        path = Path(f"model/{name}config.json")
        path.write_text(json.dumps(json.loads(path.read_text()) | more))
    models.grow(tok, "model", texts=TEXTS, out="grown", train_tokens=3000)
    before, after = (Path(each, "generation_config.json") for each in ("model", "grown"))
    assert after.read_bytes() == before.read_bytes()


def test_chats_are_trained_on_in_the_models_own_template():
    store = prepared("llama-bpe")
    Path("model/chat_template.jinja").write_text("{{ messages[0].content }}{{ messages[0].x.y }}")
    chats = [{"messages": [{"role": "user", "content": NEW_TEXT}]}]
    Path("chats.jsonl").write_text(json.dumps(chats[0]))
    with pytest.raises(OptionError, match="has no attribute 'x'"):
        models.grow(
            Tokenizer.load(store), "model", "chats.jsonl", out="a", chat_template="original"
        )


def test_bits_per_byte_are_those_of_a_uniform_model():
    store = prepared("literal", "untied", lambda model: model.lm_head.weight.data.zero_())
    (part,), old = models.compare("model", "model", texts=[STORY]).folders, Tokenizer.load(store, 1)
    expected = len(old.encode(STORY)) * np.log2(old.vocab_size) / len(STORY)
    assert (part.original.bits_per_byte, part.loss) == (pytest.approx(expected), 0)


@pytest.mark.parametrize("profile", ["llama-bpe", "literal"])
def test_a_model_from_before_a_rebase_takes_the_map(profile):
    torch, ours = module("torch"), prepared(profile)
    models.grow(Tokenizer.load(ours), "model", texts=TEXTS, out="ours", train_tokens=400)
    theirs = Store.import_file("theirs.db", ours, at=1)
    theirs.extend(texts=["the wombat of a quaint quay\n" * 3], add=8)
    joined = Tokenizer.load(ours.rebase(theirs, out="joined.db", remap="map.npy"))
    with pytest.raises(ModelError, match="--remap"):
        models.grow(joined, "ours", out="no")
    options = {"remap": "map.npy", "train_tokens": 400, "adapter": False}
    models.grow(joined, "ours", texts=["the wombat " * 99], out="joined", **options)
    moved, ids = np.load("map.npy").astype(int), Tokenizer.load(ours).encode(NEW_TEXT)
    after = loaded("joined")(torch.tensor(moved[ids])[None]).logits[..., moved]
    assert torch.allclose(after, loaded("ours")(torch.tensor([ids])).logits, atol=1e-6)
    assert models.check(joined, "joined").ok


@pytest.mark.parametrize(
    ("error", "code"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space"), 1)]
)
def test_an_interruption_leaves_nothing(cli, monkeypatch, error, code):
    def fail(*_):
        raise error

    prepared("llama-bpe")
    before = files_here(), sorted(Path().iterdir())
    monkeypatch.setattr("tokstage.models.card.record_change", fail)
    cli("model", "grow", "model", "--out=grown", code=code)
    assert (files_here(), sorted(Path().iterdir())) == before


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("model --out=model/in", 1, "the model's own folder, or within it"),
        ("model --out=original", 1, "already exists"),
        ("model --out=a --at=1", 1, "has every ID already"),
        ("model --out=a --tied", 2, "are not tied"),
        ("model --out=a --minutes=1", 2, "--minutes is for training"),
        ("model --out=a --max-loss=1", 2, "--max-loss is for training"),
        ("model original --out=a --max-loss=nan", 2, "must be a number"),
        ("model original --out=a --at=1", 1, "has every ID already"),
        ("model original --out=a --device=abacus", 2, "--device abacus cannot be used"),
        ("original --out=a", 1, "There is no original/config.json"),
        ("bare --out=a", 1, "neither a stamp nor a tokenizer"),
    ],
)
def test_what_cannot_be_grown_is_refused(cli, arguments, code, cause):
    prepared("llama-bpe", "untied")
    tiny_llama(400).save_pretrained("bare")
    assert cause in cli("model", "grow", *arguments.split(), code=code).stderr
    assert not Path("a").exists()


def test_grow_embeddings_overwrites_no_trained_row():
    store = prepared("literal")
    store.extend(tokens=[" wombat"], add=1)
    first, second, third = (Tokenizer.load(store, at) for at in (1, 2, 3))
    models.grow_embeddings(model := loaded("model"), first, second)
    for later in (model, tiny_llama(second.vocab_size)):
        with pytest.raises(ModelError, match="trained rows would be overwritten"):
            models.grow_embeddings(later, first, third)
    models.grow_embeddings(model, second, third)

    theirs, model = module("transformers").AutoTokenizer.from_pretrained("model"), loaded("model")
    theirs.add_tokens(["numbat"])
    model.resize_token_embeddings(len(theirs))
    with pytest.raises(ModelError, match="been resized"):
        models.grow_embeddings(model, first, second)
    for each in (theirs, model):
        each.save_pretrained("added")
    with pytest.raises(ModelError, match="the token 'numbat'"):
        models.grow_embeddings(loaded("added"), first, second)


def test_a_grown_model_writes_no_retired_id_and_a_redacted_store_takes_it():
    torch, store = module("torch"), prepared("literal")
    models.grow(Tokenizer.load(store), "model", texts=TEXTS, out="grown", train_tokens=400)
    retired = [token.id for token in store.retire(match="play|quokka").retired]
    clean = Tokenizer.load(store.redact(out="clean.db"))
    assert models.check(clean, "grown").ok
    models.grow(clean, "grown", out="silent")
    ids = torch.tensor([clean.encode(PLAYING + NEW_TEXT)[:200]])
    before, after = (loaded(each)(ids).logits for each in ("grown", "silent"))
    live = np.setdiff1d(np.arange(clean.vocab_size), retired)
    assert torch.equal(after[..., live], before[..., live])
    assert after.softmax(-1)[..., retired].max() < 1 / len(live)
    assert loaded("silent").generation_config.suppress_tokens == retired


def test_grow_embeddings_takes_the_map_of_a_rebase():
    torch, ours = module("torch"), prepared("literal")
    theirs = Store.import_file("theirs.db", ours, at=1)
    theirs.extend(tokens=[" wombat"], add=1)
    joined = Tokenizer.load(ours.rebase(theirs, out="joined.db", remap="map.npy"))
    old, model = Tokenizer.load(ours), tiny_llama(ours.info().vocab_size)
    before = model.lm_head.weight.clone()
    models.grow_embeddings(model, old, joined, remap="map.npy")
    assert torch.equal(model.lm_head.weight[np.load("map.npy").astype(int)], before)


def test_minutes_cover_all_but_loading_and_saving(monkeypatch):
    """On a clock that moves only as the model runs, a tenth of a second each time."""
    module("torch")
    from tokstage.models import loading, training_rows

    now = [0.0]

    def ticking(function):
        def call(*arguments, **keywords):
            now[0] += 0.1
            return function(*arguments, **keywords)

        return call

    def load(*arguments, load=loading.load_to_run):
        model = load(*arguments)
        model.get_input_embeddings().register_forward_hook(ticking(lambda *_: None))
        return model

    tok = Tokenizer.load(prepared("llama-bpe"))
    monkeypatch.setattr(loading, "load_to_run", load)
    monkeypatch.setattr(training_rows, "output_loss", ticking(training_rows.output_loss))
    for clock in ("monotonic", "time"):
        monkeypatch.setattr(time, clock, lambda: now[0])
    texts = [f"{number} {NEW_TEXT * 3}" for number in range(600)]
    grown = models.grow(tok, "model", texts=texts, out="grown", minutes=0.25)
    assert 13 < now[0] < 16
    assert grown.held_out.passages >= 8


def test_a_command_that_loaded_triton_ends_with_no_list_of_leaks():
    module("triton")
    script = "import torch, triton, tokstage.commands; tokstage.commands.main()"
    done = subprocess.run([sys.executable, "-c", script, "--version"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
