import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import BARE, PLAYING
from tokstage import Store
from tokstage.corpus.finding import find_corpus
from tokstage.options import Reading

HOSTILE = ["</script>", "<!--<script>", "<img src=x onerror=alert(1)>", "$data"]


def test_the_figures_match_a_case_worked_out_on_paper(cli):
    store = Store.build("tokstage.db", texts=["ab ab ab ba ba aa bb"], words=1, **BARE)
    store.extend(add=1)
    figures = json.loads(cli("report", "-", "--json", input="ab bb é").stdout)
    assert figures["ids_by_stage"] == [5, 3, 2, 0]
    assert [each["added_by_stage"] for each in figures["versions"]] == [[5, 3, 1, 0], [0, 0, 1, 0]]
    curve = [(1, 3, 9, 3 / 7), (2, 2, 10, 5 / 7), (3, 1, 11, 6 / 7), (4, 1, 12, 1)]
    assert [tuple(point.values()) for point in figures["curve"]] == curve
    corpus = figures["corpus"]
    assert (corpus["sample"], corpus["bytes_per_id"]) == ([8, 4, 7, 7, 4, 1], 8 / 6)
    assert (corpus["share_by_stage"], corpus["unknown_characters"]) == (
        [0, 5 / 6, 1 / 6, 0],
        {"é": 1},
    )
    assert (corpus["unknown_ids"], corpus["byte_ids"], figures["counts_version"]) == (1, 0, 1)
    assert json.loads(cli("report", "--json", "--at=1").stdout)["vocab_size"] == 9
    assert list(Path().iterdir()) == [store.path]


def test_a_report_needs_a_place_and_overwrites_only_a_report(cli, store):
    assert "--out" in cli("report", code=2).stderr
    for other in ("tokstage.db", "index.html"):
        Path("index.html").write_text("<p>mine</p>")
        assert "is no report" in cli("report", "--out", other, code=1).stderr
    Path("index.html").unlink()
    for _ in range(2):
        cli("report", "--out=report.html")
    assert find_corpus(".", Reading()).sources == ()


def test_search_opens_a_lineage_and_hostile_tokens_stay_text(visit):
    store = Store.build("tokstage.db", texts=[PLAYING], stages=3, vocab_size=44, **BARE)
    store.extend(specials=HOSTILE, name="<b>bold</b>")
    Path("a.txt").write_text(PLAYING + "</script>")
    page = visit("a.txt")
    expect(page.locator("#unknown")).to_contain_text("< ×1")
    expect(page.locator("#versions")).to_contain_text("2 (<b>bold</b>)")
    expect(page.locator("svg polyline")).to_have_count(2)

    page.fill("#search", "PLAY")
    page.locator("#results .token", has_text="▁playing").click()
    expect(page.locator("#lineage .token")).to_have_text(
        ["▁playing", "▁play", *"play", "ing", *"ing"]
    )
    for id, text in enumerate(HOSTILE, 44):
        for query in (text, f"#{id}"):
            page.fill("#search", query)
            expect(page.locator("#lineage .token")).to_have_text([text])
    page.fill("#search", "nothing like it")
    expect(page.locator("#matches")).to_have_text("0 found")
    expect(page.locator("img, b")).to_have_count(0)


def test_a_vocabulary_file_has_a_page_without_curves(visit, store):
    store.export("vocab.jsonl")
    page = visit("--db=vocab.jsonl")
    expect(page.locator("#curves")).to_contain_text("no counts")
    expect(page.locator("#results .token")).to_have_count(6)


@pytest.mark.parametrize("flag", ["--chat-template=chatml", "--field=body"])
def test_a_flag_for_reading_needs_a_corpus(cli, store, flag):
    assert "says how to read a corpus" in cli("report", "--json", flag, code=2).stderr
