"""With no flags, no text is lost and no secret is learned."""

import json
import random
import shutil
from pathlib import Path
from string import ascii_letters, ascii_uppercase, digits

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.profiles.adopted.tiny import saved
from tests.support import PLAYING, ROOT, STORY, files_here, rows
from tokstage import Store, Tokenizer, audit
from tokstage.errors import StoreError

FIXTURES = ROOT / "tests" / "fixtures"
FOREIGN = "Great job 🎉! Привет"
KEY, CARD, ADDRESS = "AKIAIOSFODNN7EXAMPLE", "4111111111111111", "jo.quaverly@brindlewick.org"
LINE = f"key {KEY} card {CARD} mail {ADDRESS}\n"
LEARNERS = ["exact", "exact-3", "literal", "llama-bpe", "mistral"]


def grown(learner, texts, path="tokstage.db", **options):
    """With more room than the text can fill."""
    if learner in ("llama-bpe", "mistral"):
        store = Store.adopt(path, saved(learner))
        store.extend(texts=texts, add=3000, **options)
        return store
    profile, _, stages = learner.partition("-")
    return Store.build(
        path, texts=texts, profile=profile, stages=int(stages or 0) or None, **options
    )


def learned(store):
    return [text for (text,) in rows(store, "SELECT text FROM vocabulary WHERE stage >= 2")]


def leaked(store, *secrets):
    """The runs of eight characters of a secret that some token holds."""
    tokens = "\0".join(learned(store))
    runs = (each[at : at + 8] for each in secrets for at in range(len(each) - 7))
    return [run for run in runs if run in tokens]


@pytest.mark.parametrize("flags", [[], ["--stages=3"], ["--profile=literal"]], ids=str)
def test_a_default_build_on_english_gives_back_text_in_any_script(cli, flags):
    cli("db", "build", "-", *flags, input=STORY)
    ids = cli("encode", "-", input=FOREIGN).stdout
    assert cli("decode", input=ids).stdout == FOREIGN


def test_what_was_seen_once_is_not_in_the_exported_file(cli):
    cli("db", "build", "-", input=STORY * 3500 + LINE + "Zanzibar\n" + STORY * 3500)
    cli("db", "export", "v.jsonl")
    exported = Path("v.jsonl").read_text()
    assert '"playing"' in exported
    assert [
        each for each in (KEY, CARD, "quaverly", "Zanzibar", '"card"') if each in exported
    ] == []


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_word_that_was_seen_once_gets_no_token(learner):
    store = grown(learner, [STORY * 3, "We met Zanzibar there.\n", PLAYING * 3])
    assert leaked(store, "Zanzibar") == []
    assert any("playing" in text for text in learned(store))


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_line_of_secrets_that_recurs_is_learned_around_them(learner):
    letters = "xKqPzLmWvRtYbNcDfGhJ"
    store = grown(learner, [STORY, f"{LINE}token {letters}\n" * 8])
    assert leaked(store, KEY, CARD, ADDRESS, letters) == []
    assert any("card" in text for text in learned(store))
    assert store.last_change.secrets == 32
    assert KEY.encode() not in store.path.read_bytes()


def card_number(draw):
    body = [draw.randint(3, 6), *draw.choices(range(10), k=draw.choice([13, 14, 17]))]
    total = sum(sum(divmod(2 * n, 10)) for n in body[::-2]) + sum(body[-2::-2])
    return "".join(map(str, [*body, -total % 10]))


def secrets_of(draw):
    def text(alphabet, size):
        return "".join(draw.choices(alphabet, k=size))

    card = card_number(draw)
    return [
        text(ascii_letters, draw.randint(20, 40)),
        text(ascii_letters + digits, draw.randint(20, 64)),
        text(ascii_letters + digits + "+/", 86) + "==",
        text(digits + "abcdef", draw.choice([32, 40, 64])),
        "AKIA" + text(ascii_uppercase + "234567", 16),
        draw.choice(["ghp_", "hf_", "sk-", "sk-proj-", "sk_live_"]) + text(ascii_letters, 36),
        "AIza" + text(ascii_letters + digits + "-_", 35),
        card_number(draw),
        draw.choice(" -").join(card[at : at + 4] for at in range(0, len(card), 4)),
        f"{text(ascii_letters, 9)}.{text(ascii_letters, 9)}@{text(ascii_letters, 9)}.example",
    ]


