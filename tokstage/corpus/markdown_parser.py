"""Drives markdown-it so that only a few of a document's tokens are in memory at once.

A token weighs a hundred times its text. So the blocks are kept as source, and each is parsed
when its turn comes, a stretch at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

DEEPEST_NESTING = 100
LONGEST_BRACKET = 300_000
STRETCH = 50_000
"""Both in tokens: runs of text, line ends and marks."""


class BracketTooLongError(Exception):
    """What follows a `[` cannot be let go until it is known whether it makes a link."""


def tokens_of(markdown: str) -> Iterator[Token]:
    """Each `html_block`, and the inline tokens of all other blocks; a `block_end` follows each.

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
class _Source:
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

    def _shrunk(self, token: Token) -> Token | _Source:
        if token.type in ("inline", "html_block"):
            return _Source(token.type, token.content, token.level)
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
