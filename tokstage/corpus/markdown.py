r"""The prose of a Markdown document: what a reader reads, without markup, code or addresses.

>>> prose_of("# A *ti*tle\n\nSee [this](http://x.org), `not this`, or www.x.org now.")
'A title\n\nSee this, , or now.\n'
"""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from io import StringIO
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.html_blocks import block_names
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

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
DEEPEST_NESTING = 100
# These two are in tokens: runs of text, line ends and marks.
LONGEST_BRACKET = 300_000
STRETCH = 50_000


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


class BracketTooLongError(Exception):
    """What follows a `[` cannot be let go until it is known whether it makes a link."""


def tokens_of(markdown: str) -> Iterator[Token]:
    """Each `html_block`, and the inline tokens of all other blocks; a `block_end` follows each.

    A token weighs a hundred times its text. So the blocks are kept as source, and each is parsed
    when its turn comes, a stretch at a time.
    Raises `RecursionError` past `DEEPEST_NESTING`. Lines must end in line feeds.
    """
    env: EnvType = {}
    blocks = _Blocks()
    _parser().block.parse(markdown, _parser(), env, blocks)
    end = Token("block_end", "", 0)
    for block in blocks:
        if block.type == "inline":
            yield from _inline_tokens(block.content, env)
            yield end
        elif block.type == "html_block":
            yield Token(block.type, "", 0, content=block.content)
            yield end


@dataclass(slots=True)
class _BlockSource:
    """As much of a token with text as the block rules look back at."""

    type: str
    content: str
    level: int


class _Blocks(list[Any]):
    """Shrinks each token to its source or, if it has no prose, to a blank that its type shares."""

    def __init__(self) -> None:
        self._blanks: dict[str, Token] = {}

    def append(self, token: Token) -> None:
        if self:  # a rule fills a token in after appending it, so the newest stays whole
            self[-1] = self._shrunk(self[-1])
        super().append(token)

    def _shrunk(self, token: Token) -> Token | _BlockSource:
        if token.type in ("inline", "html_block"):
            return _BlockSource(token.type, token.content, token.level)
        if token.type not in self._blanks:
            self._blanks[token.type] = Token(token.type, "", 0)
        return self._blanks[token.type]


class _Stretch(StateInline):
    """A parse of a block that may stop early, and says where the next should go on."""

    rest: int | None = None


def _inline_tokens(source: str, env: EnvType) -> Iterator[Token]:
    parser = _parser()
    start: int | None = 0
    while start is not None:
        stretch = _Stretch(source, parser, env, [])
        stretch.pos = start
        parser.inline.tokenize(stretch)
        for pair_marks in parser.inline.ruler2.getRules(""):
            pair_marks(stretch)
        _attach_notes(stretch.tokens, env)
        yield from stretch.tokens
        start = stretch.rest


def _attach_notes(tokens: list[Token], env: EnvType) -> None:
    """The plugin sets the text of `^[a note]` aside. It becomes the children of its mark."""
    for token in tokens:
        if token.type == "footnote_ref":
            token.children = env["footnotes"]["list"][token.meta["id"]].pop("tokens", None)
        if token.children:
            _attach_notes(token.children, env)


def _end_stretch(state: StateInline, _silent: bool) -> bool:
    """Never inside a link, code, math or a tag, and between words if there are any."""
    size = len(state.tokens)
    if size + len(state.cache) > LONGEST_BRACKET:
        raise BracketTooLongError
    if size < STRETCH or state.level or not isinstance(state, _Stretch):
        return False
    if size < 2 * STRETCH and not state.src[state.pos - 1].isspace():
        return False
    state.rest, state.pos = state.pos, state.posMax
    return True


def _limit_nesting(state: StateBlock | StateInline, *_: object) -> bool:
    """At its own limit, the parser would drop the rest of the block without a word."""
    if state.level > DEEPEST_NESTING:
        raise RecursionError
    return False


class _Parser(MarkdownIt):
    """Link targets are thrown away, so any will do and none needs tidying."""

    def validateLink(self, url: str) -> bool:  # noqa: N802
        return True

    def normalizeLink(self, url: str) -> str:  # noqa: N802
        return url


@cache
def _parser() -> MarkdownIt:
    parser = _Parser("commonmark", {"maxNesting": 2 * DEEPEST_NESTING, "tasklists": True})
    parser.enable(["table", "strikethrough"])
    parser.use(footnote_plugin, move_to_end=False, always_match_refs=True)
    # Strict, so that the words between two prices are not taken for math.
    parser.use(
        dollarmath_plugin,
        allow_space=False,
        allow_digits=False,
        allow_blank_lines=False,
        double_inline=True,
    )
    parser.block.ruler.before("table", "limit_nesting", _limit_nesting)
    parser.inline.ruler.before("link", "limit_nesting", _limit_nesting)
    parser.inline.ruler.before("text", "end_stretch", _end_stretch)
    return parser