@pytest.mark.parametrize("copies", [1, 50])
@pytest.mark.parametrize("learner", LEARNERS)
@settings(max_examples=6)
@given(seed=st.integers(0, 2**32))
def test_no_token_holds_eight_characters_of_a_planted_secret(
    tmp_path_factory, learner, copies, seed
):
    draw = random.Random(seed)
    secrets = secrets_of(draw)
    frames = ["use {} now.\n", 'KEY="{}"\n', "({})", "\n{}\n", "密钥{}是", "a={}&b=1 "]
    texts = [draw.choice(frames).format(each) for each in secrets] * copies + [STORY, PLAYING] * 3
    draw.shuffle(texts)
    store = grown(learner, ["".join(texts)], tmp_path_factory.mktemp("planted") / "a.db")
    assert leaked(store, *secrets) == []
    tokenizer = Tokenizer.load(store)
    assert [tokenizer.decode(tokenizer.encode(each)) for each in secrets] == secrets


@pytest.mark.parametrize("options", [{}, {"profile": "literal", "digits": "any"}], ids=str)
def test_ordinary_long_names_are_learned(options):
    names = ["getElementsByTagNameNS", "sha256WithRSAEncryption"]
    store = Store.build(
        "a.db", texts=[f"{n} {name} {n}" for n in "ab" for name in names], **options
    )
    assert all(any(name in text for text in learned(store)) for name in names)


@pytest.mark.parametrize("learner", ["exact", "literal"])
def test_a_forced_token_is_the_users_choice_and_the_audit_names_it(learner):
    store = grown(learner, [STORY, LINE], tokens=[KEY])
    findings = {each.kind: each for each in audit(Tokenizer.load(store), texts=[LINE]).findings}
    assert [token.text for token in findings["personal"].tokens] == [KEY]


@pytest.mark.parametrize("learner", ["exact", "literal", "llama-bpe"])
def test_secrets_are_learned_on_request_and_by_that_run_alone(learner):
    key, later = "xKqPzLmWvRtYbNcDfGhJ", "QwZrXvBnMkLpJhGtFdSy"
    store = grown(learner, [f"{n} {key} {n}\n" for n in "abc"], allow_secrets=True)
    assert leaked(store, key) != []
    store.extend(texts=[f"{later}\n" * 9], add=50)
    assert leaked(store, later) == []


def test_no_secret_comes_from_stored_counts_or_from_a_table():
    store = Store.build("a.db", texts=[STORY + LINE * 9], words=0, allow_secrets=True)
    store.extend(counts={"ghp_xKqPzLmWvRtYbNcDfGhJ": 99, "quokka": 5}, add=500)
    assert leaked(store, KEY, CARD, "xKqPzLmWvRtYbNcDfGhJ") == []
    assert {"quokka", "card"} <= set(learned(store))


def test_the_characters_of_a_secret_are_still_known():
    tokenizer = Tokenizer.load(Store.build("a.db", texts=[LINE], byte_fallback=False))
    assert tokenizer.decode(tokenizer.encode(LINE)) == LINE


def test_the_summary_says_what_was_left_out(cli):
    summary = cli("db", "build", "-", input=LINE).stdout
    assert "Left out     3 strings like a key, a card number or an email address" in summary


def test_mse_glm_keeps_its_own_rules(cli):
    built = cli("db", "build", "-", "--profile=mse-glm", "--no-byte-fallback", "--json", input=LINE)
    assert "byte" not in json.loads(built.stdout)["added"]
    assert {KEY.lower(), CARD} <= set(learned("tokstage.db"))


@pytest.mark.parametrize("command", ["build - --db=b.db --profile=literal", "extend -"])
def test_bytes_cannot_be_refused_where_they_are_there_already(cli, command):
    cli("db", "build", "-", input=STORY)
    before = files_here()
    refused = cli("db", *command.split(), "--no-byte-fallback", input=STORY, code=2)
    assert "--no-byte-fallback cannot apply" in refused.stderr
    assert files_here() == before


@pytest.mark.parametrize("profile", ["exact", "mse-glm"])
def test_a_build_of_release_0_3_0_is_repeated_by_three_flags_and_is_up_to_date_without(profile):
    texts = [PLAYING, STORY, f"key {KEY} card {CARD}\n"]
    path = shutil.copy(FIXTURES / f"release-0.3.0-{profile}.db", "old.db")
    earlier = {"byte_fallback": False, "min_count": 1, "allow_secrets": True}
    again = Store.build("new.db", texts=texts, profile=profile, **earlier)
    assert again.info().fingerprint == Tokenizer.load(path, at=1).fingerprint
    for options in ({}, earlier):
        notes = Store.build(path, texts=texts, profile=profile, **options).last_change.notes
        assert "is up to date" in notes[0]
        assert len(notes) == (2 if profile == "exact" and not options else 1)
    with pytest.raises(StoreError, match="other settings"):
        Store.build(path, texts=texts, profile=profile, min_count=2)
