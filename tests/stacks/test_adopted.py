"""Real tokenizers, adopted and grown, on real text and in the real programs."""

import sys
from contextlib import chdir
from pathlib import Path

import pytest

from tests.operations.test_retiring import NAME, TICKET, planted
from tests.profiles.adopted.tiny import NEW_TEXT, PIECES, reference
from tests.stacks.originals import SOURCES
from tests.stacks.programs import installed, llama_server, module, run, tiny_llama
from tests.support import FRAGMENTS
from tokstage import Store, Tokenizer
from tokstage.formats.hub import tokenizer_file

pytestmark = pytest.mark.filterwarnings("ignore::tokstage.errors.UnknownCharacterWarning")

AUTO = """
import importlib.util, json, sys
from transformers import AutoTokenizer
assert not importlib.util.find_spec("tokstage")
t = AutoTokenizer.from_pretrained(sys.argv[1])
rows = t(json.load(sys.stdin), add_special_tokens=False)["input_ids"]
print(json.dumps([*rows, [t.bos_token_id, t.eos_token_id, t.unk_token_id, t.chat_template]]))
"""
OURS = """
import json, sys, tokenizers, tokstage
assert tokenizers.__version__.startswith("1.")
rows = tokstage.Tokenizer.load(sys.argv[1]).encode_batch(json.load(sys.stdin))
print(json.dumps([row.tolist() for row in rows]))
"""


@pytest.fixture(scope="module")
def texts(corpora):
    installed("the real tokenizers", "makers")
    files = sorted(corpora.glob("*/test/*"))
    ends = [*PIECES, *FRAGMENTS]
    awkward = [
        f"{a} of the{b}{a}, and{b} self.{a}" for a in ends for b in PIECES if b != "<s>" != a
    ]
    return [path.read_bytes().decode("utf-8-sig") for path in files] + [*awkward, NEW_TEXT]


@pytest.fixture(scope="module", params=[name for name in SOURCES if name != "roberta"])
def real(request, tmp_path_factory, corpora, texts):
    folder = tmp_path_factory.mktemp(request.param)
    with chdir(folder):
        source = SOURCES[request.param](folder / "original")
    store = Store.adopt(folder / "a.db", source)
    store.extend([corpora / "docs/train", corpora / "zh/train"], add=1500, sample_size="1MB")
    store.extend(
        [corpora / "code/train", corpora / "udhr/train"],
        add=1500,
        sample_size="1MB",
        specials=["<|new|>"],
    )
    store.export(folder / "exported", format="transformers")
    tok = Tokenizer.load(store)
    return store, source, folder, [ids.tolist() for ids in tok.encode_batch(texts)]


def test_version_1_is_the_original_and_later_ids_give_it_back(real, texts):
    store, source, _, rows = real
    expected = list(map(reference(tokenizer_file(source, "adopt").parent), texts))
    assert [ids.tolist() for ids in Tokenizer.load(store, 1).encode_batch(texts)] == expected
    assert list(map(Tokenizer.load(store).original_ids, rows)) == expected
    assert sum(map(len, rows)) < 0.95 * sum(map(len, expected))


@pytest.mark.parametrize("venv", ["transformers-4", "transformers-5"])
def test_the_folder_gives_our_ids_without_tokstage(real, texts, venv):
    store, source, folder, rows = real
    original = module("transformers").AutoTokenizer.from_pretrained(source)
    specials = Tokenizer.load(store).specials
    plain = [n for n, text in enumerate(texts) if not any(each in text for each in specials)]
    command = [installed(venv, f"{venv}/bin/python"), "-c", AUTO, folder / "exported"]
    *theirs, roles = run(command, [texts[n] for n in plain])
    assert list(map(list, theirs)) == [rows[n] for n in plain]
    ids = original.bos_token_id, original.eos_token_id, original.unk_token_id
    assert roles == (*ids, original.chat_template)


def test_tokenizers_1_is_the_same_engine(real, texts):
    store, _, _, rows = real
    path = str(installed("tokenizers 1.x", "tokenizers-1"))
    assert (
        list(map(list, run([sys.executable, "-c", OURS, store.path], texts, PYTHONPATH=path)))
        == rows
    )


