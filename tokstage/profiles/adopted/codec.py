"""Encodes an adopted vocabulary, with `tokenizers` as the engine.

There, each special has a secret name. So no text spells one, and one that is allowed still takes
part in the original's rules for the spaces around it.
"""

import codecs
import re
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, islice
from typing import NamedTuple

from tokstage.engine.codec import Codec, EncodedRecords, Offset, framing_ids, ids_from
from tokstage.engine.interface import Decoder, Ids, Shown, Text, Writer
from tokstage.engine.reference.decoding import LiteralWriter, ReferenceDecoder
from tokstage.errors import EncodeError, LimitError
from tokstage.formats.hub import LibraryTokenizer
from tokstage.profiles.adopted.vocabulary import as_adopted
from tokstage.text.chunks import CHUNK_SIZE, CONTINUATION_BYTES, Chunk, SplitAt, pattern_for
from tokstage.threads import batched, map_in_order
from tokstage.vocabulary import AllowedSpecials, Vocabulary

PIECE_SIZE = 128 << 10
LONGEST_PIECE = 1 << 20
"""Both in characters. `tokenizers` takes about a hundred times a text's size in memory."""

_LINE_END = re.compile(r"(?<=\S)(?=[^\S\n]*\n)|(?<=\n)(?=\S)")
_LINE_START = re.compile(r"(?s).*\n(?=\S)(?=..)")
_WORD_END = re.compile(r"(?<=\w)(?=\W)")
_ID_SIZE = 4
_ENDS_TRIED = 16
_AHEAD, _CONTEXT = 1024, 32


