import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import vocabulary_of
from tests.tokenizer.test_tokenizer import AWKWARD
from tokstage import Store, Tokenizer
from tokstage.corpus.finding import find_corpus
from tokstage.errors import VocabularyError
from tokstage.formats.vocabulary_file import parse, serialize
from tokstage.options import Reading
from tokstage.profiles.registry import PROFILES

FILE = Path("vocab.jsonl")


@pytest.fixture
def exported():
    store = Store.build("a.db", texts=AWKWARD, name="first")
    store.extend(texts=["é\ufeff\x7f 🦉🦉"], byte_fallback=True, specials=["<s>"], note="private")
    store.export(FILE)
    return store


def test_export_import_export_gives_the_same_bytes(exported, engine):
    Store.import_file("b.db", FILE).export("again.jsonl")
    assert Path("again.jsonl").read_bytes() == FILE.read_bytes()
    for source in ("b.db", FILE):
        tok = Tokenizer.load(source, at="first")
        assert [tok.decode(tok.encode(text)) for text in AWKWARD] == AWKWARD


def test_each_version_is_a_prefix_of_the_next_and_a_token_is_a_line(exported):
    exported.export("first.jsonl", at=1)
    assert FILE.read_bytes().startswith(Path("first.jsonl").read_bytes())
    lines = FILE.read_text(encoding="utf-8").splitlines()
    assert len(list(map(json.loads, lines))) == 1 + exported.info().vocab_size + 2


@pytest.mark.parametrize(
    ("start", "line_end", "encoding"),
    [
        ("", "\r\n", "utf-8"),
        ("\ufeff", "\n", "utf-8"),
        ("\ufeff", "\r\n", "utf-16-le"),
        ("", "\r", "utf-8"),
    ],
)
def test_a_file_as_git_or_an_editor_saved_it_loads(exported, start, line_end, encoding):
    text = FILE.read_text(encoding="utf-8").replace("\n", line_end)
    FILE.write_bytes((start + text + line_end).encode(encoding))
    assert Tokenizer.load(FILE).fingerprint == exported.info().fingerprint
    exported.export(FILE)


def test_a_bad_byte_is_placed_on_its_line_after_a_byte_order_mark(exported):
    lines = FILE.read_bytes().split(b"\n")
    lines[3] = b"\xff" + lines[3]
    FILE.write_bytes("\ufeff".encode() + b"\n".join(lines))
    with pytest.raises(VocabularyError, match=r"line 4: not valid UTF-8\. Restore"):
        Tokenizer.load(FILE)


def test_a_large_file_of_another_kind_is_refused_by_its_start(exported, monkeypatch):
    monkeypatch.setattr("tokstage.formats.vocabulary_file._LARGEST_FILE", 100)
    Path("corpus.txt").write_text("some text " * 100)
    with pytest.raises(VocabularyError, match="line 1 does not begin a vocabulary file"):
        Tokenizer.load("corpus.txt")
    with pytest.raises(VocabularyError, match="too large for a vocabulary"):
        Tokenizer.load(FILE)


def test_commands_that_read_take_a_file_but_a_corpus_does_not(cli, exported):
    for command in (
        ["db", "verify"],
        ["db", "diff", 1],
        ["db", "sql", "SELECT max(id) FROM tokens"],
    ):
        assert cli(*command, "--db", FILE).stdout == cli(*command, "--db=a.db").stdout.replace(
            "a.db", str(FILE)
        )
    assert "db import" in cli("db", "extend", "--db", FILE, code=1).stderr
    assert find_corpus(".", Reading()).sources == ()


# Lines 2 to 6 are the specials, 7 is `o`, 8 is `x`, 9 is `ox` and 10 closes the version.
OX = serialize(vocabulary_of("ox")).decode()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OX.replace('"ox"', '"xo"'), "line 9: token 7 was edited"),
        (OX.replace('"ox"', '"oz"'), "line 9: token 7 uses 'z'"),
        (OX.replace('"ox","recipe":[5,6]', '"xo","recipe":[6,5]'), "line 10: .* lines 2 to 10"),
        (OX.replace('"text":"x"', '"text":"o"'), "line 8: token 6 repeats token 5"),
        (OX.replace('"id":6', '"id":7'), "line 8: token 6 should come here"),
        (OX.replace("<UNK>", "<unk>"), "line 3: token 1 must be <UNK>"),
        (OX.replace('"stages":2', '"stages":3'), "line 10"),
        (OX.replace('{"id":7', '<<<<<<< HEAD\n{"id":7'), "line 9: a merge conflict.*db rebase"),
        (OX[:-30], "line 10: not a JSON object"),
        ("\n".join(OX.split("\n")[:9]), "line 9: the file is cut short"),
        (OX.replace('"format_version":1', '"format_version":2'), "line 1: .*upgrade tokstage"),
        (OX.replace("exact/1", "exact/2"), "line 1: .*upgrade tokstage"),
    ],
    ids=lambda value: value[:24],
)
def test_an_edited_cut_or_conflicted_file_is_refused_with_its_line(text, message):
    FILE.write_text(text)
    with pytest.raises(VocabularyError, match=f"vocab.jsonl, {message}"):
        Store.import_file("a.db", FILE)
    assert not Path("a.db").exists()


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-1, 9)
    | st.sampled_from(["", "o", "\ud800", "byte", "composition"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("a"), inner),
)


@given(st.integers(0, 9), st.data())
def test_any_changed_field_is_refused_or_harmless(line, data):
    records = list(map(json.loads, OX.splitlines()))
    records[line][data.draw(st.sampled_from(list(records[line])))] = data.draw(values)
    try:
        loaded = parse("\n".join(map(json.dumps, records)), "file", PROFILES.get)
    except VocabularyError:
        return
    assert loaded.entries() == vocabulary_of("ox").entries()
