import json
import tracemalloc
import unicodedata
from pathlib import Path

import pytest

from tests.support import files_here
from tokstage import Store, Tokenizer, count_words
from tokstage.errors import LimitError, OptionError

DOCUMENT = '---\ntitle: Hidden\n---\n# Café\n\nThe "naïve" café isn\'t 42px.\n\n    code\n'
COUNTS = {
    "source_path": "a.md",
    "total_tokens": 5,
    "unique_words": 3,
    "stopwords_excluded": 1,
    "counts": [
        {"word": "café", "count": 2},
        {"word": "isn't", "count": 1},
        {"word": "naïve", "count": 1},
    ],
}


@pytest.mark.parametrize(
    ("markdown", "words"),
    [
        ("# One #\n\nTwo\n===\n*three* __four__", "one two three four"),
        ("un**believ**able un<b>believ</b><!-- -->able", "unbelievable unbelievable"),
        ("a `b` c\n\n```d\ne\n```\n\n    f", "a c"),
        ('[a](b "c") ![d *e*](f) [g][h] [i](javascript:j)\n\n[h]: k', "a d e g i"),
        ("详见https://a.b/c [www.d.e](f)g", "详见 g"),
        ("a https://b.c/d (www.e.f) <http://g> <h@i.j> [ftp://k](l)", "a"),
        ('<div title="a > b">c <i>d</i></div><p>e</p>f', "c d e f"),
        (
            "<!-- a -->\n<script>\nb < c\n\nd</script>\n<STYLE>e</STYLE>\n\nf <script>g</script> h",
            "f h",
        ),
        ("<div>\n<script>\n\na\n</script>\n\nb", "b"),
        ("a <script> b\n\nc", "a b c"),
        ("---\n# a\nb: c\n...\nd", "d"),
        ("---\na\n\n---\nb", "a b"),
        ("caf&eacute; a&nbsp;b &#99; &lt;d&gt;\n\n<p>&ntilde;</p>", "café a b c <d> ñ"),
        ("a\nb\\\nc<br>d\n- e\n- f\n> g", "a b c d e f g"),
        ("|a|b|\n|-|-|\n|c|d|", "a b c d"),
        ("(a), \"B\". 'c'! “d”? ‘e’; «f» {g}: h… [i]", "a b c d e f g h i"),
        ("x --- 123 42px utf8 don’t snake_case well-known", "x utf8 don't snake_case well-known"),
        ("ox—yak a―b c…d e，f。g、h；i：j！k？l", "ox yak a b c d e f g h i j k l"),
        ("a–b–c e\u0301–f a1–b 1–2 x-y", "a b c é f a1–b x-y"),
        ("http://a.b…c http://d.e！f", "c f"),
        ("yak[^1]\n\n[^1]: elk", "yak elk"),
        ("a[^gone] b^[c *d* ^[e]] ![f^[g]](u)\n\n[^unused]: h\n\n    i", "a b c d e f g h i"),
        ("- [x] ox", "ox"),
        ("1. [X] a\n   - [x] b\n   - [ ] c\n\n   d\n\n> * [x] e\n\n[x]: u", "a b c d e"),
        ("[x] a", "x a"),
        ("~~elk~~", "elk"),
        ("un~~believ~~able ~~a ~/b", "unbelievable a ~/b"),
        ("$a+b$", ""),
        ("a $$b + c$$ d\n$$\ne\n$$\n\n$$\nf\n- g\n$$ (h)\n\n> $$i$$", "a d"),
        ("$5 for a, $6 for b, $7-$8 c\n\n$$ d\n\ne $$", "for a for b c d e"),
        ("+++\n# a\nb = 'c'\n+++\nd", "d"),
        ("+++\n[a]\nb = 1\n+++", ""),
        ("+++\na\n+++\nb", "a b"),
        ("*a b_ (**c),\n\nd*e", "a b c d*e"),
    ],
)
def test_only_the_words_of_the_prose_count(markdown, words):
    counts = count_words(text=markdown, stopwords=()).counts
    assert sorted(word for word, count in counts for _ in range(count)) == sorted(words.split())


@pytest.mark.parametrize(
    "data",
    [
        DOCUMENT.encode(),
        DOCUMENT.replace("\n", "\r\n").encode("utf-8-sig"),
        DOCUMENT.replace("\n", "\r").encode("utf-16"),
        unicodedata.normalize("NFD", DOCUMENT).encode(),
        DOCUMENT.replace('"naïve"', "“naïve”").replace("'", "’").encode(),
    ],
    ids=["plain", "mark and CRLF", "UTF-16", "decomposed", "curly"],
)
def test_the_json_is_the_same_however_the_file_was_saved(cli, data):
    Path("a.md").write_bytes(data)
    printed = cli("freq", "a.md", "--json", "--top=1", "--out=counts.json").stdout
    assert json.loads(printed) == json.loads(Path("counts.json").read_bytes()) == COUNTS
    assert list(json.loads(printed)) == list(COUNTS)


def test_the_table_shows_the_top_words_with_bars(cli):
    assert cli("freq", "--top=2", input="ox ox \x1b[2Jy the yak").stdout.splitlines() == [
        "word        count",
        "ox              2  " + "█" * 40,
        r'"\x1b[2jy"      1  ' + "█" * 20,
        "5 words: 1 stopword left out, 3 distinct words counted",
    ]


def test_files_and_folders_add_up(cli):
    Path("notes").mkdir()
    Path("notes/cut.gz").write_bytes(b"\x1f\x8b")
    for name in ("notes/a.md", "notes/B.MD", "notes/c.py", "d.txt"):
        Path(name).write_text("ox")
    result = cli("freq", "notes", "d.txt", "-", "--json", input="ox")
    assert json.loads(result.stdout)["counts"] == [{"word": "ox", "count": 4}]
    assert "notes/c.py (not included)" in result.stderr