class AdoptedEncoder:
    def __init__(
        self, vocabulary: Vocabulary, on_unknown: Callable[[str], None] = lambda lost: None
    ) -> None:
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
        self._note_losses(text := as_str(text))
        return self.library.encode(text)

    def encode_batch(self, texts: Sequence[Text], bos: bool, eos: bool, /) -> tuple[Ids, list[int]]:
        opening, closing = _packed_framing(self._vocabulary, bos, eos)
        rows = [opening + self.packed(as_str(text)) + closing for text in texts]
        return _as_ids(rows), [0, *accumulate(len(row) // _ID_SIZE for row in rows)]

    def packed(self, text: str, context: str = "") -> bytes:
        """The IDs of a piece as uint32, after the context that `pieces` gave it."""
        self._note_losses(text)
        ids = self.library.encode_packed(context + text)
        return ids[len(self.library.encode_packed(context)) :] if context else ids

    def _note_losses(self, text: str) -> None:
        original = self._vocabulary.original
        if not original.has_every_byte and (lost := original.lost_in(text)):
            self._on_unknown(lost)

    def pieces(self, blocks: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Cuts a document where that changes no ID, at the end of a line or else of a word. Gives
        at least one piece, each after its context: some of the text before it."""
        context, held, start, wanted = "", "", 0, PIECE_SIZE
        for block in blocks:
            held, start = held[start:] + block, 0
            while len(held) - start > wanted + PIECE_SIZE:
                text = context + held[start : start + wanted + PIECE_SIZE]
                middle = len(context) + wanted
                if last := self._last_line(text, middle) or self._last_words(text, middle):
                    yield context, text[len(context) : last.stop]
                    start += last.stop - len(context)
                    context, wanted = text[last], PIECE_SIZE
                elif (wanted := wanted + PIECE_SIZE) >= LONGEST_PIECE:
                    raise LimitError(
                        f"A document has {LONGEST_PIECE:,} characters with no word's end to cut "
                        "at, which is the limit for an adopted tokenizer. Part it, as with "
                        "--separator."
                    )
        yield context, held[start:]

    def _last_line(self, text: str, middle: int) -> slice | None:
        """Of a piece that ends after `middle`, where no token reaches across its end."""
        if self._vocabulary.has_long_phrases:  # then a line's IDs depend on the lines before it
            return None
        for end in islice(_LINE_END.finditer(text, middle, len(text) - _AHEAD), _ENDS_TRIED):
            cut = end.start()
            if line := _LINE_START.match(text, 0, cut):
                ids = self.library.encode(text[line.end() : cut])
                if self.library.encode(text[line.end() : cut + _AHEAD])[: len(ids)] == ids:
                    return slice(line.end(), cut)
        return None

    def _last_words(self, text: str, middle: int) -> slice | None:
        """The same within a line. There, which phrases match depends on all that came before, so a
        cut that holds among its neighbours must also hold from the start of the piece."""

        def holds(first: int, cut: int, rest: list[int]) -> bool:
            before, across = (self.library.encode(text[first:end]) for end in (cut, cut + _AHEAD))
            return before + rest == across

        tried = 0
        for end in islice(_WORD_END.finditer(text, middle, len(text) - _AHEAD), _AHEAD):
            cut = end.start()
            words = slice(cut - _CONTEXT, cut)
            rest = self.library.encode(text[words.start : cut + _AHEAD])
            rest = rest[len(self.library.encode(text[words])) :]
            if holds(words.start, cut, rest):
                if holds(0, cut, rest):
                    return words
                if (tried := tried + 1) == _ENDS_TRIED:
                    break
        return None


def as_str(text: Text) -> str:
    if isinstance(text, str):
        text.encode()  # refuses a lone surrogate
        return text
    try:
        return str(text.data if isinstance(text, Chunk) else text, "utf-8")
    except UnicodeDecodeError as error:
        raise _not_utf8(error) from None


def as_strs(blocks: Iterable[bytes | memoryview]) -> Iterator[str]:
    decode = codecs.getincrementaldecoder("utf-8")().decode
    try:
        yield from map(decode, blocks)
        decode(b"", final=True)
    except UnicodeDecodeError as error:
        raise _not_utf8(error) from None


def _not_utf8(error: UnicodeDecodeError) -> EncodeError:
    return EncodeError(
        f"An adopted tokenizer takes only UTF-8, and here 0x{error.object[error.start]:02X} "
        "is not that. Decode the text first."
    )


def _packed_framing(vocabulary: Vocabulary, bos: bool, eos: bool) -> Iterator[bytes]:
    return (bytes(ids_from(ids)) for ids in framing_ids(vocabulary, bos, eos))


def _as_ids(rows: Iterable[bytes]) -> Ids:
    return memoryview(bytearray().join(rows)).cast("I")


class AdoptedWriter(LiteralWriter):
    """Takes off the space that SentencePiece put before a text."""

    def __init__(self, vocabulary: Vocabulary, shown: Shown) -> None:
        super().__init__(vocabulary, shown)
        self._prefix = as_adopted(vocabulary).original.pipeline.prefix
        self._is_prefixed = self._prefix != "never"

    def bytes_of(self, id: int) -> bytes:
        data = super().bytes_of(id)
        if self._vocabulary.kinds[id] == "special":
            if data and self._prefix != "never":
                self._is_prefixed = self._prefix != "first"
        elif self._is_prefixed:
            self._is_prefixed, data = False, data.removeprefix(b" ")
        return data


class _Piece(NamedTuple):
    context: str
    text: str
    size: int | None
    """Of its document, if it is the last."""


class AdoptedCodec(Codec):
    """Here the specials stay within the text, and a long document is cut in pieces."""

    takes_chunks = False
    encoder: AdoptedEncoder

    def _new_encoder(self, on_unknown: Callable[[str], None]) -> AdoptedEncoder:
        return AdoptedEncoder(self._vocabulary, on_unknown)

    @cached_property
    def decoder(self) -> Decoder:
        return ReferenceDecoder(self._vocabulary, AdoptedWriter)

    def writer(self, shown: Shown) -> Writer:
        return AdoptedWriter(self._vocabulary, shown)

    def offsets(self, text: str | bytes, ids: list[int], allowed: AllowedSpecials) -> list[Offset]:
        """There are none if the tokenizer does more than put spaces before stretches."""
        data, at, spans = text.encode() if isinstance(text, str) else text, 0, []
        for written in map(as_adopted(self._vocabulary).written.__getitem__, ids):
            found = written if data.startswith(written, at) else written.removeprefix(b" ")
            if not data.startswith(found, at):
                raise EncodeError(
                    f"The tokenizer changes or drops text at byte {at}, so there are no offsets."
                )
            spans.append((at, at := at + len(found)))
        if not isinstance(text, str) or text.isascii():
            return spans
        begun = [0, *accumulate(byte not in CONTINUATION_BYTES for byte in data)]
        return [(begun[min(start + 1, end)] - (end > start), begun[end]) for start, end in spans]

    def encode(
        self,
        documents: Iterable[Iterable[bytes]],
        *,
        bos: bool = False,
        eos: bool = False,
        allowed: AllowedSpecials = (),
        marked: Collection[str] = (),
        threads: int = 1,
        chunk_size: int = CHUNK_SIZE,
    ) -> Iterator[tuple[Ids, int | None]]:
        opening, closing = _packed_framing(self._vocabulary, bos, eos)

        def encode(piece: _Piece) -> tuple[Ids, int | None]:
            ids = self.encoder.packed(piece.text, piece.context)
            rows = b"" if piece.context else opening, ids, b"" if piece.size is None else closing
            return _as_ids(rows), piece.size

        _ = self.encoder.library  # once, before the threads want it
        specials = self._markers(allowed, marked)
        pieces = (piece for blocks in documents for piece in self._pieces(blocks, specials))
        batches = batched(pieces, lambda piece: len(piece.text), PIECE_SIZE)
        encoded = map_in_order(lambda batch: list(map(encode, batch)), batches, threads)
        return chain.from_iterable(encoded)

    def encode_records(
        self, texts: Sequence[bytes], allowed: AllowedSpecials = (), marked: Collection[str] = ()
    ) -> EncodedRecords:
        specials = self._markers(allowed, marked)
        names = {marker: self.encoder.secret_name(id).encode() for marker, id in specials.items()}
        split = pattern_for(specials).split if specials else lambda text: [text]
        _, closing = _packed_framing(self._vocabulary, bos=False, eos=True)
        rows, sizes = [], []
        for parts in map(split, texts):
            sizes.append(sum(map(len, parts[::2])))
            parts[1::2] = map(names.__getitem__, parts[1::2])
            pieces = self.encoder.pieces([as_str(b"".join(parts))])
            rows.append(b"".join([*(self.encoder.packed(t, c) for c, t in pieces), closing]))
        bounds = [0, *accumulate(len(row) // _ID_SIZE for row in rows)]
        return EncodedRecords(_as_ids(rows), bounds, sizes)

    def _pieces(self, blocks: Iterable[bytes], specials: dict[bytes, int]) -> Iterator[_Piece]:
        size = 0

        def with_secret_names() -> Iterator[bytes]:
            nonlocal size
            stretches = SplitAt(blocks, specials)
            for stretch in stretches:
                for block in stretch:
                    size += len(block)
                    yield block
                if stretches.marker:
                    yield self.encoder.secret_name(specials[stretches.marker]).encode()

        pieces = self.encoder.pieces(as_strs(with_secret_names()))
        last = next(pieces)
        for piece in pieces:
            yield _Piece(*last, None)
            last = piece
        yield _Piece(*last, size)

    def encode_short(self, text: str | bytes, allowed: AllowedSpecials) -> list[int]:
        parts, specials = self._split(text, allowed)
        parts[1::2] = (self.encoder.secret_name(specials[each]).encode() for each in parts[1::2])
        return self.encoder.encode(b"".join(parts))
