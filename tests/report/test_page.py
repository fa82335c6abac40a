"""The page in Chromium, as a reader uses it."""

import json
from itertools import product
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import BARE, PLAYING, STORY
from tokstage import Store

OPTIONS = {
    "exact": BARE | {"stages": 3, "vocab_size": 60},
    "literal": {"vocab_size": 400},
    "mse-glm": {"words": 20},
}


def build(profile="exact", text=PLAYING, **options):
    Path("a.txt").write_text(text, encoding="utf-8")
    return Store.build("tokstage.db", "a.txt", profile=profile, **OPTIONS[profile] | options)


def best_match(page, query):
    page.fill("#search", query)
    return page.locator("#lineage .token").all_text_contents()[:1]


def from_the_left(tokens):
    return "".join(
        token.text_content() for token in sorted(tokens.all(), key=lambda t: t.bounding_box()["x"])
    )


def test_counts_from_a_later_version_say_whose_they_are(visit, cli):
    store = build()
    store.extend(texts=[STORY], add=9)
    store.extend(specials=["<s>"])
    page = visit("--at=1")
    expect(page.locator("#counts")).to_contain_text("those of version 2, not of version 1")
    page.fill("#search", "play")
    expect(page.locator("#lineage .note").first).to_contain_text("× by version 2")
    assert json.loads(cli("report", "--json", "--at=1").stdout)["counts_version"] == 2
    for version in (2, 3):
        expect(visit(f"--at={version}").locator("#counts")).to_be_hidden()


def test_nothing_runs_off_a_narrow_page(visit):
    words = " ".join(map("".join, product("abcdefghij", repeat=4)))
    store = build(text=words, stages=2, vocab_size=10_000)
    store.extend(specials=["<" + "long" * 15 + ">"], name="a-rather-long-name")
    page = visit("a.txt", width=360)
    page.fill("#search", "long")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    last = page.locator("#versions td").last
    last.scroll_into_view_if_needed()
    assert last.bounding_box()["x"] < 360
    assert page.locator("svg text").first.bounding_box()["height"] >= 12


@pytest.fixture
def charted(visit):
    Store.build("tokstage.db", texts=["ab ab ab ba ba aa bb"], words=1, **BARE)
    return visit()


def test_the_keyboard_reads_a_chart(charted):
    for key, reading in [
        ("Tab", "9 IDs cover 42.9%."),
        ("ArrowRight", "10 IDs cover 71.4%."),
        ("End", "12 IDs cover 100.0%."),
        ("ArrowRight", "12 IDs cover 100.0%."),
        ("ArrowLeft", "11 IDs cover 85.7%."),
        ("Home", "9 IDs cover 42.9%."),
    ]:
        charted.keyboard.press(key)
        expect(charted.locator("#coverage div")).to_have_text(reading)
        expect(charted.locator(":focus")).to_have_attribute("aria-valuetext", reading)


def test_a_tap_reads_a_chart(charted):
    chart = charted.locator("#ranks svg")
    chart.tap(position={"x": chart.bounding_box()["width"] - 20, "y": 50})
    expect(charted.locator("#ranks div")).to_have_text("Rank 4 was seen 1×.")


def test_the_search_is_the_fourth_stop_and_arrows_move_among_tokens(visit):
    build()
    page = visit("a.txt")
    for _ in range(4):
        page.keyboard.press("Tab")
    expect(page.locator("#search")).to_be_focused()
    for key in [*["Shift+Tab"] * 3, "ArrowRight", "Enter"]:
        page.keyboard.press(key)
    second = page.locator("#sample .token").nth(1)
    expect(page.locator("#lineage .token").first).to_have_text(second.text_content())
    page.keyboard.press("Escape")
    expect(second).to_be_focused()


@pytest.mark.parametrize(
    ("profile", "label"), [("exact", "▁play"), ("literal", "␣play"), ("mse-glm", "▁play")]
)
def test_search_finds_a_word_however_it_is_written(visit, profile, label):
    build(profile)
    page = visit()
    assert best_match(page, label) == [label]
    id = page.locator("#lineage .token").first.get_attribute("title").split()[1]
    for query in ("▁play", "␣play", " play", " PLAY", "play", id, f"#{id} ", f" # {id}"):
        assert best_match(page, query) == [label], query


