"""What an engine offers. Buffers of IDs hold uint32 in the machine's byte order."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from tokstage.text.chunks import Bytes, Chunk
from tokstage.text.splitting import Scheme
from tokstage.vocabulary import Vocabulary

Text = str | Bytes | Chunk
Ids = memoryview
"""Unsigned 32-bit IDs."""
IdBuffer = Any
"""Any contiguous buffer of uint32: an `array("I")`, a memoryview or a NumPy array."""
Shown = bool | bytes
"""Which specials to write: all, none, or those whose byte at their ID is not zero."""
Columns = tuple[list[str], list[int], list[int]]
"""Counted units: their texts, 1 or 0 for whether each starts a word, and their counts."""

BARRIER = 0
"""In a search for sequences, the symbol that none may hold. Its caller numbers the others."""
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


class Counter(Protocol):
    """Counts units. Each thread needs its own."""

    def add(self, chunks: Sequence[Text], /) -> None: ...

    def memory(self) -> int:
        """About how many bytes the counts take up."""

    def drain(self) -> tuple[list[bytes], dict[str, int]]:
        """Empties the counter into sorted blocks of records, and counts of characters."""


class Encoder(Protocol):
    def encode(self, text: Text, /) -> list[int]: ...

    def encode_batch(self, texts: Sequence[Text], bos: bool, eos: bool, /) -> tuple[Ids, list[int]]:
        """All the IDs, and their bounds: text i has those from `bounds[i]` to `bounds[i + 1]`."""


class Decoder(Protocol):
    def decode(self, ids: IdBuffer, shown: Shown, replace_invalid: bool, /) -> bytes:
        """Raises `IndexError` for an unknown ID. Fixed strings are joined as they are."""


class Matcher(Protocol):
    def replace(self, ids: IdBuffer, /) -> Ids:
        """Replaces the longest matching recipe by its ID, from the left."""


class Finder(Protocol):
    """Strings of up to 128 bytes, with each of the 256 bytes among them, and 255 only alone.

    A string's ID is its index.
    """

    def longest(self, data: Bytes, /) -> Ids:
        """The longest string that starts at each position."""

    def cover(self, data: Bytes, /) -> Ids:
        """The longest string from the left, then the longest after that, and so on."""


class Pool(NamedTuple):
    """Candidates for tokens, in columns. Every single byte is among them, and is chosen."""

    lengths: IdBuffer
    shorter: IdBuffer
    """Each one's longest proper prefix in the pool. A single byte has itself."""
    chosen: IdBuffer


class Passages(NamedTuple):
    longest: IdBuffer
    """The longest candidate that starts at each byte."""
    ends: IdBuffer
    weights: IdBuffer
    """How many times each passage counts."""


class Search(NamedTuple):
    """For the sequences of 2 to `longest` IDs that occur at `floor` positions or more."""

    ids: IdBuffer
    """They end with a `BARRIER`."""
    weights: IdBuffer | None
    """How many uses an occurrence at each position counts as."""
    longest: int
    floor: int
    stretch: int
    """So many IDs are one place."""


class Slices(NamedTuple):
    """Strings within one text."""

    data: bytes
    starts: IdBuffer
    stops: IdBuffer


class Shape(NamedTuple):
    """What a string must keep to. It must also be UTF-8, and not empty."""

    forbidden: str
    """It holds none of these characters."""
    most_bytes: int
    most_words: int
    keeps_borders: bool
    """Whether it holds only white space after a line feed, and leaves the next word its space."""
    is_one_word: bool
    """Whether white space may lead a word only as its first character."""


@dataclass(frozen=True)
class Engine:
    name: str
    counter: Callable[[Scheme], Counter]
    encoder: Callable[[Vocabulary, Callable[[str], None]], Encoder]
    """After each call that lost characters to `<UNK>`, the encoder passes them to the callback."""
    decoder: Callable[[Vocabulary], Decoder]
    matcher: Callable[[IdBuffer, IdBuffer, IdBuffer], Matcher]
    """Takes the recipes' parts end to end, where each recipe ends, and each recipe's ID."""
    finder: Callable[[Sequence[bytes]], Finder]
    weigh: Callable[[Pool, Passages], bytes]
    """Four int64 for each candidate: the IDs that it saves by its first use in each passage and by
    its other uses, the number of those uses, and the number of those passages."""
    find_sequences: Callable[[Search, int, int], bytes]
    """Share i of n of the sequences, in the order of their IDs. Each is four int64: where it first
    occurs, its length, its uses, and in how many places they are."""
    shaped: Callable[[Shape, Slices], list[bytes]]
    """Those of the strings that have the shape, in order."""
    tally: Callable[[IdBuffer, int], Ids]
    """How often each ID below the size occurs. NumPy would hold the GIL for that."""
    spans: Callable[[list[int], IdBuffer, IdBuffer], list[tuple[int, int]]]
    """Takes IDs, and for each of the vocabulary how far it moves the end and how wide it is."""
    secrets: Callable[[Sequence[Text]], list[tuple[int, int, int]]]
    """For each secret in the texts, in no order: its text's index, its start and its end."""
    valid_prefix: Callable[[Bytes], int]
    """The size of the longest prefix that is whole, valid UTF-8."""
    json_texts: Callable[[bytes, bytes], list[bytes] | None]
    """Takes JSON Lines in valid UTF-8, and gives the string that each has under a key. None if a
    line has no such string, and perhaps also if one is unusual."""
    merge_records: Callable[[bytes, bytes], tuple[bytes, bytes, bytes]]
    """Merges two sorted blocks until one runs out; also gives what is left of each."""
    unpack_records: Callable[[bytes], Columns]


def replace_escaped(text: str) -> str:
    """Puts one U+FFFD for each byte that was not UTF-8."""
    return _ESCAPED_BYTE.sub("\ufffd", text)


class Writer(ABC):
    """Each step returns the text that is now certain. Invalid bytes come out as surrogates."""

    @abstractmethod
    def step(self, id: int) -> str: ...

    @abstractmethod
    def finish(self) -> str: ...

    def follow(self, prompt: Iterable[int]) -> None:
        """Takes IDs whose text the caller has already, but for an unfinished character."""
        for id in prompt:
            self.step(id)
