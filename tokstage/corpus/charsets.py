"""Turns the bytes of a file into valid UTF-8, block by block."""

import codecs
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain

from tokstage.corpus.file_types import HEAD_SIZE, is_utf_16, marked_encoding, why_not_text
from tokstage.engine import current_engine
from tokstage.errors import CorpusError
from tokstage.options import Reading

UNDECODABLE = b"\xff"
"""Under `errors="skip"`, this stands where bytes did not decode. UTF-8 never holds it."""

_LONGEST_CHARACTER = 4
# The first bytes of characters that never join the one before: ASCII, Han and Hangul syllables.
_NEVER_JOINS = re.compile(rb"[\0-\x7f\xe4-\xe9\xeb\xec]")
_MARKING = "tokstage-mark"
codecs.register_error(_MARKING, lambda error: ("\udcff", error.end))


def utf8_blocks(name: str, blocks: Iterator[bytes], reading: Reading) -> Iterator[bytes]:
    """Each block ends between characters. The first of `blocks` must hold the file's head."""
    first = next(blocks, b"")
    encoding, mark_size = choose_encoding(name, first[:HEAD_SIZE], reading.encoding)
    blocks = chain([first[mark_size:]], blocks)
    if encoding == "utf-8":
        return utf8_excerpt(name, blocks, mark_size, reading.errors)
    return _transcoded(name, blocks, mark_size, encoding, reading.errors)


def utf8_excerpt(name: str, blocks: Iterator[bytes], offset: int, errors: str) -> Iterator[bytes]:
    """Of a file that is known to be UTF-8, from `offset` on."""
    if errors == "strict":
        return _validated(name, blocks, offset)
    return _transcoded(name, blocks, offset, "utf-8", errors)


def choose_encoding(name: str, head: bytes, given: str | None) -> tuple[str, int]:
    if given:
        return given, 0
    if why_not_text(name, head, None, None) == "binary":
        raise CorpusError(
            f"{name} is binary, not text. Leave it out; if it is a corpus, name its --encoding."
        )
    marked, mark_size = marked_encoding(head)
    if not marked and is_utf_16(head):
        raise CorpusError(
            f"{name} looks like UTF-16 with no byte-order mark. Pass --encoding utf-16-le or "
            "--encoding utf-16-be, or --encoding utf-8 if its NUL bytes are meant."
        )
    return marked or "utf-8", mark_size


def _validated(name: str, blocks: Iterable[bytes], offset: int) -> Iterator[bytes]:
    valid_prefix = current_engine().valid_prefix
    rest = b""
    for block in blocks:
        data = rest + block
        size = valid_prefix(data)
        offset += size
        rest = data[size:]
        if len(rest) >= _LONGEST_CHARACTER:
            break
        yield data[:size]
    if rest:
        raise _undecodable(name, "utf-8", offset)


def _transcoded(
    name: str, blocks: Iterable[bytes], offset: int, encoding: str, errors: str
) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)(_MARKING if errors == "skip" else errors)
    for block in chain(filter(None, blocks), [b""]):
        offset += len(block)
        try:
            yield decoder.decode(block, final=not block).encode(
                errors="surrogateescape" if errors == "skip" else "strict"
            )
        except UnicodeDecodeError as error:
            # The decoder saw what it had held back and this block, so count from the end.
            raise _undecodable(name, encoding, offset - len(error.object) + error.start) from None
        except UnicodeError as error:
            raise CorpusError(
                f"{name} is not {encoding}: {error}. Try another --encoding."
            ) from None


def _undecodable(name: str, encoding: str, offset: int) -> CorpusError:
    return CorpusError(
        f"{name} is not valid {encoding.upper()} at byte offset {offset}. Name its encoding, "
        "such as --encoding cp1252, or pass --errors replace or --errors skip."
    )


def tidied(blocks: Iterable[bytes], reading: Reading) -> Iterable[bytes]:
    """With the line ends and the normal form that `reading` asks for."""
    blocks = with_lf(blocks) if reading.newlines == "lf" else blocks
    return _composed(blocks) if reading.normalize == "nfc" else blocks


def is_tidied(reading: Reading) -> bool:
    """Whether `tidied` may change a text."""
    return reading.newlines != "keep" or reading.normalize != "keep"


def _composed(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Holds back the end of each block, which a mark in the next may change."""
    held: list[bytes] = []
    for block in blocks:
        if last := _NEVER_JOINS.search(block[::-1]):
            cut = len(block) - last.end()
            yield _nfc(b"".join([*held, block[:cut]]))
            held, block = [], block[cut:]
        held.append(block)
    yield _nfc(b"".join(held))


def _nfc(data: bytes) -> bytes:
    text = unicodedata.normalize("NFC", data.decode(errors="surrogateescape"))
    return text.encode(errors="surrogateescape")


def with_lf(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Turns CRLF and CR into LF, also where a block ends between the two."""
    after_cr = False
    for block in filter(None, blocks):
        rest = block.removeprefix(b"\n") if after_cr else block
        yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        after_cr = block.endswith(b"\r")
