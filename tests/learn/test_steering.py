"""Weights, tables of counts, and tokens that are denied or forced."""

import base64
import json
import random
import re
from pathlib import Path

import pytest

from tests.corpus.test_reading import saved
from tests.support import BARE, PLAYING, STORY, files_here, rows
from tokstage import Store, Tokenizer

KINDS = {"literal": {"profile": "literal"}, "exact": BARE, "exact-3": BARE | {"stages": 3}}
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def learned(store):
    return [text for (text,) in rows(store, "SELECT text FROM vocabulary WHERE stage >= 2")]


def prose(letters, seed=0, length=4000):
    draw = random.Random(seed)
    words = ["".join(draw.choices(letters, k=5)) for _ in range(100)]
    return " ".join(draw.choices(words, k=length))


def size_of(kind, room):
    return room + (361 if "profile" in kind else 20)


@each_kind
def test_a_weight_moves_ids_to_its_files(kind):
    large, small = prose("abcdef", length=20_000), prose("uvwxyz", length=2000)
    saved(large.encode(), "corpus/big/a.txt")
    saved(small.encode(), "corpus/Small/a.txt")
    spent = {}
    for weights in ({}, {"small": 50}, {"corpus/big/*.txt": 0.02}):
        store = Store.build(
            f"{len(spent)}.db", "corpus", vocab_size=size_of(kind, 100), weights=weights, **kind
        )
        spent[len(spent)] = [len(Tokenizer.load(store).encode(text)) for text in (large, small)]
    for weighted in (spent[1], spent[2]):
        assert weighted[0] > 1.3 * spent[0][0]
        assert weighted[1] < 0.7 * spent[0][1]


def test_weights_scale_the_stored_counts_and_hold_for_an_extension(cli):
    for name in ("corpus/a.txt", "corpus/b.log", "corpus/c.txt"):
        saved(b"ox ox " + name[-5:-4].encode(), name)
    cli("db", "build", "corpus", "--weight=*=2", "--weight=*.log=10")
    cli("db", "extend", saved(b"ox", "more/d.log"))
    assert Store.open("tokstage.db").top(1)[0].frequency == 4 + 20 + 4 + 10
    sources = rows("tokstage.db", "SELECT path FROM sources")
    assert [Path(path).name for (path,) in sources] == ["a.txt", "b.log", "c.txt", "d.log"]
    assert "--weight '*=2' --weight '*.log=10'" in cli("db", "info").stdout


