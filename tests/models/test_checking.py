"""A model's folder against the store. Only headers are read, so no torch is needed."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from transformers import AutoTokenizer

from tests.support import PLAYING, files_here
from tokstage import Store, Tokenizer, models, write_shards
from tokstage.errors import MissingExtraError

EXPORT = ["db", "export", "model", "--format=transformers"]
GGUF = ["db", "export", "a.gguf", "--format=gguf", "--model=model"]


@pytest.fixture
def store():
    specials = ["<|im_start|>", "<|im_end|>"]
    return Store.build(
        "tokstage.db", texts=[PLAYING], profile="literal", vocab_size=370, specials=specials
    )


def save_model(rows, **config):
    Path("model").mkdir(exist_ok=True)
    save_file({"model.embed_tokens.weight": np.zeros((rows, 2), "f4")}, "model/model.safetensors")
    shape = {
        "hidden_size": 2,
        "num_attention_heads": 1,
        "num_hidden_layers": 0,
        "rms_norm_eps": 1e-6,
    }
    shape |= {"intermediate_size": 2, "max_position_embeddings": 8, "tie_word_embeddings": True}
    content = {"model_type": "llama", "vocab_size": rows, "bos_token_id": 1, "eos_token_id": 2}
    Path("model/config.json").write_text(json.dumps(shape | content | config))


def edit(name, **changes):
    path = Path("model", name)
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def with_template_files(source):
    Path("model/additional_chat_templates").mkdir()
    for name in ("chat_template", "additional_chat_templates/tool_use"):
        Path("model", f"{name}.jinja").write_text(source)


def test_an_export_stamps_the_model_and_makes_it_stop_and_touches_nothing_else(cli, store):
    save_model(384)
    Path("model/generation_config.json").write_text('{"temperature": 0.5, "eos_token_id": 2}')
    before = files_here()
    cli(*EXPORT, "--chat-template=chatml")
    cli(*EXPORT)
    config, generation = (
        json.loads(Path("model", f"{n}config.json").read_text()) for n in ("", "generation_")
    )
    ids = {"bos_token_id": 2, "pad_token_id": 0, "eos_token_id": [3, 6]}
    stamp = {"tokstage_fingerprint": store.info().fingerprint}
    assert config == json.loads(before[Path("model/config.json")]) | ids | stamp
    assert generation == {"temperature": 0.5} | ids
    assert "<|im_start|>" in AutoTokenizer.from_pretrained("model").chat_template
    changed = {path.name for path, data in files_here().items() if before.get(path) != data}
    assert changed == {
        "config.json",
        "generation_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
    }
    store.extend(texts=["quiz quiz"], add=1)
    found = json.loads(cli("model", "check", "model", "--json").stdout)
    assert (found["ok"], found["vocab_size"], found["unchecked"]) == (True, 370, [])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            lambda: edit("config.json", tokstage_fingerprint="ab" * 32),
            "is stamped with the vocabulary abab",
        ),
        (lambda: edit("config.json", vocab_size=400), "a vocab_size of 400"),
        (lambda: edit("config.json", bos_token_id=1), "the bos_token_id 1, which is '<UNK>'"),
        (lambda: edit("generation_config.json", eos_token_id=3), "would not stop at <|im_end|>"),
        (lambda: edit("generation_config.json", eos_token_id=[6, 999]), "999, which is no token"),
        (
            lambda: edit("tokenizer_config.json", chat_template="<|x|>{{ messages }}"),
            "--special '<|x|>'",
        ),
        (lambda: with_template_files("<|x|>{{ messages }}"), "--special '<|x|>'"),
        (lambda: edit("tokenizer_config.json", tokstage_fingerprint="ab"), "another stamp"),
        (lambda: edit("tokenizer.json", pre_tokenizer=None), "other rules for splitting"),
        (
            lambda: save_model(
                300, tokstage_fingerprint=Store.open("tokstage.db").info().fingerprint
            ),
            "300 rows",
        ),
    ],
)
def test_check_names_each_cause(cli, store, damage, cause):
    save_model(370)
    cli(*EXPORT, "--chat-template=chatml")
    damage()
    assert cause in cli("model", "check", "model", code=1).stderr


@pytest.mark.slow
def test_check_takes_shards_of_the_models_version_or_an_earlier_one_and_imports_no_torch(
    cli, store
):
    save_model(384)
    cli(*EXPORT)
    write_shards(Tokenizer.load(store), texts=[PLAYING], out="fit")
    store.extend(texts=["quiz quiz"], add=1)
    write_shards(Tokenizer.load(store), texts=[PLAYING], out="later")
    assert "later was encoded" in cli("model", "check", "model", "--shards=later", code=1).stderr
    code = "import sys; sys.modules['torch'] = None; from tokstage.commands import main; main()"
    subprocess.run(
        [sys.executable, "-c", code, "model", "check", "model", "--shards=fit"], check=True
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "model", "grow", "model", ".", "--out=a"], capture_output=True
    )
    assert (done.returncode, b"extra [models]" in done.stderr) == (1, True)


@pytest.mark.parametrize("command", [EXPORT, GGUF])
@pytest.mark.parametrize(
    ("rows", "cause"), [(370, "embedding of 370 rows"), (384, "rows are untrained")]
)
def test_an_export_refuses_a_model_that_does_not_know_the_new_ids(cli, store, command, rows, cause):
    save_model(rows)
    cli(*EXPORT)
    store.extend(texts=["quiz quiz quokka quokka"], add=2)
    before = files_here()
    message = cli(*command, code=1).stderr
    assert cause in message
    assert "tokstage model grow" in message
    assert files_here() == before
    cli(*command, "--at=1")


def test_a_model_that_was_resized_by_hand_is_taken_once_it_is_stamped(cli, store):
    save_model(370)
    cli(*EXPORT)
    old, change = store.info().fingerprint, store.extend(texts=["quiz quiz"], add=1)
    save_model(change.vocab_size, tokstage_fingerprint=old)
    assert "tokstage.models.stamp" in cli(*EXPORT, code=1).stderr
    save_model(change.vocab_size, tokstage_fingerprint=change.fingerprint)
    cli(*EXPORT)
    assert models.check(Tokenizer.load(store), "model").vocab_size == 371


@pytest.mark.parametrize("command", [EXPORT, GGUF])
def test_a_token_from_add_tokens_is_named(cli, store, command):
    save_model(370)
    cli(*EXPORT)
    theirs = AutoTokenizer.from_pretrained("model")
    theirs.add_tokens(["wombat"])
    theirs.save_pretrained("model")
    save_model(371)
    assert "the token 'wombat' as ID 370" in cli(*command, code=1).stderr


def test_a_checkpoint_with_no_tokenizer_is_judged_by_its_stamp(cli, store):
    save_model(370)
    assert "could not be checked" in cli(*GGUF).stderr
    save_model(370, tokstage_fingerprint="ab" * 32)
    assert "is stamped with" in cli(*GGUF, code=1).stderr


@pytest.mark.parametrize("name", ["compare", "fold_rows", "grow_embeddings", "share_rows"])
def test_what_needs_torch_says_how_to_install_it(monkeypatch, name):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(MissingExtraError, match=r"needs the package torch.*extra \[models\]"):
        getattr(models, name)
