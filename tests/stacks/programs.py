"""The real programs. Each takes an exported folder and texts, and gives IDs and decoded text.

`.ci/stacks` installs them all and sets TOKSTAGE_STACKS, under which a missing one is a failure.
"""

import json
import os
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from benchmarks import serving

HOME = os.environ.get("TOKSTAGE_STACKS")

TOKENIZERS = """
import json, sys, tokenizers
assert tokenizers.__version__.startswith(sys.argv[2]), tokenizers.__version__
theirs = tokenizers.Tokenizer.from_file(sys.argv[1])
theirs = theirs.compile() if hasattr(theirs, "compile") else theirs
rows = [list(each.ids) for each in theirs.encode_batch(json.load(sys.stdin))]
print(json.dumps([[ids, theirs.decode(ids, skip_special_tokens=False)] for ids in rows]))
"""


def require(is_there, name):
    if not is_there:
        (pytest.fail if HOME else pytest.skip)(f"{name} is not installed; .ci/stacks installs it")


def module(name):
    require(find_spec(name), name)
    return import_module(name)


def installed(name, path):
    require(HOME and Path(HOME, path).exists(), name)
    return Path(HOME, path)


def run(command, texts, **variables):
    done = subprocess.run(
        command, input=json.dumps(texts), capture_output=True, text=True, env=os.environ | variables
    )
    assert done.returncode == 0, done.stderr[-300:]
    return list(map(tuple, json.loads(done.stdout)))


def tokenizers_0(folder, texts):
    return run([sys.executable, "-c", TOKENIZERS, folder / "tokenizer.json", "0."], texts)


def tokenizers_1(folder, texts):
    path = installed("tokenizers 1.x", "tokenizers-1")
    command = [sys.executable, "-c", TOKENIZERS, folder / "tokenizer.json", "1."]
    return run(command, texts, PYTHONPATH=str(path))


def auto_tokenizer(folder):
    tokenizer = module("transformers").AutoTokenizer.from_pretrained(folder)
    assert tokenizer.is_fast
    return tokenizer


def transformers(folder, texts):
    theirs = auto_tokenizer(folder)
    return [(ids, theirs.decode(ids)) for ids in theirs(texts)["input_ids"]]


def javascript(folder, texts):
    modules = installed("@huggingface/tokenizers", "node_modules")
    return run(["node", Path(__file__).with_name("tokenizers.mjs"), modules, folder], texts)


def llguidance(folder, texts):
    module("llguidance")
    theirs = import_module("llguidance.hf").from_tokenizer(auto_tokenizer(folder))
    rows = [theirs.tokenize_str(text) for text in texts]
    return [(ids, theirs.decode_str(ids)) for ids in rows]


def xgrammar(folder, texts):
    """It does not encode, but it must see the right bytes behind each ID."""
    theirs = auto_tokenizer(folder)
    table = module("xgrammar").TokenizerInfo.from_huggingface(theirs).decoded_vocab
    return [(ids, b"".join(table[id] for id in ids).decode()) for ids in theirs(texts)["input_ids"]]


def llama_server(model):
    program = installed("llama.cpp", "llama.cpp/bin/llama-server")
    return serving.llama_server(program, model, "-ctk", "f32", "-ctv", "f32")


def llama_cpp(folder, texts):
    """Only its server decodes, and that needs a model."""
    with llama_server(folder / "model.gguf") as post:
        rows = [post("tokenize", content=text, parse_special=True)["tokens"] for text in texts]
        return [(ids, post("detokenize", tokens=ids)["content"]) for ids in rows]


def tiny_llama(vocab_size, **changes):
    module("torch").manual_seed(0)
    library = module("transformers")
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    shape |= {"num_attention_heads": 2, "max_position_embeddings": 256}
    ids = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    return library.LlamaForCausalLM(
        library.LlamaConfig(vocab_size=vocab_size, **ids | shape | changes)
    )


def export_all(store, folder):
    store.export(folder, format="transformers")
    if HOME:
        tiny_llama(store.info().vocab_size, tie_word_embeddings=True).save_pretrained(
            folder / "model"
        )
        store.export(folder / "model.gguf", format="gguf", model=folder / "model")
        shutil.rmtree(folder / "model")
    return folder


PROGRAMS = [tokenizers_0, tokenizers_1, transformers, javascript, llguidance, xgrammar, llama_cpp]
