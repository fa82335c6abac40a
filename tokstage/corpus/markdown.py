r"""The prose of a Markdown document: what a reader reads, without markup, code or addresses.

>>> prose_of("# A *ti*tle\n\nSee [this](http://x.org), `not this`, or www.x.org now.")
'A title\n\nSee this, , or now.\n'
"""

import html
import re
from collections.abc import Iterable
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.common.html_blocks import block_names
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from tokstage.errors import LimitError

DEEPEST_NESTING = 100
LARGEST_DOCUMENT = 32 << 20

# Between two rules, it is YAML only if it opens with a key; otherwise it is prose.
_FRONT_MATTER = re.compile(
    r"---[ \t]*\n(?=(?:[ \t]*+(?:#.*)?\n)*+(?:[^\s:][^\n:]*:\s|---))"
    r"(?:.*\n)*?(?:---|\.\.\.)[ \t]*(?:\n|\Z)"
)
_LINK_END = "\0"  # ends a URL, but not a word
_URL = re.compile(r"(?i)(?<![a-z0-9])(?:[a-z][a-z0-9+]{0,31}://|mailto:|www\.)[^\s\0<>“”—，。、]+")
# Whatever is opened and never closed runs to the end, as in a browser.
_MARKUP = re.compile(
    r"""<!--(?:-?>|.*?(?:-->|\Z)) | <!\[CDATA\[.*?(?:\]\]>|\Z)
    | <\?.*?(?:\?>|\Z) | <![A-Za-z][^>]*>?
    | <(?P<closes>/?)(?P<tag>[A-Za-z][^\s/>]*) (?:=\s*"[^"]*"?|=\s*'[^']*'?|[^>])* >?""",
    re.DOTALL | re.VERBOSE,
)
_SEPARATING_TAGS = {*block_names, "br", "img", "pre", "textarea"}
_HIDING_TAGS = ("script", "style")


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
    if front_matter := _FRONT_MATTER.match(markdown):
        markdown = markdown[front_matter.end() :]
    try:
        tokens = _parser().parse(markdown.replace("\0", " "))
    except RecursionError:
        raise LimitError(
            f"{name} nests quotes, lists or brackets past the limit of {DEEPEST_NESTING} levels "
            "(a list takes two). Flatten it, or fence it as code."
        ) from None
    prose = _Prose()
    for token in tokens:
        if token.type == "inline":
            prose.add_inline(token.children or ())
        elif token.type == "html_block":
            prose.add_html(token.content, is_block=True)
        prose.fragments.append("\n\n")
    text = _URL.sub("", "".join(prose.fragments)).replace(_LINK_END, "")
    lines = (" ".join(line.split()) for line in text.split("\n"))
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
    return text and text + "\n"


class _Parser(MarkdownIt):
    """Link targets are thrown away, so any will do and none needs tidying."""

    def validateLink(self, url: str) -> bool:  # noqa: N802
        return True

    def normalizeLink(self, url: str) -> str:  # noqa: N802
        return url


def _limit_nesting(state: StateBlock | StateInline, *_: object) -> bool:
    """At its own limit, the parser would drop the rest of the block without a word."""
    if state.level > DEEPEST_NESTING:
        raise RecursionError
    return False


@cache
def _parser() -> MarkdownIt:
    parser = _Parser("commonmark", {"maxNesting": 2 * DEEPEST_NESTING}).enable("table")
    parser.block.ruler.before("table", "limit_nesting", _limit_nesting)
    parser.inline.ruler.before("link", "limit_nesting", _limit_nesting)
    return parser


class _Prose:
    def __init__(self) -> None:
        self.fragments: list[str] = []
        # Where an open script or style began. What follows goes only once it closes, so that a
        # mere mention of <script> does not hide the rest of the document.
        self._opened: dict[str, int] = {}

    def add_inline(self, tokens: Iterable[Token]) -> None:
        in_autolink = False
        for token in tokens:
            if token.markup == "autolink":
                in_autolink = token.type == "link_open"
                self.fragments.append(" ")
            elif token.type in ("text", "text_special") and not in_autolink:
                self.fragments.append(token.content)
            elif token.type in ("softbreak", "hardbreak"):
                self.fragments.append("\n")
            elif token.type == "link_close":
                self.fragments.append(_LINK_END)
            elif token.type == "html_inline":
                self.add_html(token.content, is_block=False)
            elif token.type in ("image", "code_inline"):
                self.fragments.append(" ")
                self.add_inline(token.children or ())
                self.fragments.append(" ")

    def add_html(self, source: str, is_block: bool) -> None:
        at = 0
        while markup := _MARKUP.search(source, at):
            self.fragments.append(html.unescape(source[at : markup.start()]))
            at, tag = markup.end(), (markup["tag"] or "").lower()
            if tag in _HIDING_TAGS and markup["closes"]:
                del self.fragments[self._opened.pop(tag, len(self.fragments)) :]
            elif tag in _HIDING_TAGS:
                self._opened[tag] = len(self.fragments)
                if is_block:  # its content is not HTML
                    end = re.compile(f"</{tag}", re.IGNORECASE).search(source, at)
                    at = end.start() if end else len(source)
            elif tag in _SEPARATING_TAGS:
                self.fragments.append("\n")
        self.fragments.append(html.unescape(source[at:]))
