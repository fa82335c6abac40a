"""What an engine offers. Buffers of IDs hold uint32 in the machine's byte order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tokstage.text.chunks import Bytes, Chunk
from tokstage.text.scheme import Scheme
from tokstage.vocabulary import Vocabulary

Text = str | Bytes | Chunk
Ids = memoryview
"""Unsigned 32-bit IDs."""
IdBuffer = Any
"""Any contiguous buffer of uint32: an `array("I")`, a memoryview or a NumPy array."""
Columns = tuple[list[str], list[int], list[int]]
"""Counted units: their texts, 1 or 0 for whether each starts a word, and their counts."""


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
    def decode(self, ids: IdBuffer, show_specials: bool, replace_invalid: bool, /) -> bytes:
        """Raises `IndexError` for an unknown ID."""


class Matcher(Protocol):
    def replace(self, ids: IdBuffer, /) -> Ids:
        """Replaces the longest matching recipe by its ID, from the left."""


@dataclass(frozen=True)
class Engine:
    name: str
    counter: Callable[[Scheme], Counter]
    encoder: Callable[[Vocabulary, Callable[[str], None]], Encoder]
    """After each call that lost characters to `<UNK>`, the encoder passes them to the callback."""
    decoder: Callable[[Vocabulary], Decoder]
    matcher: Callable[[IdBuffer, IdBuffer, IdBuffer], Matcher]
    """Takes the recipes' parts end to end, where each recipe ends, and each recipe's ID."""
    valid_prefix: Callable[[Bytes], int]
    """The size of the longest prefix that is whole, valid UTF-8."""
    merge_records: Callable[[bytes, bytes], tuple[bytes, bytes, bytes]]
    """Merges two sorted blocks until one runs out; also gives what is left of each."""
    unpack_records: Callable[[bytes], Columns]
