"""`model grow` with no corpus copies a folder and patches it. It needs no torch."""

import errno
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from transformers import AutoTokenizer

from tests.profiles.adopted.tiny import NEW_TEXT, saved
from tests.support import files_here
from tokstage import Store, Tokenizer, models
from tokstage.errors import ModelError

pytestmark = pytest.mark.slow

SIZE, EMBEDDING, HEAD = 329, "model.embed_tokens.weight", "lm_head.weight"
GROW = ["model", "grow", "model", "--out=grown"]


def random(*shape, dtype=ml_dtypes.bfloat16):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def read(path):
    return json.loads(Path(path).read_text())


def edit(path, **changes):
    path = Path(path)
    path.write_text(json.dumps((read(path) if path.exists() else {}) | changes))


def save_model(tensors=(), rows=SIZE, **config):
    saved("llama-bpe", "model")
    edit("model/tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    save_file({EMBEDDING: random(rows, 8), **dict(tensors)}, "model/model.safetensors")
    usual = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": rows}
    usual |= {"tie_word_embeddings": True, "bos_token_id": 0, "eos_token_id": SIZE - 3}
    edit("model/config.json", **usual | config)


def extended(source="model", **options):
    store = Store.adopt("tokstage.db", source)
    store.extend(texts=[NEW_TEXT * 3], add=4, **options)
    return store


def test_every_other_tensor_keeps_its_name_type_and_bytes():
    others = {
        "model.norm.weight": np.full(8, 1.001, np.float32),
        "model.visual.patch_embed.proj.weight": random(4, 3, 2, 2, dtype=np.float16),
        "mtp.layers.0.mlp.up_proj.weight": random(SIZE, 8),
        "model.position_embeddings.weight": random(SIZE, 2),
        "logit_scale": np.array(2.5, np.float64),
        "mask": np.array([True, False]),
        "nothing": np.zeros((0, 3), np.int64),
    }
    tables = {"mtp.embed_tokens.weight": random(SIZE, 4), "lm_head.bias": random(SIZE)}
    save_model(others | tables | {HEAD: random(SIZE, 8) + 1}, tie_word_embeddings=False)
    models.grow(Tokenizer.load(extended()), "model", out="grown")
    before, after = (load_file(f"{each}/model.safetensors") for each in ("model", "grown"))
    assert after.keys() == before.keys()
    for name, tensor in before.items():
        shape = tensor.shape if name in others else (SIZE + 4, *tensor.shape[1:])
        assert (after[name].dtype, after[name].shape) == (tensor.dtype, shape), name
        assert after[name].tobytes().startswith(tensor.tobytes()), name
    modes = {path.stat().st_mode for path in Path("grown").iterdir()}
    assert modes == {Path("model/config.json").stat().st_mode}


def test_a_new_row_starts_from_its_parts():
    save_model({HEAD: random(SIZE, 8, dtype="f4") + 1, EMBEDDING: random(SIZE, 8, dtype="f4")})
    store = extended()
    models.grow(Tokenizer.load(store), "model", out="grown")
    tables = load_file("grown/model.safetensors")
    inputs, outputs = tables[EMBEDDING], tables[HEAD]
    for token in store.diff(1).tokens:
        parts = list(token.old_ids)
        assert np.allclose(inputs[token.id], (inputs[parts[-1]] + inputs[parts].mean(0)) / 2)
        assert np.allclose(outputs[token.id], (outputs[:SIZE].mean(0) + outputs[parts].mean(0)) / 2)


def test_every_other_file_is_copied_and_stale_copies_are_listed(cli):
    kept = ["LICENSE", "preprocessor_config.json", "modeling_own.py", "training_args.bin"]
    kept += ["additional_chat_templates/rag.jinja", "2_Dense/pytorch_model.bin", ".gitattributes"]
    stale = ["merges.txt", "model.fp16.safetensors", "pytorch_model.bin", "q8.gguf", "vocab.json"]
    save_model()
    for name in (*kept, *stale, "onnx/model.onnx", "checkpoint-5/config.json", ".git/HEAD"):
        Path("model", name).parent.mkdir(exist_ok=True)
        Path("model", name).write_text(f'{{"name": "{name}"  }}')
    Path("blob").write_text("linked")
    Path("model/NOTICE").symlink_to("../blob")
    extended()
    left_out = json.loads(cli(*GROW, "--json").stdout)["left_out"]
    assert left_out == sorted([*stale, "onnx/", "checkpoint-5/", ".git/"])
    assert not any(Path("grown", name).exists() for name in left_out)
    for name in (*kept, "NOTICE"):
        assert Path("grown", name).read_bytes() == Path("model", name).read_bytes()
    assert not Path("grown/NOTICE").is_symlink()
    assert not Path("grown/generation_config.json").exists()


def test_copies_under_other_names_are_told_from_parts_of_the_model(cli):
    save_model()
    store = extended()
    store.export("model/exported", format="transformers")
    store.export("model/ours.jsonl")
    shutil.copy("tokstage.db", "model")
    saved("gemma", "model/speech_tokenizer")
    Path("model/final").mkdir()
    shutil.copy("model/config.json", "model/final")
    save_file({"a": random(3, 3)}, "model/model_mtp.safetensors")
    kept = ["speech_tokenizer/tokenizer.json", "model_mtp.safetensors", "vocoder.onnx", "notes.db"]
    kept += ["consolidated_results.csv", "params.json", "data_config.json", "train.jsonl"]
    for name in (*kept[2:], "speech_tokenizer/q4.gguf"):
        Path("model", name).write_text('[{"name": "a"}]')
    left_out = json.loads(cli(*GROW, "--json").stdout)["left_out"]
    assert left_out == [
        "exported/tokenizer.json",
        "exported/tokenizer_config.json",
        "final/",
        "ours.jsonl",
        "speech_tokenizer/q4.gguf",
        "tokstage.db",
    ]
    assert all(
        Path("grown", name).read_bytes() == Path("model", name).read_bytes() for name in kept
    )


def test_retired_ids_are_suppressed_new_ones_are_not_and_no_setting_is_lost():
    settings = {"do_sample": True, "temperature": 0.5, "suppress_tokens": [5, *range(SIZE, 384)]}
    save_model(
        rows=384, model_type="own", eos_token_id=None, text_config={"eos_token_id": 7}, **settings
    )
    store = extended()
    store.retire(ids=[SIZE + 3])
    models.grow(Tokenizer.load(store), "model", out="grown")
    settings |= {
        "bos_token_id": 0,
        "eos_token_id": 7,
        "suppress_tokens": [5, *range(SIZE + 3, 384)],
    }
    assert read("grown/generation_config.json") == settings


def test_weights_in_several_files_keep_their_places_and_their_index_is_right():
    save_model()
    Path("model/model.safetensors").unlink()
    parts = {"model-1.safetensors": {EMBEDDING: random(SIZE, 8)}, "b.safetensors": {"b": random(5)}}
    for name, tensors in parts.items():
        save_file(tensors, f"model/{name}", {"format": "pt", "own": "kept"})
    places = {key: name for name, tensors in parts.items() for key in tensors}
    totals = {"total_size": 2 * (SIZE * 8 + 5), "total_parameters": SIZE * 8 + 5}
    edit("model/model.safetensors.index.json", metadata=totals, weight_map=places)
    models.grow(Tokenizer.load(extended()), "model", out="grown")
    index, values = read("grown/model.safetensors.index.json"), 2 * (SIZE + 4) * 8 + 5
    assert index["metadata"] == {"total_size": 2 * values, "total_parameters": values}
    assert index["weight_map"].items() >= places.items()
    assert all(key in load_file(f"grown/{name}") for key, name in index["weight_map"].items())
    assert Path("grown/b.safetensors").read_bytes() == Path("model/b.safetensors").read_bytes()
    assert safe_open("grown/model-1.safetensors", "np").metadata()["own"] == "kept"


@pytest.mark.parametrize("kind", ["llama", "qwen3", "gemma2", "cohere", "gpt2", "lfm2", "unheard"])
def test_a_head_is_untied_only_where_every_stack_would_use_it(kind):
    save_model(model_type=kind)
    grown = models.grow(Tokenizer.load(extended()), "model", out="grown")
    is_tied = kind not in ("llama", "qwen3")
    assert (grown.tied, read("grown/config.json")["tie_word_embeddings"]) == (is_tied, is_tied)
    assert (HEAD in load_file("grown/model.safetensors")) != is_tied


def test_a_model_with_no_head_is_tied_whatever_its_outer_config_says():
    save_model(
        model_type="own", tie_word_embeddings=False, text_config={"tie_word_embeddings": True}
    )
    assert models.grow(Tokenizer.load(extended()), "model", out="grown").tied


def test_sizes_are_patched_in_nested_configs_and_nothing_else_is():
    text = {"vocab_size": 384, "unpadded_vocab_size": SIZE, "max_position_embeddings": 384}
    more = {"text_config": text, "audio_config": {"vocab_size": 340, "eos_token_id": SIZE + 1}}
    save_model(rows=384, model_type="own", quantization_config=None, pad_token_id=-1, **more)
    store = extended()
    store.extend(specials=[f"<|{n}|>" for n in range(60)])
    models.grow(Tokenizer.load(store), "model", out="grown")
    text |= {"vocab_size": 512, "unpadded_vocab_size": SIZE + 64}
    changes = {"vocab_size": 512, "text_config": text}
    changes["tokstage_fingerprint"] = store.info().fingerprint
    assert read("grown/config.json") == read("model/config.json") | changes


def test_a_token_that_only_the_config_names_keeps_its_id_and_its_row(cli):
    save_model(rows=384)
    audio = {SIZE: {"content": "<|audio|>", "special": True}}
    edit("model/tokenizer_config.json", added_tokens_decoder=audio)
    extended()
    cli(*GROW)
    assert AutoTokenizer.from_pretrained("grown").encode("<|audio|>") == [SIZE]
    before, after = (load_file(f"{n}/model.safetensors")[EMBEDDING] for n in ("model", "grown"))
    assert (len(after), after[SIZE].tobytes()) == (384, before[SIZE].tobytes())

    Path("tokstage.db").unlink()
    extended(saved("llama-bpe", "without"))
    assert f"'<|audio|>' as ID {SIZE}" in cli(*GROW[:3], "--out=no", code=1).stderr


@pytest.mark.parametrize("command", [GROW, ["db", "export", "grown", "--format=transformers"]])
def test_a_model_keeps_its_own_roles_and_template_beside_its_siblings_store(cli, command):
    zephyr = "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}{{ eos_token }}{% endfor %}"
    own = {"eos_token": "<|turn|>", "pad_token": "</s>", "bos_token": None, "padding_side": "left"}
    save_model(rows=384, eos_token_id=SIZE - 2, pad_token_id=-1)
    edit("model/tokenizer_config.json", chat_template=zephyr, **own)
    edit("model/generation_config.json", eos_token_id=SIZE - 2)
    store = extended(saved("llama-bpe", "base"))
    if "export" in command:
        shutil.copytree("model", "grown")
        edit("grown/config.json", tokstage_fingerprint=store.info().fingerprint)
    cli(*command)
    theirs = AutoTokenizer.from_pretrained("grown")
    assert {key: getattr(theirs, key) for key in own} == own
    assert (theirs.chat_template, len(theirs)) == (zephyr, SIZE + 4)
    for name in ("config.json", "generation_config.json"):
        assert read(f"grown/{name}")["eos_token_id"] == SIZE - 2
    assert all("untrained" in each for each in models.check(Tokenizer.load(store), "grown").faults)


def test_a_rebase_maps_every_id_in_every_config():
    save_model()
    ours = extended(specials=["<|stop|>"])
    models.grow(Tokenizer.load(ours), "model", out="ours")

    def settings(stop, word):
        named = {"eos_token_id": [0, stop], "suppress_tokens": [word], "max_length": SIZE}
        named |= {"bad_words_ids": [[word, 5]], "sequence_bias": [[[word], SIZE]]}
        return named | {"text_config": {"image_token_index": stop}}

    for name in ("generation_config.json", "processor_config.json"):
        edit(f"ours/{name}", **settings(SIZE, SIZE + 1))
    edit("ours/added_tokens.json", **{"<|stop|>": SIZE})
    theirs = Store.import_file("theirs.db", ours, at=1)
    theirs.extend(tokens=[" wombat"], stages=2)
    joined = Tokenizer.load(ours.rebase(theirs, out="joined.db", remap="map.npy"))
    models.grow(joined, "ours", out="joined", remap="map.npy")
    stop, word = np.load("map.npy")[SIZE : SIZE + 2].tolist()
    assert stop != SIZE
    for name in ("generation_config.json", "processor_config.json"):
        assert read(f"joined/{name}") == settings(stop, word)
    assert read("joined/added_tokens.json") == {"<|stop|>": stop}
    new_ids = read("joined/tokstage.json")["changes"][-1]["new_ids"]
    assert sorted([*new_ids, *np.load("map.npy")]) == list(range(joined.vocab_size))
    assert "--remap FILE" in Path("joined/README.md").read_text()


def test_untrained_rows_are_told_until_the_model_is_saved_again(cli):
    shape = dict.fromkeys(
        ["num_attention_heads", "intermediate_size", "max_position_embeddings"], 1
    )
    save_model(hidden_size=8, num_hidden_layers=0, rms_norm_eps=1e-6, **shape)
    extended()
    assert "4 rows are untrained" in cli(*GROW).stderr
    assert "has 4 untrained rows" in cli("model", "check", "grown", code=1).stderr
    assert (
        "has 4 untrained rows"
        in cli("db", "export", "a.gguf", "--format=gguf", "--model=grown").stderr
    )
    assert "with a corpus" in cli("model", "grow", "grown", "--out=again", code=1).stderr
    save_file(load_file("grown/model.safetensors"), "grown/model.safetensors")
    cli("model", "check", "grown")


def test_the_card_and_the_record_say_what_was_done_and_name_no_path(cli, monkeypatch):
    save_model()
    Path("model/README.md").write_text("---\nlicense: mit\nbase_model: older\n---\n# Ours\n")
    store, folder = extended(), Path("model").resolve()
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, name: folder / name)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: folder)
    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda _: ["onnx/a.onnx"])
    cli("model", "grow", "maker/model", "--out", Path("grown").resolve(), "--tied")
    store.extend(specials=["<|new|>"])
    cli("model", "grow", Path("grown").resolve(), "--out=again")

    card, record = Path("again/README.md").read_text(), read("again/tokstage.json")
    assert card.startswith("---\nlicense: mit\nbase_model: maker/model\n---\n# Ours\n")
    first, second = record["changes"]
    assert first["command"] == "tokstage model grow maker/model --out DIR --tied"
    assert (record["base_model"], first["left_out"]) == ("maker/model", ["onnx/"])
    assert (sum(first["added"].values()), second["added"]) == (4, {"special": 1})
    assert (second["old_vocab_size"], second["vocab_size"]) == (SIZE + 4, SIZE + 5)
    assert all(each["command"] in card and each["fingerprint"] in card for each in (first, second))
    assert card.count("The new rows are untrained") == 2
    assert str(folder.parent) not in card + json.dumps(record)


