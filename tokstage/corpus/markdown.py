r"""The prose of a Markdown document: what a reader reads, without markup, code or addresses.

>>> prose_of("# A *ti*tle\n\nSee [this](http://x.org), `not this`, or www.x.org now.")
'A title\n\nSee this, , or now.\n'
"""

import html
import re
from collections.abc import Iterable
from io import StringIO

from markdown_it.common.html_blocks import block_names
from markdown_it.token import Token

from tokstage.corpus.markdown_parser import (
    DEEPEST_NESTING,
    LONGEST_BRACKET,
    BracketTooLongError,
    tokens_of,
)
from tokstage.errors import LimitError

LARGEST_DOCUMENT = 32 << 20

# Between two fences, it is front matter only if it opens as YAML or TOML does; else it is prose.
_YAML = re.compile(
    r"---[ \t]*\n(?=(?:[ \t]*+(?:#.*)?\n)*+(?:[^\s:][^\n:]*:\s|---))"
    r"(?:.*\n)*?(?:---|\.\.\.)[ \t]*(?:\n|\Z)"
)
_TOML = re.compile(
    r"\+\+\+[ \t]*\n(?=(?:[ \t]*+(?:#.*)?\n)*+(?:[^\n=]+=|[ \t]*\[|\+\+\+))"
    r"(?:.*\n)*?\+\+\+[ \t]*(?:\n|\Z)"
)
_LINK_END = "\0"  # ends a URL, but not a word
_URL = re.compile(
    r"(?i)(?<![a-z0-9])(?:[a-z][a-z0-9+]{0,31}://|mailto:|www\.)[^\s\0<>“”—―…，。、；：！？（）]+"
)
_BREAKS = {"softbreak": "\n", "hardbreak": "\n", "block_end": "\n\n", "link_close": _LINK_END}
_ODD_SPACE = re.compile(r"[^\S\n]{2,}|[^\S\n ]")
# Whatever is opened and never closed runs to the end, as in a browser.
_MARKUP = re.compile(
    r"""<!--(?:-?>|.*?(?:-->|\Z)) | <!\[CDATA\[.*?(?:\]\]>|\Z)
    | <\?.*?(?:\?>|\Z) | <![A-Za-z][^>]*>?
    | <(?P<closes>/?)(?P<tag>[A-Za-z][^\s/>]*) (?:=\s*"[^"]*"?|=\s*'[^']*'?|[^>])* >?""",
    re.DOTALL | re.VERBOSE,
)
_SEPARATING_TAGS = {*block_names, "br", "img", "pre", "textarea"}
_HIDING_TAGS = ("script", "style")
# Each parts the words around it, and only its children, if any, are prose.
_INSETS = ("image", "footnote_ref", "code_inline", "math_inline", "math_inline_double")


def read_markdown(name: str, blocks: Iterable[bytes]) -> str:
    """A whole document, which is what a parser needs."""
    data = bytearray()
    for block in blocks:
        data += block
        if len(data) > LARGEST_DOCUMENT:
            raise LimitError(f"{name} is over the limit of 32 MiB for Markdown. Split it up.")
    return data.decode()


def prose_of(markdown: str, name: str = "The text") -> str:
    """Blocks come out separated by a blank line."""
    markdown = markdown.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if front_matter := _YAML.match(markdown) or _TOML.match(markdown):
        markdown = markdown[front_matter.end() :]
    prose = _Prose()
    try:
        prose.add(tokens_of(markdown.replace("\0", " ")))
    except RecursionError:
        raise LimitError(
            f"{name} nests quotes, lists or brackets past the limit of {DEEPEST_NESTING} levels "
            "(a list takes two). Flatten it, or fence it as code."
        ) from None
    except BracketTooLongError:
        raise LimitError(
            f"{name} has a [ that stays open past the limit of {LONGEST_BRACKET:,} marks and runs "
            "of text. Close it, or part the paragraph with blank lines."
        ) from None
    return _tidy(_URL.sub("", prose.text.getvalue()).replace(_LINK_END, ""))


def _tidy(text: str) -> str:
    """One space between words, none around a line, and no two blank lines together."""
    text = _ODD_SPACE.sub(" ", text).replace(" \n", "\n").replace("\n ", "\n")
    text = re.sub(r"\n{3,}", "\n\n", text).strip()
    return text and text + "\n"


class _Prose:
    def __init__(self) -> None:
        self.text = StringIO()
        # Where an open script or style began. What follows goes only once it closes, so that a
        # mere mention of <script> does not hide the rest of the document.
        self._opened: dict[str, int] = {}

    def add(self, tokens: Iterable[Token]) -> None:
        in_autolink = False
        for token in tokens:
            if token.markup == "autolink":
                in_autolink = token.type == "link_open"
                self.text.write(" ")
            elif token.type in _INSETS:
                self.text.write(" ")
                self.add(token.children or ())
                self.text.write(" ")
            elif token.type in ("html_inline", "html_block"):
                self.add_html(token.content, is_block=token.type == "html_block")
            elif token.type in ("text", "text_special") and not in_autolink:
                self.text.write(token.content)
            else:
                self.text.write(_BREAKS.get(token.type, ""))

    def add_html(self, source: str, is_block: bool) -> None:
        at = 0
        while markup := _MARKUP.search(source, at):
            self.text.write(html.unescape(source[at : markup.start()]))
            at, tag = markup.end(), (markup["tag"] or "").lower()
            if tag in _HIDING_TAGS and markup["closes"]:
                self._drop_from(self._opened.pop(tag, None))
            elif tag in _HIDING_TAGS:
                self._opened[tag] = self.text.tell()
                if is_block:  # its content is not HTML
                    end = re.compile(f"</{tag}", re.IGNORECASE).search(source, at)
                    at = end.start() if end else len(source)
            elif tag in _SEPARATING_TAGS:
                self.text.write("\n")
        self.text.write(html.unescape(source[at:]))

    def _drop_from(self, start: int | None) -> None:
        if start is not None and start < self.text.tell():
            self.text.seek(start)
            self.text.truncate()
