"""Encodes an adopted vocabulary, with `tokenizers` as the engine.

There, each special has a secret name. So no text spells one, and one that is allowed still takes
part in the original's rules for the spaces around it.
"""

import codecs
import re
import secrets
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, islice

from tokstage.engine.interface import Ids, Text
from tokstage.engine.library import LibraryTokenizer
from tokstage.errors import EncodeError, LimitError
from tokstage.text.chunks import Chunk
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.adopted import as_adopted

PIECE_SIZE = 128 << 10
LONGEST_LINE = 16 << 20
"""Both in characters. `tokenizers` takes about a hundred times a text's size in memory."""

_LINE_END = re.compile(r"(?<=\S)(?=[^\S\n]*\n)|(?<=\n)(?=\S)")
_LINE_START = re.compile(r"(?s).*\n(?=\S)(?=..)")
_ENDS_TRIED = 16
_AHEAD = 1024


class BorrowedEncoder:
    def __init__(self, vocabulary: Vocabulary, on_unknown: Callable[[str], None]) -> None:
        self._vocabulary, self._on_unknown = as_adopted(vocabulary), on_unknown
        self._secret = secrets.token_hex(12)

    def secret_name(self, special: int) -> str:
        return f"<{self._secret}{special}>"

    @cached_property
    def library(self) -> LibraryTokenizer:
        names = self._vocabulary.names.copy()
        for id in self._vocabulary.special_ids.values():
            names[id] = self.secret_name(id)
        return LibraryTokenizer(self._vocabulary.tokenizer_json(names))

    def encode(self, text: Text, /) -> list[int]:
        return self.encode_after("", as_str(text))

    def encode_batch(self, texts: Sequence[Text], bos: bool, eos: bool, /) -> tuple[Ids, list[int]]:
        role = self._vocabulary.role
        opening, closing = [role("bos")] if bos else [], [role("eos")] if eos else []
        rows = [opening + self.encode(text) + closing for text in texts]
        return memoryview(array("I", chain.from_iterable(rows))), [0, *accumulate(map(len, rows))]

    def encode_after(self, context: str, text: str) -> list[int]:
        """The IDs of a piece, after the context that `pieces` gave it."""
        original = self._vocabulary.original
        if not original.has_every_byte and (lost := original.lost_in(text)):
            self._on_unknown(lost)
        ids = self.library.encode(context + text)
        return ids[len(self.library.encode(context)) :] if context else ids

    def pieces(self, blocks: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Cuts a document at ends of lines where that changes no ID. Gives at least one piece,
        each after its context: the line before it."""
        context, held, start, wanted = "", "", 0, PIECE_SIZE
        for block in blocks:
            held, start = held[start:] + block, 0
            while len(held) - start > 2 * wanted:
                if cut := self._clean_cut(held, start, start + wanted):
                    yield context, held[start : cut[1]]
                    context, start, wanted = held[cut[0] : cut[1]], cut[1], PIECE_SIZE
                elif (wanted := 2 * wanted) >= LONGEST_LINE:
                    raise LimitError(
                        f"A document has {LONGEST_LINE:,} characters with no line's end to cut at, "
                        "which is the limit for an adopted tokenizer. Part it, as with --separator."
                    )
        yield context, held[start:]

    def _clean_cut(self, text: str, start: int, middle: int) -> tuple[int, int] | None:
        """The start of a line, and an end of it after `middle` across which no token reaches."""
        for end in islice(_LINE_END.finditer(text, middle, len(text) - _AHEAD), _ENDS_TRIED):
            cut = end.start()
            line = _LINE_START.match(text, start, cut)
            first = line.end() if line else start
            ids = self.library.encode(text[first:cut])
            if self.library.encode(text[first : cut + _AHEAD])[: len(ids)] == ids:
                return first, cut
        return None


def as_str(text: Text) -> str:
    if isinstance(text, str):
        text.encode()  # refuses a lone surrogate
        return text
    return "".join(as_strs([text.data if isinstance(text, Chunk) else text]))


def as_strs(blocks: Iterable[bytes | memoryview]) -> Iterator[str]:
    decode = codecs.getincrementaldecoder("utf-8")().decode
    try:
        yield from map(decode, blocks)
        decode(b"", final=True)
    except UnicodeDecodeError as error:
        raise EncodeError(
            f"An adopted tokenizer takes only UTF-8, and here 0x{error.object[error.start]:02X} "
            "is not that. Decode the text first."
        ) from None
