"""Our words against those of the expected HTML, for each example of the CommonMark spec."""

import re
from html.parser import HTMLParser
from urllib.parse import unquote

import pytest

from tests.support import SHARED
from tokstage import count_words
from tokstage.freq.counting import tally

SPEC = SHARED / "cases" / "commonmark-spec.txt"
INLINE = {"a", "b", "bab", "c2c", "del", "em", "foo", "i", "span", "strong"}

# The text in a raw <code> tag stays, but in the HTML it cannot be told from a code block.
EXCEPTIONS = [171]


class ProseOfHtml(HTMLParser):
    """An independent reading of the rules, from the other end."""

    def __init__(self, html):
        super().__init__()
        self.text, self.hidden, self.link = "", 0, (None, 0)
        # As in a browser, <!--> is a whole comment and an unfinished tag at the end is no text.
        self.feed(re.sub("<!---?>", "<!---->", html) + " " * 40)

    def handle_starttag(self, tag, attributes):
        self.hidden += tag in ("code", "script", "style")
        self.text += "" if tag in INLINE else " "
        if tag == "img":
            self.text += f"{dict(attributes).get('alt') or ''} "
        if tag == "a":
            self.link = unquote(dict(attributes).get("href") or ""), len(self.text)

    def handle_endtag(self, tag):
        self.hidden -= tag in ("code", "script", "style") and self.hidden > 0
        self.text += "" if tag in INLINE else " "
        target, start = self.link
        if (
            tag == "a"
            and target in (self.text[start:], "mailto:" + self.text[start:])
            and ":" in target
        ):
            self.text = self.text[:start] + " "

    def handle_data(self, data):
        self.text += "" if self.hidden else data


def test_every_example_has_the_words_of_its_html():
    if not SPEC.exists():
        pytest.skip("the CommonMark spec is other people's work, and is not in this repository")
    text = SPEC.read_text(encoding="utf-8").replace("→", "\t")
    examples = re.findall(r"^`{32} example\n(.*?)^\.\n(.*?)^`{32}$", text, re.MULTILINE | re.DOTALL)
    assert len(examples) > 600
    differing = {}
    for number, (markdown, html) in enumerate(examples, 1):
        prose = re.sub(r"\w+://[^\s<>]+", "", ProseOfHtml(html).text)
        expected = tally("", [prose], frozenset()).counts
        found = count_words(text=markdown, stopwords=()).counts
        if found != expected:
            differing[number] = markdown, dict(found), dict(expected)
    assert sorted(differing) == EXCEPTIONS, differing