def test_stopwords_can_be_replaced_or_kept(cli):
    Path("stop.txt").write_text("# the beasts\r\nOX, Don’t\r\n", encoding="utf-16")

    def words(*flags):
        counts = json.loads(cli("freq", "--json", *flags, input="the ox don't").stdout)["counts"]
        return [each["word"] for each in counts]

    assert words("--stopwords=stop.txt") == ["the"]
    assert words("--keep-stopwords") == ["don't", "ox", "the"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["missing.md"], 1, "does not exist"),
        (["empty"], 1, "no Markdown file"),
        (["a.md", "--out=a.md"], 1, "is no counts file"),
        (["a.md", "--stopwords=a.md", "--keep-stopwords"], 2, "not both"),
    ],
)
def test_failures_say_why_and_change_nothing(cli, arguments, code, message):
    Path("empty").mkdir()
    Path("a.md").write_text("ox")
    before = files_here()
    assert message in cli("freq", *arguments, code=code).stderr
    assert files_here() == before


@pytest.mark.parametrize(
    ("opening", "closing", "deepest"),
    [("> ", "", 100), ("- ", "", 50), ("[", "]", 99), ("![", "](u)", 20)],
)
def test_deep_nesting_is_counted_whole_or_refused(opening, closing, deepest):
    def nested(depth):
        return f"{opening * depth}ox{closing * depth}\n\nyak"

    assert count_words(text=nested(deepest)).total_tokens == 2
    with pytest.raises(LimitError, match="limit of 100 levels"):
        count_words(text=nested(5000))


def test_thousands_of_nested_emphases_lose_no_word():
    assert count_words(text="*ox " * 5000 + " ox*" * 5000).total_tokens == 10_000


@pytest.mark.parametrize(
    "line", ["*ox* `a b` [yak](<c d>) $e f$ ", "- *ox* yak\n", "|ox|yak|\n", "*ox* yak\n\n"]
)
@pytest.mark.slow
def test_memory_does_not_hold_every_token(monkeypatch, line):
    monkeypatch.setattr("tokstage.corpus.markdown.STRETCH", 100)
    text = "|1|2|\n|-|-|\n" * line.startswith("|") + line * 3000
    count_words(text=line)
    tracemalloc.start()
    counts = count_words(text=text).counts
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts == (("ox", 3000), ("yak", 3000))
    assert peak < 60 * len(text)


@pytest.mark.parametrize("stretch", range(8, 24))
def test_a_paragraph_has_the_same_words_wherever_its_stretches_end(monkeypatch, stretch):
    text = "**a *b* c** un*d*o ~~e f~~ `g h` [i *j*](<k l>) <!-- m n --> ![o *p*](q) r^[s t]\n" * 9
    whole = count_words(text=text, stopwords=())
    monkeypatch.setattr("tokstage.corpus.markdown.STRETCH", stretch)
    assert count_words(text=text, stopwords=()) == whole


def test_a_bracket_that_stays_open_too_long_is_refused():
    with pytest.raises(LimitError, match="stays open past the limit of 300,000"):
        count_words(text="[" + "ox\n" * 160_000)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("牛很大。鹿很小。", ["牛很大", "鹿很小"]),
        ("うし、シカ", ["うし", "シカ"]),
        ("วัว กวาง", ["กวาง", "วัว"]),
    ],
)
def test_scripts_without_spaces_get_one_notice(cli, text, words):
    Path("a.md").write_text(text, encoding="utf-8")
    result = cli("freq", "a.md", "-", "--json", input=text)
    assert [each["word"] for each in json.loads(result.stdout)["counts"]] == words
    assert result.stderr.count("not cut into words") == 1
    assert cli("freq", "a.md", "--quiet").stderr == ""
    assert cli("freq", input=f"소 ox `{text}`").stderr == ""


def test_a_list_of_stopwords_is_parted_as_prose_is():
    assert count_words(text="牛 鹿 ox", stopwords=["牛、鹿"]).counts == (("ox", 1),)


def test_too_large_a_document_is_refused(monkeypatch):
    monkeypatch.setattr("tokstage.corpus.markdown.LARGEST_DOCUMENT", 5)
    Path("a.md").write_text("too long")
    with pytest.raises(LimitError, match="limit of 32 MiB"):
        count_words("a.md")


def test_a_corpus_can_be_read_as_prose_and_listed_without_stopwords(cli):
    Path("a.md").write_bytes(DOCUMENT.encode())
    cli("db", "build", "a.md", "--strip-markdown")
    ids = cli("encode", "a.md", "--strip-markdown").stdout.split()
    assert (
        Tokenizer.load("tokstage.db").decode(map(int, ids))
        == 'Café\n\nThe "naïve" café isn\'t 42px.\n'
    )
    top = json.loads(cli("db", "top", "--content-words", "--json").stdout)
    assert [unit["text"] for unit in top] == ["Café", "café", "isn't", "naïve"]
    store = Store.open("tokstage.db")
    assert store.extend("a.md", strip_markdown=True).already_counted == ("a.md",)
    assert store.extend("a.md").files == 1


def test_a_file_name_is_not_taken_for_a_stopword():
    with pytest.raises(OptionError, match="list of words"):
        count_words(text="the ox", stopwords="stop.txt")


def test_bad_bytes_can_be_replaced_but_not_skipped(cli):
    Path("a.md").write_bytes(b"ox \xff yak")
    assert json.loads(cli("freq", "a.md", "--errors=replace", "--json").stdout)["unique_words"] == 2
    assert "--errors replace" in cli("freq", "a.md", "--errors=skip", code=2).stderr