def cut_short(path):
    Path(path).write_bytes(Path(path).read_bytes()[:-9])


def with_pickles(name):
    Path("model/model.safetensors").unlink()
    edit("model/pytorch_model.bin.index.json", weight_map={EMBEDDING: name})


def with_index(**places):
    Path("model/model.safetensors").rename("model/a.safetensors")
    edit("model/model.safetensors.index.json", weight_map={EMBEDDING: "a.safetensors", **places})


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda: cut_short("model/model.safetensors"), "is damaged or cut short"),
        (lambda: Path("model/model.safetensors").unlink(), "model.safetensors"),
        (lambda: Path("model/model.safetensors").rename("model/pytorch_model.bin"), "cut short"),
        (lambda: with_pickles("a.bin"), "a.bin is missing"),
        (lambda: with_index(b="b.safetensors"), "b.safetensors is missing"),
        (lambda: with_index(b="a.safetensors"), "lacks the weights b"),
        (lambda: with_index(b="../b.safetensors"), "lists no files beside it"),
    ],
)
def test_damaged_weights_fail_a_check_and_a_growth(cli, damage, cause):
    save_model()
    extended()
    cli("model", "check", "model")
    damage()
    for command in (["model", "check", "model"], GROW):
        assert cause in cli(*command, code=1).stderr
    assert not Path("grown").exists()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (
            lambda: save_model({"layers.0.router": random(SIZE, 2)}),
            "has the tensor layers.0.router",
        ),
        (lambda: save_model({EMBEDDING: random(SIZE, 8, dtype="i1")}), "is quantized"),
        (lambda: save_model({"a": random(2, dtype=ml_dtypes.float8_e4m3fn)}), "is quantized"),
        (lambda: save_model(quantization_config={"bits": 4}), "is quantized"),
        (lambda: save_model(rows=384, image_token_id=SIZE + 1), f"ID {SIZE + 1} as image_token_id"),
        (lambda: save_model(audio_config={"vocab_offset": 300}), "counts on a range of IDs"),
        (lambda: (save_model(), edit("model/tokstage.json", changes=3)), "no list of changes"),
        (lambda: save_model(rows=300), "too few for the 329 IDs of its own tokenizer"),
        (
            lambda: (save_model(), save_file({"w": random(8, SIZE)}, "model/draft.safetensors")),
            "draft.safetensors is not among the model's weights",
        ),
        (lambda: (save_model(), Path("model/NOTICE").symlink_to("gone")), "NOTICE cannot be read"),
    ],
)
def test_what_is_unclear_is_refused_in_one_line(cli, make, cause):
    make()
    extended()
    message = cli(*GROW, code=1).stderr
    assert (cause in message, message.count("\n")) == (True, 1), message
    assert sorted(path.name for path in Path().iterdir()) == ["model", "tokstage.db"]