def test_threads_and_names_change_nothing_under_weights_and_documents(monkeypatch):
    monkeypatch.setattr("tokstage.profiles.literal.candidates._SMALLEST_SHARE", 1000)
    found = set()
    for threads, order in ((1, "abcdef"), (3, "fbdcea")):
        for seed, name in enumerate(order):
            saved(prose("abcdefg", seed // 2, 3000 + seed).encode(), f"{threads}/{name}.{seed % 2}")
        options = {"weights": {"*.1": 3}, "min_documents": 2, "threads": threads, "vocab_size": 500}
        found.add(
            Store.build(f"{threads}.db", str(threads), profile="literal", **options)
            .info()
            .fingerprint
        )
    assert len(found) == 1


@pytest.mark.parametrize(
    "table",
    [
        b"word\tcount\nyak\t2\nox\t9\nelk\t1\nyak\t2\n",
        '"ox"\t9\r\n\r\nyak\t4\t\r\nelk\t1'.encode("utf-16"),
        b"\tCount\tWord\tnote\n0\t9\tox\t\n1\t4\tyak\tbig\n2\t1\telk",
        b'ox\t9\n"yak\t0\nyak\t4\nelk\t1',
        None,
    ],
)
def test_a_table_builds_what_its_text_would(cli, table):
    text = "ox " * 9 + "yak " * 4 + "elk"
    if table:
        saved(table, "table")
    else:
        cli("freq", "--out=table", input=text)
    cli("db", "build", "--counts=table", "--words=2")
    assert "up to date" in cli("db", "build", "--counts=table", "--words=2").stderr
    assert "the table of counts" in cli("db", "extend", "--counts=table").stderr
    same = (
        Store.open("tokstage.db"),
        Store.build("a.db", texts=[text], words=2),
        Store.build("b.db", counts={"ox": 9, "yak": 4, "elk": 1}, words=2),
    )
    assert len({(store.info().fingerprint, *store.top()) for store in same}) == 1


def test_lists_are_read_in_the_encoding_and_form_of_the_corpus():
    lists = {
        "counts": saved("é\u0323a\t2".encode("utf-16-le")),
        "token_file": saved("o\u0308x".encode("utf-16-le"), "b"),
    }
    assert learned(Store.build("a.db", encoding="utf-16-le", normalize="nfc", **lists)) == [
        "öx",
        "ẹ\u0301a",
    ]


@pytest.mark.parametrize("texts", [None, [prose("abcdef")]])
def test_a_table_counts_under_literal_with_or_without_text(texts):
    store = Store.build(
        "a.db", texts=texts, counts={"quagga": 5000}, profile="literal", vocab_size=380
    )
    assert " quagga" in learned(store)


@each_kind
def test_denied_text_gets_no_token_now_or_later(kind):
    text = "my hunterpass is the hunterpass of the ox. " * 50 + PLAYING
    assert any(
        "hunterpass" in each for each in learned(Store.build("free.db", texts=[text], **kind))
    )
    store = Store.build("a.db", texts=[text], deny=["hunter\\w+", "(?i)OF THE"], **kind)
    store.extend(texts=[text + STORY * 2], add=100, deny="cat")
    store.extend(add=100)
    assert [each for each in learned(store) if re.search("hunter\\w|of the|cat", each)] == []
    store.extend(texts=[text], add=50, deny="")
    assert any("hunterp" in each for each in learned(store))


def test_a_rule_given_alone_is_remembered(cli, store):
    cli("db", "extend", "--deny=dog")
    assert store.info().rules == {"min_count": 1, "deny": ["dog"]}


def test_a_denied_character_or_number_is_left_to_smaller_tokens():
    store = Store.build("a.db", texts=["café 13 " * 9], profile="literal", deny=["é", "^13$"])
    tok = Tokenizer.load(store)
    assert [len(tok.encode(text)) for text in ("é", "13", "14")] == [2, 2, 1]


def test_forced_strings_are_single_ids_with_recipes(cli):
    forced = [
        "<b>",
        " naïve",
        "東京",
        "x",
        "a b c d e f g h i j k l m n o p q r s",
        "\\text{",
        "1984",
    ]
    saved("\r\n".join(forced[1:]).encode("utf-16"), "tokens.txt")
    cli(
        "db",
        "build",
        "-",
        "--profile=literal",
        "--vocab-size=420",
        "--token=<b>",
        "--tokens=tokens.txt",
        input=PLAYING * 3,
    )
    cli("db", "extend", "--token=of the\nox")
    store, tok = Store.open("tokstage.db"), Tokenizer.load("tokstage.db")
    assert [len(tok.encode(text)) for text in [*forced, "of the\nox"]] == [1] * 8
    assert (store.verify(), store.log()[0].vocab_size <= 420) == ([], True)
    assert "(and 3 more)" in cli("db", "info").stdout


@pytest.mark.parametrize("stages", [2, 3])
def test_forced_units_take_their_place_under_exact(stages):
    store = Store.build(
        "a.db", texts=[STORY], tokens=[" quiz", "the", "->"], words=5, stages=stages
    )
    assert (store.verify(), learned(store)[:3]) == ([], ["quiz", "the", "->"])
    assert len(Tokenizer.load(store).encode("quiz")) == 1
    assert rows(store, "SELECT count(*) FROM vocabulary WHERE stage = 2") == [(5,)]


def test_what_one_document_repeats_needs_a_second_one():
    texts = [prose("abcdef", 0, 300 + n) for n in range(5)] + ["the QUIXOTRY key\n" * 2000] * 2
    for least, is_learned in ((1, True), (2, False)):
        store = Store.build(f"{least}.db", texts=texts, profile="literal", min_documents=least)
        store.extend(texts=["QUIXOTRY " * 99], add=5)
        assert any(re.search("[A-Z]", each) for each in learned(store)) == is_learned
        assert len(learned(store)) > 200


@pytest.mark.parametrize(
    ("kind", "has_id"), [({"profile": "literal"}, False), ({"stages": 3}, False), ({}, True)]
)
def test_a_rare_character_is_left_to_bytes(kind, has_id):
    text = "éa " * 9 + "üb üb " + PLAYING
    tok = Tokenizer.load(Store.build("a.db", texts=[text], min_count=3, byte_fallback=True, **kind))
    characters = [tok.token(id).text for id in range(tok.vocab_size)]
    assert ("é" in characters, "ü" in characters) == (True, has_id)
    assert tok.decode(tok.encode(text)) == text


@each_kind
@pytest.mark.parametrize("text", [PLAYING, prose("abcdefg") * 2], ids=["too small", "enough"])
def test_the_size_stays_a_multiple(kind, text):
    store = Store.build("a.db", texts=[text], vocab_size=size_of(kind, 65), multiple_of=32, **kind)
    first = store.info().vocab_size
    assert (first % 32, store.extend(specials=["<s>"]).vocab_size) == (0, first + 32)
    tok = Tokenizer.load(store)
    assert (store.verify(), tok.decode(tok.encode(text))) == ([], text)
    assert text == PLAYING or "<|unused" not in str(Tokenizer.load(store, 1).specials)


@pytest.mark.parametrize("free", [False, True])
def test_no_address_or_key_is_learned_by_default(free):
    key = base64.b64encode(random.Random(1).randbytes(48)).decode()
    text = f"Ask <j.quux@example.org> for {key} or {'deadbeef' * 5} or {'A' * 50}.\n" * 200
    tokens = learned(Store.build("a.db", texts=[text], profile="literal", free=free))
    assert [
        each for each in tokens if re.search(r"\w@|quux@|j\.q|@ex|[a-fA-F]{16}|\w{24}", each)
    ] == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--deny=("], "no regular expression"),
        (["--deny=a*"], "matches the empty text"),
        (["--weight=*.zh=2"], "matches no file"),
        *(([f"--weight={text}"], "positive N") for text in ("*=0", "*=-1", "*=nan", "*", "=2")),
        (["--token=a b"], "not one word"),
        (["--token=ox", "--deny=x"], "matches --deny"),
        (["--token="], "is empty"),
        (["--token=<EOS>", "--profile=literal"], "is a special"),
        (["--token=" + "é" * 65, "--profile=literal"], "over 128 bytes"),
        (["--token=a b", "--profile=literal", "--stages=2"], "--stages 3"),
        (["--min-documents=2"], "--profile literal"),
        (["--deny=a", "--profile=mse-glm"], "cannot apply"),
        (["--sample-size=2MB"], "take no sample"),
        (["--sample-size=lots", "--stages=3"], "not a size"),
    ],
    ids=str,
)
def test_a_bad_flag_is_refused_before_any_counting(cli, flags, message):
    saved(b"\xff would fail")
    assert message in cli("db", "build", "a.txt", *flags, code=2).stderr
    assert list(files_here()) == [Path("a.txt")]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("ox\t3\nyak\t-1", "line 2: '-1' is not a count"),
        ("ox\t1.000", "line 1: '1.000' is not a count"),
        ("ox\t3\nyak\tmany", "line 2: 'many' is not a count"),
        ("ox,3", "line 1: expected a word, a tab and a count"),
        ("word\tcount", "is empty"),
        (json.dumps({"ox": 3}), "not the JSON that"),
        (json.dumps({"counts": [{"word": "ox", "count": 1.5}]}), "entry 1: 1.5 is not a count"),
    ],
)
def test_a_bad_table_is_refused_before_any_counting(cli, table, message):
    flags = saved(b"\xff"), "--counts", saved(table.encode(), "table")
    assert message in cli("db", "build", *flags, code=1).stderr


def test_a_new_weight_for_a_counted_file_is_honoured_or_refused(cli):
    files = saved(b"ox ox ox yak yak", "a.txt"), saved(b"elk", "b.txt")
    cli("db", "build", *files, "--words=1", "--weight=a.txt=2")
    cli("db", "extend", *files, "--add=0", "--weight=a.txt=2")
    command = "db", "extend", *files, "--add=1", "--weight=b.txt=100"
    assert "--rank new" in cli(*command, code=2).stderr
    cli(*command, "--rank=new")
    assert learned(Store.open("tokstage.db")) == ["ox", "elk"]


def test_a_forced_token_that_a_rebase_made_a_special_too_stops_no_extension():
    theirs, ours = (Store.build(name, texts=[STORY], profile="literal") for name in "ab")
    theirs.extend(specials=["<think>"])
    ours.extend(tokens=["<think>"])
    ours.rebase("a", out="joined.db", remap="map.npy")
    assert Store.open("joined.db").extend(texts=[PLAYING * 3], add=2).new_version