@pytest.mark.parametrize("route", ["folder", "converted"])
def test_llama_cpp_gives_the_ids_of_stage_2_and_decodes_phrases(real, corpora, route):
    store, _, folder, _ = real
    tok = Tokenizer.load(store)
    if route == "converted" and tok.vocab_size > 100_000:
        pytest.skip(
            "gguf takes a minute to read so large a vocabulary, and the others show the same"
        )
    shape = {"bos_token_id": None, "eos_token_id": None, "pad_token_id": None}
    tiny_llama(tok.vocab_size, tie_word_embeddings=True, **shape).save_pretrained("model")
    store.export("a.gguf", format="gguf", model="model")
    if route == "converted":
        as_the_converter_writes("a.gguf", "plain.gguf", store)
        Path("a.gguf").unlink()
        store.export("a.gguf", format="gguf", model="plain.gguf")
    files = [sorted(corpora.glob(f"{name}/test/*"))[3] for name in ("docs", "code", "zh")]
    with llama_server("a.gguf") as post:
        for text in ("A " + path.read_text()[:20_000] for path in files):
            theirs, ours = post("tokenize", content=text)["tokens"], tok.encode(text)
            assert post("detokenize", tokens=ours)["content"].lstrip(" ") == text
            assert tok.original_ids(theirs) == tok.original_ids(ours)
            assert len(theirs) < len(tok.original_ids(ours))
            if "sentencepiece" not in folder.name:  # whose phrases are merges
                parts = [t.recipe if t.stage == 3 else [t.id] for t in map(tok.token, ours)]
                assert theirs == [id for some in parts for id in some]


@pytest.mark.parametrize("language", ["tel", "amh", "sin"])
def test_a_script_that_was_spelled_in_bytes_takes_under_half_the_ids(corpora, language):
    store = Store.adopt("a.db", SOURCES["sentencepiece"]("original"))
    store.extend(corpora / f"udhr/train/{language}.txt", add=2000)
    tok, text = Tokenizer.load(store), (corpora / f"udhr/test/{language}.txt").read_text()
    ids, before = tok.encode(text), reference("original")(text)
    assert tok.original_ids(ids) == before
    assert len(ids) < len(before) / 2


def as_the_converter_writes(grown, plain, store):
    """The same model with version 1's tokenizer, and padding for the other rows."""
    gguf, size = module("gguf"), store.info(at=1).vocab_size
    store.export("first.gguf", format="gguf", at=1)
    model, first = gguf.GGUFReader(grown), gguf.GGUFReader("first.gguf")
    missing = range(size, store.info().vocab_size)
    padding = {"tokens": [f"[PAD{id}]" for id in missing], "scores": [-1000.0] * len(missing)}
    padding["token_type"] = [int(gguf.TokenType.UNUSED)] * len(missing)
    writer = gguf.GGUFWriter(plain, "llama")
    for name, field in (model.fields | first.fields).items():
        if not name.startswith(("GGUF.", "general.architecture", "tokstage.")):
            value, more = field.contents(), padding.get(name.removeprefix("tokenizer.ggml."))
            writer.add_key_value(name, value + more if more else value, field.types[0])
    for tensor in model.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize("kind", ["literal", "llama-bpe", "mistral"])
def test_llama_cpp_gives_no_retired_id(kind):
    store = planted(kind)
    retired = {token.id for token in store.retire(match=NAME).retired}
    tok = Tokenizer.load(store)
    tiny_llama(tok.vocab_size).save_pretrained("model")
    for each in (store, store.redact(out="clean.db")):
        each.export("a.gguf", format="gguf", model="model")
        with llama_server("a.gguf") as post:
            ids = post("tokenize", content=TICKET)["tokens"]
        assert (retired & set(ids), tok.decode(ids)) == (set(), TICKET)
    escaped = "".join(f"\\x{byte:02x}" for byte in b"Vantrell").encode()
    assert not any(name in Path("a.gguf").read_bytes() for name in (b"Vantrell", escaped))