@pytest.mark.parametrize(
    ("file", "change", "difference"),
    [
        ("tokenizer_config.json", {"padding_side": "left"}, "its padding_side"),
        ("tokenizer_config.json", {"eos_token": "<s>"}, "its special_tokens_map"),
        ("tokenizer.json", {"normalizer": {"type": "Lowercase"}}, "the IDs of .Hello"),
    ],
)
def test_nothing_is_published_that_auto_tokenizer_reads_otherwise(
    monkeypatch, file, change, difference
):
    from tokstage.models.patching import FolderCopy

    def write(self, contents, real=FolderCopy.write):
        real(self, contents | {file: contents[file] | change})

    save_model()
    monkeypatch.setattr(FolderCopy, "write", write)
    with pytest.raises(ModelError, match=f"{difference}.* would differ"):
        models.grow(Tokenizer.load(extended()), "model", out="grown")
    assert not Path("grown").exists()


def test_a_full_disk_or_a_kill_leaves_out_as_it_was(cli, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    save_model()
    extended()
    Path("grown").mkdir()
    before = files_here()
    code = "import os, sys, tokstage.models.card as card; from tokstage.commands import main; "
    code += "sys.modules['torch'] = None; "
    code += "card.record_change = lambda *_: os.kill(os.getpid(), 9); main()"
    assert subprocess.run([sys.executable, "-c", code, *GROW]).returncode == -signal.SIGKILL
    assert not any(Path("grown").iterdir())
    monkeypatch.setattr("tokstage.models.patching.write_file", fail)
    assert "No space left" in cli(*GROW, code=1).stderr
    assert files_here() == before
