import json
import random
import re
from pathlib import Path

import pytest

from tests.support import PLAYING, STORY, literal_with, rows, vocabulary_of
from tokstage import Store, Tokenizer
from tokstage.profiles.literal import LITERAL
from tokstage.profiles.literal.shapes import NewTokens
from tokstage.vocabulary import empty_vocabulary
from tokstage.vocabulary.validation import first_fault

LINES = [
    "it was the best of all the times, ",
    "in 1837 and x86\n",
    "    return value\n\n",
    "東京です。",
    "a\0b ",
    "if x:\n\tgo ",
]
CORPUS = ["".join(random.Random(seed).choices(LINES, k=12)) for seed in range(40)]
BREAKS = {
    "digits": r"\d\D|\D\d|\d{3}",
    "lines": r"\n.*\S",
    "words": r"(\S+\s+){4}\S",
    "spaces": r"\S +$(?!\n)",
}


def learned(**options):
    vocabulary = vocabulary_of(*CORPUS, profile=LITERAL, **options)
    assert first_fault(empty_vocabulary(LITERAL), vocabulary.entries(), vocabulary.stages) is None
    return [vocabulary.text(id) for id, kind in enumerate(vocabulary.kinds) if id > 260]


def broken(texts):
    return {name for name, rule in BREAKS.items() if any(re.search(rule, text) for text in texts)}


def new_texts(store, since):
    return [token.text for token in store.diff(since).tokens]


def test_the_default_rules_hold_and_free_lifts_them():
    assert broken(learned()) == set()
    assert broken(learned(free=True)) == set(BREAKS)
    assert broken(learned(free=True, digits=2, max_words=4)) == {"lines", "spaces"}


@pytest.mark.parametrize(("digits", "year"), [(1, "1 8 3 7"), (2, "18 37"), (3, "183 7")])
def test_numbers_split_one_way_even_unseen(digits, year):
    tok = Tokenizer(vocabulary_of(*CORPUS, profile=LITERAL, digits=digits, vocab_size=1500))
    assert [tok.token(id).text for id in tok.encode("x1837")] == ["x", *year.split()]
    assert len(tok.encode("905462")) == 6 // digits


def test_words_bytes_and_stages_are_limited_as_asked():
    assert " times," in learned(max_words=1)
    assert not any(re.search(r"(?s).\s\S", text) for text in learned(max_words=1))
    assert max(len(text.split()) for text in learned(max_words=2)) == 2
    assert max(len(text.encode()) for text in learned(max_token_bytes=6)) == 6
    for most in (64, 128):
        dashes = vocabulary_of("-" * 2000, profile=LITERAL, max_token_bytes=most)
        assert max(map(len, dashes.token_bytes)) == most
    assert {" best", " times"} <= set(learned(stages=2)) - {" times,"}
    assert "composition" not in vocabulary_of(*CORPUS, profile=LITERAL, stages=2).kinds


def test_no_joins_keeps_punctuation_from_words_here_and_wherever_the_file_goes(cli):
    def joined(texts):
        return [text for text in texts if re.search(r"[a-z][,.]|[,.] [A-Za-z]", text)]

    assert joined(learned())
    cli("db", "build", "-", "--profile=literal", "--no-joins", "--vocab-size=380", input=PLAYING)
    assert "--no-joins" in cli("db", "info").stdout
    Store.open("tokstage.db").export("a.jsonl")
    store = Store.import_file("b.db", "a.jsonl")
    store.extend(texts=CORPUS, add=100)
    assert any(len(text.split()) > 1 for text in new_texts(store, 1))
    assert not joined(data.decode("latin-1") for data in Tokenizer.load(store).token_bytes())
    store.extend(texts=CORPUS, add=20, joins=True)
    assert joined(new_texts(store, 2))


def test_ids_come_in_the_order_of_the_stages_and_fill_the_size():
    vocabulary = vocabulary_of(*CORPUS, profile=LITERAL, vocab_size=385, specials=["<s>"])
    kinds = [kind.replace("word", "piece") for kind in vocabulary.kinds]
    assert kinds == sorted(kinds, key=["special", "byte", "char", "piece", "composition"].index)
    assert (len(kinds), kinds.count("byte")) == (385, 128)
    assert list(vocabulary.char_ids) == sorted(vocabulary.char_ids)


@pytest.mark.parametrize("count", range(5, 10))
def test_a_character_earns_its_id_and_min_count_bounds_the_rest(count):
    vocabulary = vocabulary_of(
        "é" * count + " ü" + " ab" * 3 + " cd" * 9, profile=LITERAL, min_count=5
    )
    assert [text for text in vocabulary.char_ids if not text.isascii()] == ["é"]
    assert not any(b"ab" in data for data in vocabulary.token_bytes)


def test_no_token_is_spelled_like_a_special():
    assert "東京です。" in learned(max_token_bytes=15)
    assert learned(max_token_bytes=15, specials=["東京です。"]).count("東京です。") == 0


def test_a_string_that_lower_ids_cannot_spell_in_eight_parts_gets_no_id():
    tokens = NewTokens(literal_with(" a"), [])
    tokens.add([" a" * 9, " b b b b b", "é!"])
    assert tokens.added == []
    tokens.add([" a" * 9, " a a"])
    (_, short), (_, long) = tokens.entries()
    assert (short, sorted(long)) == ((261, 261), [261, 262, 262, 262, 262])
    assert tokens.added == [" a a", " a" * 9]


