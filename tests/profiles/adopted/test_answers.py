"""`db extend --answers`: long phrases from what the assistant writes."""

import json
import random
import shutil
from itertools import product
from pathlib import Path

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.profiles.adopted.tiny import (
    PIECES,
    answer_of,
    reference,
    saved,
    write_chats,
)
from tests.support import ROOT, STORY
from tokstage import Store, Tokenizer, write_shards
from tokstage.errors import StoreError, VocabularyError
from tokstage.formats.tokenizer_json import tries_of
from tokstage.profiles.adopted.pipeline import DIGITS_AND_GPT_2, FAMILIES
from tokstage.profiles.adopted.vocabulary import can_be_phrase
from tokstage.tokenizer import vocabulary_of

FLAGS = "--add=30", "--chat-template=original", "--answers"
ANSWERS = {"add": 30, "chat_template": "original", "answers": True}
SPACES = [
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "\u00a0",
    "\u2028",
    "\x1c",
    "\x85",
    "\n\n",
    " \n",
    "1",
    "/",
]


def new_texts(store):
    return [token.text for token in store.diff(1).tokens]


@pytest.fixture(scope="module", params=["gpt-2", "smollm", "llama-bpe", "qwen2", "tekken", "gemma"])
def learned(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    store = Store.adopt(folder / "a.db", saved(request.param, folder / "original"))
    store.extend(write_chats(folder / "chats.jsonl"), **ANSWERS)
    store.export(folder / "exported", format="transformers")
    return folder


def test_the_contract_holds_for_answers_with_any_white_space_in_them(learned):
    tok, original = Tokenizer.load(learned / "a.db"), reference(learned / "original")
    exported, phrases = reference(learned / "exported"), new_texts(Store.open(learned / "a.db"))

    @settings(max_examples=60)
    @given(st.lists(st.sampled_from([*phrases, *SPACES * 2, *PIECES]), max_size=12).map("".join))
    def check(text):
        assert tok.original_ids(tok.encode(text)) == original(text)
        assert tok.encode(text) == exported(text)

    check()
    answer = answer_of(1000)
    most = 1 if "gemma" in learned.name else 1 / 3  # this tiny one spells line feeds in bytes
    assert len(tok.encode(answer)) < most * len(original(answer))
    assert Store.open(learned / "a.db").verify() == []


def test_a_long_document_is_not_cut_within_a_phrase(adopted, monkeypatch):
    monkeypatch.setattr("tokstage.profiles.adopted.codec.PIECE_SIZE", 300)
    monkeypatch.setattr("tokstage.profiles.adopted.codec._AHEAD", 150)
    item = "kind: open\nstate: new\nowner: none\nsize: {}\n".format
    adopted.extend(write_chats(answer=item), **ANSWERS)
    adopted.export("exported", format="transformers")
    text = "".join(map(item, range(60)))
    assert Tokenizer.load(adopted).encode_array(text).tolist() == reference("exported")(text)


@pytest.mark.parametrize("patterns", FAMILIES, ids=lambda each: FAMILIES[each].in_llama_cpp)
def test_a_long_phrase_matches_only_where_the_pattern_cuts_it_as_it_does_alone(patterns):
    def splitter(regex):
        split = tokenizers.pre_tokenizers.Split(tokenizers.Regex(regex), "isolated")
        return lambda text: [piece for piece, _ in split.pre_tokenize_str(text)]

    pattern = DIGITS_AND_GPT_2 if len(patterns) == 2 else patterns[0]
    original, draw = splitter(pattern), random.Random(0)
    phrases = ["".join(each) for n in (2, 3, 4) for each in product("a',/ \n\r\t", repeat=n)]
    phrases = sorted(text for text in phrases if can_be_phrase(text.encode()))
    for some in (phrases, sorted(draw.sample(phrases, 300)) * 10):
        ending = FAMILIES[patterns].any_ending
        grown = splitter(f"(?:{'|'.join(tries_of(sorted(set(some))))}){ending}|{pattern}")
        for text in (phrase + "".join(draw.choices([*SPACES, *"as,'"], k=3)) for phrase in some):
            assert [each for piece in grown(text) for each in parts(piece, original)] == original(
                text
            ), text
    for phrase, after in [("a\n ", " b"), ("a\n", "b"), ("a, ", "")]:
        assert splitter(f"{phrase}{ending}|{pattern}")(phrase + after)[0] == phrase


def parts(piece, original):
    """One pre-token stays whole, though alone it might be cut."""
    return [piece] if piece.isspace() else original(piece)


def test_phrases_hold_the_pattern_and_neither_prompts_nor_values(cli, adopted):
    summary = cli("db", "extend", write_chats(), *FLAGS)
    texts = new_texts(adopted)
    assert '",\n  "status": "open",\n  "count": ' in texts
    assert not [text for text in texts if "Describe" in text or "quokka" in text]
    assert "of the IDs of the answers" in summary.stdout
    assert "More IDs stop paying here" in summary.stderr


@pytest.mark.parametrize("learned", ["smollm", "qwen2"], indirect=True)
def test_every_phrase_is_used_in_ten_records(learned):
    tok, store = Tokenizer.load(learned / "a.db"), Store.open(learned / "a.db")
    encoded = [tok.encode(answer_of(number)) for number in range(60)]
    assert min(sum(new.id in ids for ids in encoded) for new in store.diff(1).tokens) >= 10


@pytest.mark.parametrize(("records", "is_learned"), [(9, False), (10, True)])
def test_what_fewer_than_ten_records_share_is_no_phrase(adopted, records, is_learned):
    private = '{"name": "Ada", "illness": "gout"}\n' * 20
    chats = write_chats(answer=lambda n: private if n < records else answer_of(n))
    Path(chats).write_text(Path(chats).read_text() * 3)
    adopted.extend(chats, **ANSWERS)
    assert any("illness" in text for text in new_texts(adopted)) == is_learned


def test_neither_a_log_of_one_growing_chat_nor_a_plain_file_is_a_pattern(adopted):
    Path("chats").mkdir()
    messages = []
    with Path(write_chats("chats/a.jsonl")).open("a") as file:
        for turn in range(14):
            Path(f"chats/{turn}.txt").write_text(f"Note {turn}: Ada has gout.\n{STORY}")
            answer = f"Ada has gout, {turn}" if turn < 2 else "Yes"
            messages += [
                {"role": "user", "content": "So?"},
                {"role": "assistant", "content": answer},
            ]
            print(json.dumps({"messages": messages}), file=file)
    adopted.extend("chats", **ANSWERS)
    assert [text for text in new_texts(adopted) if '"' not in text] == []


def test_a_choice_that_few_records_make_is_not_joined_to_the_next(adopted):
    def answer(number):
        return json.dumps({"size": number, "day": "aeiou"[number % 5], "guest": number})

    adopted.extend(write_chats(answer=answer), **ANSWERS)
    assert sorted(new_texts(adopted)) == ['", "guest": ', ', "day": "', '{"size": ']


def test_compact_json_is_a_pattern_too():
    def compact(number):
        words = ("".join(random.Random(f"{number}{n}").choices("aeiklnst", k=5)) for n in range(3))
        return json.dumps(dict(zip(("name", "city", "land"), words, strict=True)), separators=",:")

    store = Store.adopt("a.db", saved("smollm"))
    store.extend(write_chats(answer=compact), **ANSWERS)
    assert '","city":"' in new_texts(store)
    assert vocabulary_of(Tokenizer.load(store)).is_for_answers
    assert not vocabulary_of(Tokenizer.load(store, 1)).is_for_answers


def test_a_later_extension_leaves_the_long_phrases_whole():
    store = Store.adopt("a.db", saved("smollm"))
    long = set(range(store.info().vocab_size, store.extend(write_chats(), **ANSWERS).vocab_size))
    before = Tokenizer.load(store).encode(answer_of(3))
    assert store.extend("chats.jsonl", add=40, chat_template="original").added["composition"]
    after = Tokenizer.load(store).encode(answer_of(3))
    assert [id for id in after if id in long] == [id for id in before if id in long] != []


def test_many_patterns_fill_a_large_size(adopted):
    def answer(number):
        keys = ["".join(random.Random(f"{number % 4}{n}").choices("xyzq", k=6)) for n in range(30)]
        return json.dumps(dict.fromkeys(keys, number))

    change = adopted.extend(write_chats(answer=answer), **ANSWERS | {"add": 100})
    assert change.added == {"composition": 100}
    assert "More IDs may pay" in change.notes[-1]


def test_only_an_adopted_store_learns_from_answers(cli):
    assert (
        "`tokstage db adopt`"
        in cli("db", "build", write_chats(), "--vocab-size=400", *FLAGS[1:], code=2).stderr
    )


def test_equal_answers_to_different_questions_are_a_pattern(adopted):
    adopted.extend(write_chats(answer=lambda n: '{\n  "label": "good"\n}'), **ANSWERS)
    assert new_texts(adopted) == ['{\n  "label": "good"\n}']


def test_order_and_threads_change_nothing_and_a_second_run_adds_only_what_is_new(adopted):
    other = Store.open(shutil.copy(adopted.path, "other.db"))
    lines = Path(write_chats()).read_text().splitlines(keepends=True)
    Path("reversed.jsonl").write_text("".join(reversed(lines)))
    first = adopted.extend("chats.jsonl", threads=1, **ANSWERS)
    assert other.extend("reversed.jsonl", threads=2, **ANSWERS).fingerprint == first.fingerprint
    assert not adopted.extend("chats.jsonl", **ANSWERS).new_version


def test_steering_and_keep_apply(adopted):
    Path("kept.txt").write_text('x",\n  "status": "open",\n  "count": 1')
    adopted.extend(write_chats(), keep="kept.txt", deny="name", **ANSWERS)
    assert new_texts(adopted)
    assert not [text for text in new_texts(adopted) if "name" in text]
    kept = Path("kept.txt").read_text()
    assert Tokenizer.load(adopted).encode(kept) == Tokenizer.load(adopted, 1).encode(kept)


def prose(number):
    return " ".join(random.Random(number).choices(STORY.split(), k=12))


@pytest.mark.parametrize(
    ("chats", "flags", "message"),
    [
        ({"answer": lambda n: None}, FLAGS, "No chat has a message of the assistant"),
        ({"answer": prose}, FLAGS, "These answers follow no pattern"),
        ({"records": 9}, FLAGS, "Only 9 different records have an answer"),
        ({"tool_calls": [{"name": "f"}]}, FLAGS, "leaves out the field tool_calls. Give --chat"),
        ({}, ["--add=30", "--answers"], "--answers needs --chat-template"),
        ({}, FLAGS[1:], "Give it --add"),
        ({}, [*FLAGS, "--stages=2"], "no --stages 2"),
    ],
)
def test_what_cannot_give_phrases_is_refused_with_its_cause(cli, adopted, chats, flags, message):
    before = adopted.path.read_bytes()
    code = 1 if chats else 2
    assert message in cli("db", "extend", write_chats(**chats), *flags, code=code).stderr
    assert adopted.path.read_bytes() == before


@pytest.mark.parametrize("kind", ["unproven", "split-words"])
def test_other_tokenizers_say_why_they_get_no_phrase(cli, kind):
    Store.adopt("tokstage.db", saved(kind))
    assert "can have no phrases" in cli("db", "extend", write_chats(), *FLAGS, code=2).stderr


@pytest.mark.parametrize("kind", ["gpt-2", "smollm", "llama-bpe", "qwen2"])
def test_no_id_of_a_shard_joins_a_prompt_to_its_answer(kind):
    """Within these answers, a phrase starts with the line feed that also ends the prompt."""
    store = Store.adopt("tokstage.db", saved(kind))
    item = "name: {}\nkind: open\n".format
    store.extend(write_chats(answer=lambda n: item(n) * 3 + "end"), **ANSWERS)
    tok = Tokenizer.load(store)
    assert any("\nname:" in text for text in new_texts(store))
    shards = write_shards(tok, "chats.jsonl", out="out", chat_template="original", loss_mask=True)
    ((ids,), (mask,)) = shards.arrays(), shards.masks()
    prompt = "<|turn|>user\nDescribe number 0.</s><|turn|>assistant\n"
    asked = tok.encode(prompt, allowed_special="all")
    answer = tok.encode(item(0) * 3 + "end", eos=True)
    assert ids[: len(asked + answer)].tolist() == asked + answer
    assert mask[: len(asked + answer) + 1].tolist() == [0] * len(asked) + [1] * len(answer) + [0]


def test_long_phrases_are_format_4_and_the_earlier_export_is_still_a_prefix(adopted):
    adopted.export("1.jsonl")
    adopted.extend(write_chats(), **ANSWERS)
    adopted.export("2.jsonl")
    first, second = Path("1.jsonl").read_text(), Path("2.jsonl").read_text()
    assert second.startswith(first)
    assert json.loads(second.splitlines()[-1])["format_version"] == 4
    assert Tokenizer.load("2.jsonl").fingerprint == Tokenizer.load(adopted).fingerprint
    Path("3.jsonl").write_text(second.replace('"format_version":4', '"format_version":5'))
    with pytest.raises(VocabularyError, match=r"does not know format 5.*upgrade tokstage"):
        Tokenizer.load("3.jsonl")


def test_an_older_store_is_upgraded_before_it_takes_them():
    store = Store.open(shutil.copy(ROOT / "tests/fixtures/release-0.3.0-adopted.db", "old.db"))
    Path("plain.jinja").write_text(
        "{% for m in messages %}{% generation %}{{ m.content }}{% endgeneration %}{% endfor %}"
    )
    options = ANSWERS | {"chat_template": "plain.jinja"}
    for dry_run in (True, False):
        with pytest.raises(StoreError, match="db upgrade"):
            store.extend(write_chats(), dry_run=dry_run, **options)
    assert Store.upgrade(store) == ("0003", "0004")
    assert store.extend("chats.jsonl", **options).new_version
