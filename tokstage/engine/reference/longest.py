"""The longest string that matches some bytes: all that the scheme `literal` needs to encode."""

from array import array
from collections.abc import Callable, Sequence

from tokstage.engine.interface import Ids, Text
from tokstage.engine.reference.encoding import BatchEncoder
from tokstage.engine.reference.reading import read_chunk
from tokstage.text.chunks import Bytes
from tokstage.text.literal import LONGEST_TOKEN
from tokstage.vocabulary import Vocabulary


class Finder:
    """
    >>> strings = [bytes([byte]) for byte in range(256)] + [b" of", b" of the", b" theme"]
    >>> [strings[id] for id in Finder(strings).cover(b" of theme")]
    [b' of the', b'm', b'e']
    """

    def __init__(self, strings: Sequence[bytes]) -> None:
        self._strings = strings
        self._ids = {string: id for id, string in reversed(list(enumerate(strings)))}
        self._prefixes = {string[:n] for string in strings for n in range(2, len(string) + 1)}
        if any(bytes([byte]) not in self._ids for byte in range(256)):
            raise ValueError("a byte has no string")
        if any(len(each) > LONGEST_TOKEN or (each[1:] and 255 in each) for each in strings):
            raise ValueError("a string is too long or bad")

    def longest(self, data: Bytes, /) -> Ids:
        text = bytes(data)
        return memoryview(array("I", [self._longest_at(text, at) for at in range(len(text))]))

    def cover(self, data: Bytes, /) -> Ids:
        text, at, ids = bytes(data), 0, array("I")
        while at < len(text):
            ids.append(self._longest_at(text, at))
            at += len(self._strings[ids[-1]])
        return memoryview(ids)

    def _longest_at(self, text: bytes, start: int) -> int:
        id = self._ids[text[start : start + 1]]
        for end in range(start + 2, len(text) + 1):
            if (prefix := text[start:end]) not in self._prefixes:
                break
            id = self._ids.get(prefix, id)
        return id


class LiteralEncoder(BatchEncoder):
    def __init__(self, vocabulary: Vocabulary, on_unknown: Callable[[str], None]) -> None:
        self._finder = Finder(vocabulary.token_bytes)

    def encode(self, text: Text, /) -> list[int]:
        return self._finder.cover(read_chunk(text).data).tolist()