@pytest.mark.parametrize("profile", OPTIONS)
def test_search_finds_each_token_of_the_sample_by_its_label(visit, profile):
    build(profile, PLAYING + "a\tb \\n  c\u200b\u200b ▁▁ ␣␣ \xa0\xa0 é 20\n")
    page = visit("a.txt")
    for label in {*page.locator("#sample .token").all_text_contents()}:
        assert best_match(page, label) == [label]


@pytest.mark.parametrize("profile", ["exact", "literal"])
def test_search_reads_escapes(visit, profile):
    build(profile)
    page = visit()
    for query in ("\\n", "\\u{a}"):
        assert best_match(page, query) == ["\\n"]


def test_a_number_finds_its_text_and_then_its_id(visit):
    build("literal")
    page = visit()
    page.fill("#search", "20")
    assert page.locator("#results .token").all_text_contents()[:2] == ["20", "<0x8F>"]
    assert best_match(page, "#20") == ["<0x8F>"]


def test_another_lineage_starts_at_the_top_and_keeps_the_focus(visit):
    build()
    page = visit()
    page.add_style_tag(content=".lineage { max-height: 40px }")
    lineage = page.locator("#lineage")
    lineage.evaluate("node => node.scrollTop = 20")
    assert lineage.evaluate("node => node.scrollTop") == 20
    page.locator("#results .token").last.click()
    assert lineage.evaluate("node => node.scrollTop") == 0
    lineage.locator(".token").last.press("Enter")
    expect(lineage.locator(".token").first).to_be_focused()


@pytest.mark.parametrize("profile", ["exact", "literal"])
def test_an_arabic_token_has_its_parts_from_the_right(visit, profile):
    build(profile, "كتاب، قلم كتاب. بيت كتاب؛ باب كتاب\n")
    page = visit()
    page.fill("#search", "كتاب")
    letters = page.locator("#lineage .letters").first.locator(".token")
    in_order = "".join(letters.all_text_contents())
    assert len(in_order) > 1
    assert from_the_left(letters) == in_order[::-1]


def test_a_sample_of_two_directions_is_in_reading_order(visit):
    Path("a.txt").write_text("abcd قلم ef", encoding="utf-8")
    Store.build("tokstage.db", "a.txt", words=0)
    assert from_the_left(visit("a.txt").locator("#sample .token")) == "▁abcd▁" + "ملق" + "▁ef"


def test_brackets_face_the_way_of_the_text_around_them(visit):
    build("literal", "قلم(بيت)كتاب f(x)y باب")
    brackets = visit("a.txt").locator("#sample .token", has_text="(")
    assert [each.get_attribute("dir") for each in brackets.all()] == ["rtl", "ltr"]


@pytest.mark.parametrize(
    ("options", "text", "shares"),
    [
        (BARE | {"words": 1}, "ab é", ["Stage 1 33.3%", "Stage 2 33.3%", "Unknown 33.3%"]),
        ({"words": 1, "profile": "mse-glm"}, "ab z", ["Stage 2 33.3%", "Unknown 33.3%"]),
        ({"words": 1, "byte_fallback": True}, "ab é", ["Stage 2 25.0%", "Bytes 50.0%"]),
        ({"vocab_size": 400, "profile": "literal"}, "z東", ["Stage 1 25.0%", "Bytes 75.0%"]),
        (BARE | {"words": 1}, "ab " * 3000 + "é", ["Unknown <0.1%"]),
    ],
    ids=["exact", "mse-glm", "byte-fallback", "literal", "rare"],
)
def test_characters_without_an_id_have_their_own_share(visit, options, text, shares):
    Store.build("tokstage.db", texts=["ab ab ab"], **options)
    Path("a.txt").write_text(text, encoding="utf-8")
    page = visit("a.txt")
    assert page.locator("#shares .legend").all_text_contents()[-len(shares) :] == shares
    assert page.locator("#shares .bar div").last.bounding_box()["width"] >= 2


@pytest.mark.parametrize(
    ("profile", "terms"),
    [
        ("exact", ["Stage 3", "Unknown", "▁", "␣", "\\n"]),
        ("literal", ["Stage 3", "Bytes", "␣", "\\n"]),
        ("mse-glm", ["Unknown", "▁"]),
    ],
)
def test_the_legend_explains_what_the_profile_uses(visit, profile, terms):
    build(profile)
    page = visit("a.txt")
    expect(page.locator("#legend dt")).to_have_text(["Specials", "Stage 1", "Stage 2", *terms])
    assert ("▁" in page.inner_text("main")) == ("▁" in terms)
