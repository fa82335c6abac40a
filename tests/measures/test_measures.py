"""The audit, comparisons, and the curve of sizes."""

import json

import pytest
import tokenizers

from tests.corpus.test_reading import saved
from tests.learn.test_steering import prose
from tests.support import BARE_FLAGS, literal_with, vocabulary_of
from tokstage import Store, Tokenizer, audit, compare
from tokstage.errors import VocabularyError
from tokstage.measures import comparing


def found_by(tok, texts):
    findings = audit(tok, texts=texts).findings
    return {kind: [token[1:] for token in tokens] for kind, _, _, tokens in findings}


def test_each_kind_of_token_is_found():
    tok = Tokenizer(
        literal_with(" the", " ox", " yak", " key", "a@b.org", "555-010-0199", "/home/a")
    )
    assert found_by(tok, [" the" * 9 + " ox" + " key" * 50, "", " the ox"]) == {
        "unused": [(" yak", 0, 0), ("a@b.org", 0, 0), ("555-010-0199", 0, 0), ("/home/a", 0, 0)],
        "rare": [(" ox", 2, 2)],
        "one_document": [(" key", 50, 1)],
        "unreachable": [],
        "personal": [("a@b.org", 0, 0), ("555-010-0199", 0, 0), ("/home/a", 0, 0)],
    }
    assert found_by(tok, [" key" * 50])["one_document"] == []


def test_a_document_of_many_chunks_is_one_document():
    tok = Tokenizer(literal_with(" key"))
    assert found_by(tok, [" key" * 700_000, "a"])["one_document"] == [(" key", 700_000, 1)]


def test_a_shadowed_composition_is_unreachable():
    base = vocabulary_of("a b c", words=0)
    a, b, c = map(base.char_ids.get, "abc")
    grown = base.extended([("composition", (a, b)), ("composition", (b, c))], 3).extended(
        [("piece", "ab")], 3
    )
    assert found_by(Tokenizer(grown), ["a"])["unreachable"] == [("ab", 0, 0)]


def test_the_command_names_the_flag_and_escapes_the_tokens(cli):
    Store.build("tokstage.db", texts=["\x1b[2Jab" * 9], profile="literal")
    shown = cli("audit", "-", input="ox" * 30).stdout
    assert "To get fewer, use --min-count 10 or a smaller --vocab-size and --digits 1." in shown
    assert "\x1b" not in cli("audit", "-", "--top=999", input="ox").stdout
    assert (
        json.loads(cli("audit", "-", "--json", input="ox").stdout)["findings"][0]["kind"]
        == "unused"
    )


@pytest.fixture
def rivals(store):
    """Beside the store: its file, and a tokenizer that gives each word one ID."""
    store.export("v.jsonl")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "the": 1}, unk_token="?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    words.enable_truncation(1)
    saved(words.to_str().encode(), "model/tokenizer.json")
    for name, text in {"a/x/1": "the the", "a/2": "the", "b/1": "oh the", "top": ""}.items():
        saved(text.encode(), f"corpus/{name}")


def test_each_top_folder_is_counted_with_each_tokenizer(cli, rivals):
    result = cli("compare", "corpus", "--with", "v.jsonl", "model", "--json")
    found = json.loads(result.stdout)
    assert [
        (part["folder"], part["bytes"], part["words"], [each["ids"] for each in part["spending"]])
        for part in [*found["folders"], found["total"]]
    ] == [
        ("a", 10, 3, [3, 3, 3]),
        ("b", 6, 2, [4, 4, 2]),
        ("corpus", 0, 0, [0, 0, 0]),
        ("all", 16, 5, [7, 7, 5]),
    ]
    assert found["total"]["spending"][2] == {
        "tokenizer": "model",
        "vocab_size": 2,
        "ids": 5,
        "unknown_ids": 1,
        "bytes_per_id": 3.2,
        "ids_per_word": 1,
    }
    assert "model loses text" in result.stderr
    table = cli("compare", "corpus/a", "corpus/b", "--with=model/tokenizer.json").stdout
    assert table.splitlines()[4].split() == [
        "corpus/b",
        "model/tokenizer.json",
        "2",
        "2",
        "3.000",
        "1.000",
    ]


@pytest.mark.parametrize("line", ["the\n", "é"])
def test_a_long_document_is_compared_in_parts(monkeypatch, line):
    monkeypatch.setattr(comparing, "_HELD", 11)
    total = compare(Tokenizer(literal_with("the", "é")), texts=[line * 50]).total
    assert (total.bytes, total.spending[0].ids) == (
        50 * len(line.encode()),
        50 * (1 + (line != "é")),
    )


def test_a_name_that_is_no_file_is_asked_of_the_hub(store, rivals, monkeypatch):
    def download(name, file):
        return {"some/model": f"model/{file}"}[name]

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    tok = Tokenizer.load(store)
    assert compare(tok, "corpus", others="some/model").total.spending[1].ids == 5
    for name, message in {
        "no/model": "did not download",
        "old.db": "There is no old.db",
        "corpus": "no corpus/tok",
    }.items():
        with pytest.raises(VocabularyError, match=message):
            compare(tok, "corpus", others=name)


@pytest.mark.parametrize("flags", [["--profile=literal"], ["--stages=3"], []], ids=str)
def test_the_curve_measures_what_a_build_of_each_size_gives(cli, flags):
    text = prose("abcdefghij", length=40_000)
    size, flags = (400, flags) if "--profile=literal" in flags else (48, [*flags, *BARE_FLAGS])
    cli("db", "build", saved(text.encode()), "--vocab-size", size, *flags)
    corpus = json.loads(cli("report", "a.txt", "--json").stdout)["corpus"]
    curve = {point["vocab_size"]: point["bytes_per_id"] for point in corpus["sizes"]}
    assert curve[size] == pytest.approx(corpus["bytes_per_id"], rel=0.05)
    assert curve[2 * size] > 1.2 * curve[size]
    assert (
        json.loads(cli("report", "a.txt", "--json", "--no-sizes").stdout)["corpus"]["sizes"] == []
    )
