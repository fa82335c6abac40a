"""Every program gives our IDs for a `literal` export, and decodes them to the text."""

import os
import random
import re
from pathlib import Path

import pytest

from tests.engine.test_twins import KNOWN
from tests.stacks.programs import HOME, PROGRAMS, auto_tokenizer, export_all, tokenizers_0
from tests.support import FRAGMENTS, PLAYING, literal_with
from tokstage import Store, Tokenizer
from tokstage.formats.vocabulary_file import serialize

PITFALLS = [
    *["a  \n\tb ", " a", "a\r\nb\r", "a\u00a0b", "a\u2028b", "a\x85b", "a\0b", "x▁y", "##x", "Ġ"],
    *[
        "say <EOS> <WORD_BOUND> <UNK>",
        "किताब",
        "น้ำ",
        "e\u0301",
        "❤️ ok",
        "🧑\u200d🌾",
        "a\U0001e4d0b",
    ],
    *[
        "a'é a",
        "é🦉x",
        "[/bold]",
        "\x1b[2J",
        "</script>",
        "=1+1",
        "'; --",
        "z" * 10_000,
        "a\ufeffb",
    ],
]
SIZES = os.environ.get("TOKSTAGE_STACK_SIZES", "8000 32000").split()
programs = pytest.mark.parametrize("program", PROGRAMS)


def differences(program, store, folder, texts):
    tok = Tokenizer.load(store)
    ours = [(tok.encode(text, allowed_special="all"), text) for text in texts]
    return [a[1][:60] for a, b in zip(ours, program(folder, texts), strict=True) if a != b]


@pytest.fixture(scope="module", params=["twin", "wide"])
def awkward(request, tmp_path_factory):
    """Has the syntax of regular expressions, tokens nested 128 deep, and an awkward special."""
    folder = tmp_path_factory.mktemp("awkward")
    corpus = [KNOWN, *PITFALLS * 3, *[r"(?i:a) \A\z\p{L} [^a-z&&b] $^.|/ <|t|>"] * 3]
    corpus += [f"{' ' * n}x{n}" for n in range(130)] * 2
    store = Store.build(
        folder / "a.db", texts=corpus, profile="literal", free=True, max_token_bytes=128
    )
    twin = next(
        data for data in Tokenizer.load(store).token_bytes() if re.fullmatch(rb"[!-~]{4}", data)
    )
    store.extend(
        specials=["<|x|>", twin.decode() if request.param == "twin" else "<｜User｜>"], add=3
    )
    return store, export_all(store, folder / "out"), corpus


@programs
def test_awkward_tokens_and_texts(awkward, program):
    store, folder, corpus = awkward
    jumbles = ["".join(random.Random(n).choices([*FRAGMENTS, "<|x|>"], k=60)) for n in range(100)]
    assert differences(program, store, folder, [*corpus, *jumbles, "a<｜User｜>b"]) == []


@pytest.fixture(
    scope="module",
    params=[(n, s) for n in ("novels", "docs", "code", "udhr", "zh") for s in SIZES],
    ids="-".join,
)
def real(request, tmp_path_factory):
    if not HOME:
        pytest.skip("this takes minutes; .ci/stacks runs it")
    name, size = request.param
    corpus, folder = request.getfixturevalue("corpora") / name, tmp_path_factory.mktemp(name)
    store = Store.build(folder / "a.db", corpus / "train", profile="literal", vocab_size=int(size))
    texts = [path.read_bytes().decode("utf-8-sig") for path in (corpus / "test").iterdir()]
    return store, export_all(store, folder / "out"), texts + PITFALLS


@programs
def test_real_text(real, program):
    assert differences(program, *real) == []


def test_a_trie_that_is_cut_in_several_still_gives_the_longest_match(monkeypatch, awkward):
    monkeypatch.setattr("tokstage.formats.tokenizer_json._MOST_STATES", 7)
    store, _, corpus = awkward
    store.export("cut", format="transformers")
    assert differences(tokenizers_0, store, Path("cut"), corpus) == []


def test_a_token_spelled_like_a_special_keeps_its_id_and_its_text():
    Path("a.jsonl").write_bytes(serialize(literal_with("<s>")))
    store = Store.import_file("a.db", "a.jsonl")
    store.export("out", format="transformers")
    store.extend(specials=["<s>"], digits=1)
    store.export("out", format="transformers")
    theirs = auto_tokenizer("out")
    assert (theirs.encode("<s>"), len(theirs)) == ([262], 263)
    assert theirs.decode([261, 262], skip_special_tokens=True) == "<s>"


def test_two_stages_of_exact_load_from_their_folder(cli, store):
    assert (
        "not in JavaScript"
        in cli("db", "export", "out", "--format=transformers", "--add-bos").stderr
    )
    theirs, ids = auto_tokenizer("out"), Tokenizer.load(store).encode("the cat ran.", bos=True)
    assert theirs.encode("the cat ran.") == ids
    assert theirs.decode(ids, skip_special_tokens=True) == "the cat ran."
    store.extend(texts=[PLAYING], stages=3, add=30)
    assert "--profile literal" in cli("db", "export", "out", "--format=transformers", code=1).stderr
    assert "--profile literal" in cli("db", "export", "a.gguf", "--format=gguf", code=1).stderr
