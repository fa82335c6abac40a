"""What the page tells someone who has extended a vocabulary, and which rules its curve follows."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.learn.test_steering import prose
from tests.profiles.adopted.tiny import NEW_TEXT, saved, write_chats
from tests.report.test_reading import adopt
from tests.support import PLAYING, ROOT, STORY, in_the_manual
from tests.test_docs import run_console
from tokstage import Store, Tokenizer, write_shards

HELD_OUT = "The quokka of the quarry is in the sea.\n" * 5


def corpus_figures(cli, *arguments, **keywords):
    return json.loads(cli("report", *arguments, "--json", **keywords).stdout)["corpus"]


def ids_of(tokens):
    return [int(each.get_attribute("title").split()[1]) for each in tokens.all()]


def test_each_version_lists_what_it_added_and_retired_as_diff_does(visit):
    store = adopt()
    store.retire(match="quokka")
    page, added, retired = visit(), store.diff(1, 2).tokens, store.diff(2, 3).retired
    assert ids_of(page.locator("#retired .token")) == [token.id for token in retired] != []
    page.select_option("#changed-in", "2")
    assert ids_of(page.locator("#added .change > .token")) == [token.id for token in added]
    assert ids_of(page.locator("#added .change").last.locator(".line .token")) == [
        *added[-1].old_ids
    ]
    expect(page.locator("#retired")).to_be_hidden()


def test_a_long_list_is_shown_in_parts_down_to_its_last_token(visit):
    store = Store.build("tokstage.db", texts=[STORY])
    store.extend(specials=[f"<{number}>" for number in range(250)])
    page = visit(width=360)
    while (more := page.get_by_role("button", name="Show more")).is_visible():
        more.click()
    expect(page.locator("#added .change")).to_have_count(250)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_page_says_what_an_extension_saves_beside_the_versions_before(visit):
    store = adopt()
    store.retire(match="quokka")
    Path("b.txt").write_text(HELD_OUT)
    first, second, now = (len(Tokenizer.load(store, at).encode(HELD_OUT)) for at in (1, 2, 3))
    page = visit("b.txt")
    for row, (version, then) in enumerate([("2", second), ("1", first)], 1):
        saved = f"{1 - now / then:.1%}".replace("-", "−")
        cells = page.locator("#savings tr").nth(row).locator("td")
        expect(cells).to_have_text(["all", f"Version {version}", str(then), str(now), saved])
    expect(page.locator("#totals")).to_contain_text(f"{1 - now / first:.1%}")
    expect(visit("a.txt").locator("#saved")).to_contain_text("learned from 1 of these files")


def test_standard_input_is_measured_as_a_file_is(cli):
    adopt()
    Path("b.txt").write_text(HELD_OUT)
    piped, named = (corpus_figures(cli, name, input=HELD_OUT) for name in ("-", "b.txt"))
    assert [each["saved_share"] for each in piped["savings"]] == [
        named["savings"][0]["saved_share"]
    ]


@pytest.mark.parametrize(
    ("profile", "rules"),
    [
        ("exact", {"min_count": 30}),
        ("literal", {"min_count": 30}),
        ("literal", {"min_documents": 3}),
        ("literal", {"weights": {"train/0.txt": 50}}),
    ],
    ids=str,
)
def test_each_size_of_the_curve_is_what_a_build_gives_on_the_held_out_text(
    visit, cli, profile, rules
):
    Path("train").mkdir()
    for number, letters in enumerate(["klmnop", "abcdef", "abcdef", "abcdef"]):
        Path(f"train/{number}.txt").write_text(prose(letters, length=9000)[number * 999 :])
    Path("test.txt").write_text(text := prose("abcdef", length=2000) + prose("klmnop", length=500))
    Store.build("tokstage.db", "train", profile=profile, vocab_size=500, **rules)
    points = corpus_figures(cli, "test.txt", "--train=train")["sizes"]
    assert len(points) > 1 or rules.get("min_count")
    for number, (size, ratio) in enumerate(each.values() for each in points):
        built = Store.build(f"{number}.db", "train", profile=profile, vocab_size=size, **rules)
        tok = Tokenizer.load(built)
        assert size == tok.vocab_size
        assert ratio == pytest.approx(len(text) / len(tok.encode(text)), rel=0.01)
    assert points
    expect(visit("test.txt", "--train=train").locator("#size-curve")).to_be_visible()


def test_with_one_text_the_curve_still_offers_no_size_that_the_rules_forbid(cli):
    Path("a.txt").write_text(prose("abcdefghij", length=40_000))
    store = Store.build("tokstage.db", "a.txt", profile="literal", vocab_size=2000, min_count=100)
    sizes = [each["vocab_size"] for each in corpus_figures(cli, "a.txt")["sizes"]]
    assert max(sizes) <= store.info().vocab_size * 1.1 < 2000


def test_a_count_of_whole_words_says_so(visit, cli):
    Store.build("tokstage.db", texts=[PLAYING], profile="literal")
    assert "seen 3 times as a whole word" in cli("lineage", " play").stdout
    page = visit()
    page.fill("#search", " play")
    notes = page.locator("#lineage .note")
    expect(notes.first).to_contain_text("seen 3× as a whole word")
    page.fill("#search", "p")
    expect(notes.first).not_to_contain_text("whole word")


@pytest.mark.parametrize("lost", ["~", "é"])
def test_a_loss_that_the_original_shares_is_named_for_both(visit, lost):
    def without_a_byte(content):
        name = "~" if lost == "~" else "©"  # the second byte of é
        content["model"]["vocab"][name * 2] = content["model"]["vocab"].pop(name)

    Store.adopt("tokstage.db", saved("gpt-2", change=without_a_byte))
    Path("b.txt").write_text(f"a {lost} b{lost}", encoding="utf-8")
    comparison = visit("b.txt", "--with=original").locator("#comparison")
    for name in ("tokstage.db", "original"):
        expect(comparison).to_contain_text(f"{name} loses text: it has no ID for 2 characters")


def test_chats_are_measured_as_audit_and_encode_take_them(visit, cli):
    chats = write_chats(), "--chat-template=original"
    Store.adopt("tokstage.db", saved("llama-bpe"))
    cli("db", "extend", *chats, "--add=20")
    figures = corpus_figures(cli, *chats, "--with=original")
    now, then = (len(cli("encode", *chats, f"--at={at}").stdout.split()) for at in (2, 1))
    assert [each["ids"] for each in figures["comparison"]["total"]["spending"]] == [now, then]
    assert (figures["ids"], figures["savings"][0]["ids_then"]) == (now, then)
    findings = json.loads(cli("audit", *chats, "--json").stdout)["findings"]
    assert [each["total"] for each in figures["audit"]] == [len(e["tokens"]) for e in findings]
    expect(visit(*chats).locator("#sample .token").first).to_have_text("<|turn|>")


@pytest.mark.parametrize("held_out", [["b.txt"], []])
def test_shards_are_the_training_text_as_they_are_for_audit(visit, cli, held_out):
    store = adopt()
    Path("b.txt").write_text(HELD_OUT)
    write_shards(Tokenizer.load(store), texts=[NEW_TEXT * n for n in range(1, 20)], out="shards")
    figures = corpus_figures(cli, *held_out, "--train=shards")
    findings = json.loads(cli("audit", "shards", "--json").stdout)["findings"]
    assert [each["total"] for each in figures["audit"]] == [len(e["tokens"]) for e in findings]
    expect(visit(*held_out, "--train=shards").locator("#sizes polyline")).to_be_visible()


def test_the_manuals_example_draws_a_curve(browser):
    shutil.copytree(ROOT / "docs", "docs")
    run_console(in_the_manual("report.md", "console", "tokstage report"))
    with browser.new_page() as page:
        page.goto(Path("report.html").resolve().as_uri())
        expect(page.locator("#sizes polyline")).to_be_visible()
        expect(page.locator(".notice:visible")).to_have_count(0)


@pytest.mark.parametrize(("db", "train"), [("tokstage.db", "other.txt"), ("v.jsonl", "a.txt")])
def test_a_curve_that_cannot_follow_the_weights_says_so(cli, db, train):
    for name in ("a.txt", "other.txt"):
        Path(name).write_text(PLAYING)
    Store.build("tokstage.db", "a.txt", weights={"a.txt": 5}).export("v.jsonl")
    assert "weight" in " ".join(corpus_figures(cli, train, "--db", db)["notes"]["sizes"])
    assert "weight" not in " ".join(corpus_figures(cli, "a.txt")["notes"]["sizes"])


@pytest.mark.parametrize("at", [1, 2])
def test_shards_of_chats_give_the_figures_of_their_chats(cli, at):
    """This template ends each turn with the ID that also ends a document."""
    chats = write_chats(), "--chat-template=original"
    Store.adopt("tokstage.db", saved("llama-bpe"))
    cli("db", "extend", *chats, "--add=20")
    cli("shard", *chats, "--out=shards", f"--at={at}")
    of_chats, of_shards = (corpus_figures(cli, *e, "--no-sizes") for e in (chats, ["shards"]))
    for key in ("ids", "bytes", "savings"):
        assert of_shards[key] == of_chats[key]
