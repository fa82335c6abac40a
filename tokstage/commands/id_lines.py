"""Reads IDs back from the text that `tokstage encode` prints."""

from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

from tokstage.corpus.reader import Reader
from tokstage.corpus.sources import STDIN, find_corpus
from tokstage.errors import DecodeError
from tokstage.options import Reading
from tokstage.text.partition import Partition

# The punctuation of a JSON or Python list is as good as a space.
_AS_SPACES = bytes.maketrans(b"[],", b"   ")
_LONGEST_NUMBER = 20


def read_id_lines(file: str, vocab_size: int) -> Iterator["array[int]"]:
    """The IDs of each line. One line's IDs are held at a time."""
    reading = Reading(newlines="lf", input_format="text")
    name = "standard input" if file == STDIN else file
    if file.lower().endswith((".bin", ".npy", ".idx")) or Path(file, "manifest.json").is_file():
        raise DecodeError(
            f"{file} holds binary IDs, and this command reads what `tokstage encode` prints. "
            "In Python, read them with Shards.open(folder, tokenizer).documents()."
        )
    for blocks in Reader(reading).documents(find_corpus(file, reading).sources):
        lines = Partition(blocks, [b"\n"])
        for number, line in enumerate(lines, 1):
            ids = array("I")
            for words in _words(line):
                ids.extend(_parse(words, vocab_size, f"Line {number} of {name}"))
            if ids or lines.marker:
                yield ids


def _words(blocks: Iterable[bytes]) -> Iterator[list[bytes]]:
    unfinished = b""
    for block in blocks:
        spaced = unfinished + block.translate(_AS_SPACES)
        words = spaced.split()
        could_go_on = words and not spaced[-1:].isspace() and len(words[-1]) < _LONGEST_NUMBER
        unfinished = words.pop() if could_go_on else b""
        yield words
    yield unfinished.split()


def _parse(words: list[bytes], vocab_size: int, place: str) -> list[int]:
    if b"".join(words).isdigit() and max(map(len, words)) < _LONGEST_NUMBER:
        ids = list(map(int, words))
        if max(ids) < vocab_size:
            return ids
    for word in words:
        if not word.isdigit() or len(word) >= _LONGEST_NUMBER or int(word) >= vocab_size:
            raise DecodeError(
                f"{place}: {word[:40].decode(errors='replace')!r} is not an ID of this vocabulary "
                f"(0 to {vocab_size - 1}). Give what `tokstage encode` printed, with the same --db."
            )
    return []