def test_order_names_threads_engine_and_stdin_leave_the_fingerprint(cli, monkeypatch):
    monkeypatch.setattr("tokstage.counts.sample.SAMPLE_SIZE", 5000)  # so that it has to choose
    monkeypatch.setattr("tokstage.profiles.literal.candidates._SMALLEST_SHARE", 100)
    words = (STORY + PLAYING + "é 東京").split()
    documents = [" ".join(random.Random(seed).choices(words, k=60)) for seed in range(40)]
    fingerprints = set()
    for seed, engine in enumerate(["c", "portable", "python"]):
        monkeypatch.setenv("TOKSTAGE_ENGINE", engine)
        random.Random(seed).shuffle(documents)
        Path(folder := f"corpus{seed}").mkdir()
        for index, text in enumerate(documents[1:]):
            Path(folder, f"{seed}-{index}").write_text(text)
        flags = [f"--db={seed}.db", f"--threads={seed + 1}", "--vocab-size=450"]
        cli("db", "build", folder, "-", "--profile=literal", *flags, input=documents[0])
        info = Store.open(f"{seed}.db").info()
        assert (info.vocab_size, info.ids["composition"] > 10) == (450, True)
        fingerprints.add(info.fingerprint)
    assert len(fingerprints) == 1


def test_an_extension_follows_the_remembered_rules_unless_told_otherwise(cli):
    store = Store.build("tokstage.db", texts=[STORY], profile="literal", digits=1, max_words=2)
    assert "--digits 1 --max-words 2 --max-token-bytes 64" in cli("db", "info").stdout
    store.extend(texts=CORPUS, add=30)
    assert max(len(text.split()) for text in new_texts(store, 1)) == 2
    assert not any(text.isdigit() for text in new_texts(store, 1))
    store.extend(texts=CORPUS, add=10, free=True)
    store.extend(texts=CORPUS, add=30)
    assert "words" in broken(new_texts(store, 3))
    cli("db", "extend", "--no-free", "--add=100")
    assert store.info().rules == {"digits": 2, "max_words": 4, "max_token_bytes": 64, "free": False}
    assert store.info(at=2).rules["max_words"] == 2


def test_groups_of_digits_can_grow_and_never_shrink(cli):
    store = Store.build("tokstage.db", texts=[STORY], profile="literal")
    assert "groups of 2" in cli("db", "extend", "--digits=1", code=2).stderr
    store.extend(digits=3)
    assert len(Tokenizer.load(store).encode("183")) == 1


@pytest.mark.parametrize("digits", [1, 2, 3, "any"])
def test_an_imported_vocabulary_goes_on_splitting_numbers_its_way(digits):
    Store.build("a.db", texts=CORPUS, profile="literal", digits=digits).export("a.jsonl")
    copy = Store.import_file("b.db", "a.jsonl")
    copy.extend(texts=[PLAYING], add=3)
    assert copy.info().rules["digits"] == digits


def test_stored_counts_alone_grow_stage_2_and_text_lifts_it_to_three():
    store = Store.build("a.db", texts=[PLAYING * 3], profile="literal", stages=2, vocab_size=366)
    before = Tokenizer.load(store).encode(PLAYING)
    assert store.extend(add=4).added.keys() <= {"word", "piece"}
    assert "composition" in store.extend(texts=[PLAYING * 3], stages=3, add=9).added
    sizes = [len(Tokenizer.load(store, at).encode(PLAYING)) for at in (1, 2, 3)]
    assert sizes[0] > sizes[1] > sizes[2]
    assert Tokenizer.load(store, at=1).encode(PLAYING) == before
    assert Tokenizer.load(store).decode(before) == PLAYING
    assert store.verify() == []


def test_counts_stay_useful(cli):
    store = Store.build("tokstage.db", texts=["an ox, an ox, ox"], profile="literal", stages=2)
    ((id, frequency),) = rows(store.path, "SELECT id, frequency FROM vocabulary WHERE text = ' ox'")
    assert store.top(1) == [("ox", True, 3, id)]
    assert frequency == 3
    assert id in [tree["id"] for tree in json.loads(cli("lineage", "ox", "--json").stdout)]
    assert cli("show", " ox").stdout.splitlines()[0] == "[␣ox]"


def test_byte_fallback_changes_nothing():
    assert learned(byte_fallback=True) == learned()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            "--digits=2",
            "exact, --digits cannot apply. Leave it out, or build with --profile literal",
        ),
        ("--free", "--free cannot apply"),
        ("--no-free", "--no-free cannot apply"),
        ("--profile=mse-glm --max-words=2", "--max-words cannot apply"),
        ("--max-token-bytes=9", "--max-token-bytes cannot apply"),
        ("--profile=literal --words=5", "literal, --words cannot apply"),
        ("--profile=literal --digits=4", "--digits must be 1, 2, 3 or any"),
        ("--profile=literal --max-token-bytes=129", "from 4 to 128"),
        ("--profile=literal --max-words=0", "--max-words must be"),
        ("--profile=literal --vocab-size=360", "each group of --digits. The least is 361"),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_an_error(cli, flags, message):
    assert message in cli("db", "build", "-", *flags.split(), input=STORY, code=2).stderr
    assert list(Path().iterdir()) == []


def test_the_default_build_names_the_profile_for_a_new_model(cli):
    assert cli("db", "build", "-", input=STORY).stderr.count("--profile literal") == 1
    Path("a.txt").write_text(STORY)
    build = ["db", "build", "a.txt", "--db=a.db", "--profile=literal"]
    assert "--profile" not in cli(*build).stderr
    assert "up to date" in cli(*build).stderr
    assert "other settings" in cli(*build, "--max-words=2", code=1).stderr


def test_a_phrase_that_beats_its_own_words_still_gets_its_id():
    vocabulary = vocabulary_of(
        "login with swordfishQ\n" * 500, STORY * 2, PLAYING * 2, profile=LITERAL, vocab_size=400
    )
    assert len(Tokenizer(vocabulary).encode("login with swordfishQ\n")) == 1
