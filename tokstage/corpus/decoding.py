"""Turns the bytes of a file into valid UTF-8, block by block."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain

from tokstage.corpus.sniffing import HEAD_SIZE, marked_encoding, unmarked_encoding, why_not_text
from tokstage.engine import current_engine
from tokstage.errors import CorpusError
from tokstage.options import Reading

UNDECODABLE = b"\xff"
"""Under `errors="skip"`, this stands where bytes did not decode. UTF-8 never holds it."""

_LONGEST_CHARACTER = 4
_MARKING = "tokstage-mark"
codecs.register_error(_MARKING, lambda error: ("\udcff", error.end))


def utf8_blocks(name: str, blocks: Iterator[bytes], reading: Reading) -> Iterator[bytes]:
    """Each block ends between characters. The first of `blocks` must hold the file's head."""
    first = next(blocks, b"")
    encoding, mark_size = _choose_encoding(name, first[:HEAD_SIZE], reading.encoding)
    blocks = chain([first[mark_size:]], blocks)
    if encoding == "utf-8" and reading.errors == "strict":
        return _validated(name, blocks, mark_size)
    return _transcoded(name, blocks, mark_size, encoding, reading.errors)


def with_lf(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Turns CRLF and CR into LF, also where a block ends between the two."""
    after_cr = False
    for block in filter(None, blocks):
        rest = block.removeprefix(b"\n") if after_cr else block
        yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        after_cr = block.endswith(b"\r")


def _choose_encoding(name: str, head: bytes, given: str | None) -> tuple[str, int]:
    if given:
        return given, 0
    if why_not_text(name, head, None) == "binary":
        raise CorpusError(
            f"{name} is binary, not text. Leave it out; if it is a corpus, name its --encoding."
        )
    marked, mark_size = marked_encoding(head)
    if not marked and (unmarked := unmarked_encoding(head)):
        raise CorpusError(
            f"{name} looks like {unmarked[:6].upper()} with no byte-order mark. "
            f"Pass --encoding {unmarked}, or --encoding utf-8 if its NUL bytes are meant."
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
