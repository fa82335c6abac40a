"""What the page says of its texts, and how it reads on a phone and by keyboard."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.learn.test_steering import prose
from tests.profiles.adopted.tiny import NEW_TEXT, saved
from tests.report.test_page import best_match, build
from tests.support import PLAYING
from tokstage import Store
from tokstage.interop.mse_glm import CharWordTokenizer

LONG_NAME = "an-organisation/a-model-with-a-rather-long-name"


def adopt(kind="llama-bpe", **keywords):
    Path("a.txt").write_text(NEW_TEXT * 3, encoding="utf-8")
    store = Store.adopt("tokstage.db", saved(kind, **keywords))
    store.extend("a.txt", add=40)
    return store


@pytest.fixture(params=["exact", "literal", "llama-bpe", "mistral"])
def phone(request, visit):
    """A page with every section, 360 px wide."""
    store = (build if request.param in ("exact", "literal") else adopt)(request.param)
    Path(LONG_NAME).parent.mkdir()
    store.export(LONG_NAME)
    return visit("a.txt", "--with", LONG_NAME, width=360)


@pytest.fixture
def split():
    """A store of train.txt, beside a little held-out text."""
    text = prose("abcdefghij", length=40_000)
    Path("train.txt").write_text(text[4000:])
    Path("test.txt").write_text(text[:4000])
    Store.build("tokstage.db", "train.txt", words=300).export("v.jsonl")


def test_a_name_and_its_figures_are_on_a_phone_together(phone):
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    for table in ("#rivals", "#versions"):
        row = phone.locator(f"{table} tr").last
        row.evaluate("node => node.scrollIntoView({block: 'center'})")
        for cell in row.locator("td:not(:empty)").all():
            expect(cell).to_be_in_viewport(ratio=0.99)
    expect(phone.locator("#rivals tr").last).to_contain_text(LONG_NAME)


def test_focus_follows_enter_to_the_lineage_and_escape_back(phone):
    for key in ("Tab", "ArrowRight", "Enter"):
        phone.keyboard.press(key)
    second, root = phone.locator("#sample .token").nth(1), phone.locator("#lineage .token").first
    expect(root).to_have_text(second.text_content())
    expect(root).to_be_focused()
    expect(root).to_be_in_viewport()
    phone.keyboard.press("Escape")
    expect(second).to_be_focused()
    expect(second).to_be_in_viewport()


def test_every_stop_of_tab_is_on_screen(phone):
    for _ in range(phone.locator("[tabindex='0']:visible, input").count()):
        phone.keyboard.press("Tab")
        expect(phone.locator(":focus")).to_be_in_viewport()


def test_a_chart_is_drawn_again_at_a_new_width(visit):
    build()
    page = visit(width=800)
    chart = page.locator("#ranks svg")
    chart.press("End")
    reading = chart.get_attribute("aria-valuetext")
    page.set_viewport_size({"width": 360, "height": 720})
    expect(chart).to_have_attribute("viewBox", f"0 0 {chart.bounding_box()['width']:.0f} 210")
    expect(chart).to_be_focused()
    expect(page.locator("#ranks div")).to_have_text(reading)


def test_the_curve_and_the_audit_use_the_training_text(cli, split):
    def figures(*arguments):
        return json.loads(cli("report", *arguments, "--json").stdout)["corpus"]

    both = figures("test.txt", "--train=train.txt", "--with=v.jsonl")
    trained = figures("train.txt")
    assert both["audit"] == trained["audit"]
    assert both["sizes"][0] == {"vocab_size": 372, "bytes_per_id": both["bytes_per_id"]}
    assert both["bytes"] == both["comparison"]["total"]["bytes"] == 4000
    assert figures("--train=train.txt") == trained


def test_the_page_says_which_text_is_too_little_or_not_held_out(visit, split):
    page = visit("test.txt", "--with=v.jsonl")
    expect(page.locator("#comparison")).to_contain_text("too little to compare")
    Path("part.txt").write_text(Path("train.txt").read_text()[:100_000])
    page = visit("part.txt")
    for section in ("#size-curve", "#audit"):
        expect(page.locator(section)).to_contain_text("100,000 bytes, and the store learned from")
        expect(page.locator(section)).to_contain_text("--train")
    expect(page.locator("#audit")).not_to_contain_text("Never used")
    page = visit("train.txt", "--with=v.jsonl")
    expect(page.locator("#comparison")).to_contain_text("learned from 1 of these files")
    expect(page.locator("#size-curve .notice, #audit .notice")).to_have_count(0)


def test_a_missing_curve_says_why(visit):
    build()
    expect(visit("a.txt").get_by_text("too small to learn and measure")).to_be_visible()
    expect(visit("a.txt", "--no-sizes").locator("#size-curve")).to_be_hidden()


def test_the_rarest_tokens_come_first_with_their_counts(visit):
    words = [a + b for a in "abcdef" for b in "abcdef"]
    build(text=" ".join(words * 3 + ["yak", "yak", "elk"]), stages=2, vocab_size=100)
    page = visit("a.txt")
    listed = page.get_by_role("toolbar", name="Used fewer than 10 times").locator("> *")
    assert listed.all_text_contents()[:2] == ["▁elk×1", "▁yak×2"]
    expect(page.locator("#audit")).to_contain_text("38, the 30 rarest shown")


def test_a_backslash_and_an_n_are_no_line_feed(visit):
    Store.build("tokstage.db", texts=["a\n"], profile="literal", tokens=["\\n"])
    page = visit()
    assert [best_match(page, query) for query in ("\\n", "\\\\n")] == [["\\n"], ["\\\\n"]]


def test_a_search_that_finds_nothing_points_to_show(visit):
    build()
    page = visit()
    hint = page.get_by_text("tokstage show")
    expect(hint).to_be_hidden()
    page.fill("#search", "they like walking")
    expect(hint).to_be_visible()


def test_an_adopted_page_is_about_the_added_ids(visit):
    adopt()
    Path("b.txt").write_text(prose("abcdefghij", length=40_000))
    page = visit("b.txt", width=360)
    expect(page.locator("#coverage")).to_be_hidden()
    expect(page.locator("#legend")).to_contain_text("such as </s>")
    page.locator("#sizes svg").press("Home")
    expect(page.locator("#sizes div")).to_contain_text("0 added IDs give")


def test_what_an_adopted_vocabulary_drops_is_named_beside_its_bytes(visit):
    def without_a_byte(content):
        content["model"]["vocab"]["~~"] = content["model"]["vocab"].pop("~")

    adopt("gpt-2", change=without_a_byte)
    Path("b.txt").write_text("~ 🦉", encoding="utf-8")
    unknown = visit("b.txt").locator("#unknown")
    expect(unknown).to_contain_text("~ ×1")
    expect(unknown).not_to_contain_text("Nothing is lost")


@pytest.mark.parametrize("make", [build, adopt])
def test_retired_tokens_are_counted_marked_and_not_offered(visit, make):
    store = make()
    (gone,) = store.retire(ids=[store.info().vocab_size - 1]).retired
    page = visit("a.txt", width=360)
    expect(page.locator("#totals > div").filter(has_text="Retired")).to_have_text("Retired1")
    expect(page.locator("#versions tr").last.locator("[data-column=Retired]")).to_have_text("1")
    expect(page.locator(f"#results [title*=' {gone.id}']")).to_have_count(0)
    page.fill("#search", f"#{gone.id}")
    expect(page.locator("#results .token").first).to_have_css(
        "text-decoration-line", "line-through"
    )


def test_a_lineage_shows_unk_where_the_recipe_has_it(visit):
    tokenizer = CharWordTokenizer()
    tokenizer.train(PLAYING)
    tokenizer.words.build({"zoo": 1})
    tokenizer.save_store("tokstage.db")
    page = visit()
    page.fill("#search", "zoo")
    expect(page.locator("#lineage .token")).to_have_text(["▁zoo", "<UNK>", "o", "o"])
