"""`Tokenizer`: the public face of the engine."""

import operator
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Self

from tokstage.engine.codec import Offset, codec_for
from tokstage.engine.interface import Shown
from tokstage.errors import EncodeError, VocabularyError
from tokstage.files import StrPath
from tokstage.store.loading import load_vocabulary
from tokstage.text.chunks import CHUNK_SIZE
from tokstage.threads import map_at_once, thread_count
from tokstage.tokenizer.inputs import as_id_buffer, as_utf8, require_known
from tokstage.tokenizer.serving import DecodeStream, Healer, PaddedBatch, pad_rows
from tokstage.tokenizer.unknown_characters import WarnOnce
from tokstage.vocabulary import AllowedSpecials, Recipe, Token, VersionRef, Vocabulary

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    IdArray = NDArray[np.uint32]

ShownSpecials = bool | AllowedSpecials

_LARGEST_GROUP = 16 << 20
_SMALLEST_GROUP = 128 << 10
_SHARES = 4  # of one large text, for each thread


class Tokenizer:
    """An immutable snapshot of one version. It is safe to share between threads and to pickle.

    A text is `str` or `bytes`. Text that spells a special is ordinary text unless that special
    is in `allowed_special`, which may also be "all".
    """

    pad_id: int | None
    unk_id: int | None
    bos_id: int | None
    eos_id: int | None
    """The IDs of the specials with these roles. None where a vocabulary has no such role."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        """Use `load`."""
        self._vocabulary = vocabulary
        self.pad_id, self.unk_id, self.bos_id, self.eos_id, _ = vocabulary.roles
        self._codec = codec_for(vocabulary, WarnOnce(vocabulary))
        self._encode = self._codec.encoder.encode

    @classmethod
    def load(cls, path: StrPath, at: VersionRef = None) -> Self:
        """Reads a store or a vocabulary file. `at` is a version's number, name or fingerprint."""
        return cls(load_vocabulary(Path(path), at))

    def __reduce__(self) -> tuple[type[Self], tuple[Vocabulary]]:
        return type(self), (self._vocabulary,)

    def __repr__(self) -> str:
        return f"<Tokenizer version {self.version}, {self.vocab_size} IDs, {self.fingerprint[:12]}>"

    @property
    def vocab_size(self) -> int:
        """The highest ID plus 1."""
        return len(self._vocabulary)

    @property
    def fingerprint(self) -> str:
        return self._vocabulary.version.fingerprint

    @property
    def version(self) -> int:
        return self._vocabulary.version.number

    @property
    def stages(self) -> int:
        return self._vocabulary.stages

    @property
    def profile(self) -> str:
        return self._vocabulary.profile.name

    @property
    def specials(self) -> dict[str, int]:
        """The ID of each special, by its text."""
        return self._vocabulary.special_ids.copy()

    def token(self, id: int) -> Token:
        require_known([id], self.vocab_size)
        return self._vocabulary.token(operator.index(id))

    def encode(
        self,
        text: str | bytes,
        *,
        bos: bool = False,
        eos: bool = False,
        allowed_special: AllowedSpecials = (),
    ) -> list[int]:
        if len(text) > CHUNK_SIZE:
            blocks = self._id_blocks(text, bos, eos, allowed_special, None)
            return list(chain.from_iterable(ids.tolist() for ids in blocks))
        try:
            if allowed_special:
                ids = self._codec.encode_short(text, allowed_special)
            else:
                ids = self._encode(text)
        except (TypeError, UnicodeEncodeError):
            as_utf8(text)  # says what is wrong with it
            raise
        if bos:
            ids.insert(0, self._vocabulary.role("bos"))
        if eos:
            ids.append(self._vocabulary.role("eos"))
        return ids

    def encode_array(
        self,
        text: str | bytes,
        *,
        bos: bool = False,
        eos: bool = False,
        allowed_special: AllowedSpecials = (),
        threads: int | None = None,
    ) -> "IdArray":
        """Like `encode`, but gives uint32, and uses `threads` (one a core) on a large text."""
        import numpy as np

        # Each block is copied as it comes, so that the next can reuse its memory.
        blocks = self._id_blocks(text, bos, eos, allowed_special, threads)
        ids, count = np.empty(len(text) // 2, np.uint32), 0
        for block in blocks:
            start, count = count, count + len(block)
            if count > len(ids):
                ids.resize(count * 3 // 2, refcheck=False)
            ids[start:count] = block
        ids.resize(count, refcheck=False)
        return ids

    def encode_batch(
        self,
        texts: Iterable[str | bytes],
        *,
        bos: bool = False,
        eos: bool = False,
        allowed_special: AllowedSpecials = (),
        threads: int | None = None,
    ) -> "list[IdArray]":
        """One uint32 array for each text. Neighbours may be views of the same memory."""
        import numpy as np

        if isinstance(texts, str | bytes):
            raise TypeError("encode_batch takes many texts; for one, use encode or encode_array")
        texts, threads = list(texts), thread_count(threads)

        def encode_group(group: list[str | bytes]) -> "list[IdArray]":
            if len(group) == 1 and len(group[0]) > _LARGEST_GROUP // 4:
                encode = partial(self.encode_array, bos=bos, eos=eos, threads=threads)
                return [encode(group[0], allowed_special=allowed_special)]
            if allowed_special:
                listed = partial(self.encode, bos=bos, eos=eos, allowed_special=allowed_special)
                return [np.array(listed(text), np.uint32) for text in group]
            buffer, bounds = self._codec.encoder.encode_batch(group, bos, eos)
            ids = np.frombuffer(buffer, np.uint32)
            return [ids[start:end] for start, end in pairwise(bounds)]

        try:
            groups = map_at_once(encode_group, list(_groups(texts, threads)), threads)
            return list(chain.from_iterable(groups))
        except (TypeError, UnicodeEncodeError, EncodeError):
            for index, text in enumerate(texts):  # the first at fault, whichever thread met one
                as_utf8(text, f"Text {index}")
            raise

    def encode_padded(
        self,
        texts: Iterable[str | bytes],
        *,
        max_length: int | None = None,
        pad_left: bool = False,
        bos: bool = False,
        eos: bool = False,
        allowed_special: AllowedSpecials = (),
        threads: int | None = None,
    ) -> PaddedBatch:
        """Rows padded to the longest, or cut and padded to `max_length`. A cut keeps `<EOS>`."""
        rows = self.encode_batch(
            texts, bos=bos, eos=eos, allowed_special=allowed_special, threads=threads
        )
        return pad_rows(self._vocabulary, rows, max_length, pad_left, bos, eos)

    def encode_with_offsets(
        self,
        text: str | bytes,
        *,
        bos: bool = False,
        eos: bool = False,
        allowed_special: AllowedSpecials = (),
    ) -> tuple[list[int], list[Offset]]:
        """The IDs, and for each a `(start, end)` that slices `text`.

        An implied space before a token is outside it. `<WORD_BOUND>` and an added `<BOS>` or
        `<EOS>` are empty. In a `str`, the bytes of one character all span that character.
        """
        ids = self.encode(text, allowed_special=allowed_special)
        offsets = self._codec.offsets(text, ids, allowed_special)
        if bos:
            ids.insert(0, self._vocabulary.role("bos"))
            offsets.insert(0, (0, 0))
        if eos:
            ids.append(self._vocabulary.role("eos"))
            offsets.append((len(text), len(text)))
        return ids, offsets

    def decode_stream(
        self, prompt_ids: Iterable[int] = (), *, show_special: ShownSpecials = False
    ) -> DecodeStream:
        """A decoder that takes one ID at a time, and gives the text that follows the prompt."""
        prompt = as_id_buffer(prompt_ids, self.vocab_size).tolist()
        return DecodeStream(self._codec.writer(self._shown(show_special)), self.vocab_size, prompt)

    def decode(self, ids: Iterable[int], *, show_special: ShownSpecials = False) -> str:
        """Skips the specials that `show_special` leaves out. What is not UTF-8 becomes U+FFFD."""
        return self._decode(ids, show_special, replace_invalid=True).decode(errors="replace")

    def decode_bytes(self, ids: Iterable[int], *, show_special: ShownSpecials = False) -> bytes:
        return self._decode(ids, show_special, replace_invalid=False)

    def original_ids(self, ids: Iterable[int]) -> list[int]:
        """Of an adopted vocabulary: the IDs that the original tokenizer gives for the same text.

        A special that was added later has none, and stays as it is.
        """
        if not self._vocabulary.inherited:
            raise VocabularyError(
                "This vocabulary adopted no tokenizer, so it has no original IDs."
            )
        given = as_id_buffer(ids, self.vocab_size).tolist()
        require_known([max(given, default=0)], self.vocab_size)
        return [part for id in given for part in self._runs.get(id) or (id,)]

    def token_bytes(self) -> list[bytes]:
        """What each ID writes; `b""` for a special. This needs `literal` or `adopted`."""
        return list(self._vocabulary.token_bytes)

    def byte_lengths(self) -> "NDArray[np.int64]":
        """The size of each ID's bytes. Their sum over a text's IDs is the size of the text."""
        import numpy as np

        return np.fromiter(map(len, self._vocabulary.token_bytes), np.int64)

    def heal(
        self, prompt: str | bytes, *, bos: bool = False, allowed_special: AllowedSpecials = ()
    ) -> tuple[list[int], bytes]:
        """The prompt's IDs that no continuation can change, and the bytes that are left.

        The continuation is taken to complete no special. This needs `literal`.
        """
        ids = self.encode(prompt, bos=bos, allowed_special=allowed_special)
        settled, rest = self._healer.unsettled(ids)
        return ids[:settled], rest

    def continuations(self, rest: str | bytes) -> list[int]:
        """The IDs whose bytes start with `rest`, or that `rest` starts with; never a special."""
        return self._healer.continuations(as_utf8(rest))

    def encode_pair(
        self, context: str | bytes, continuation: str | bytes
    ) -> tuple[list[int], list[int]]:
        """The IDs of both together, cut where `heal` cuts the context.

        So every continuation of one context is scored from the same place.
        """
        cut = len(self.heal(context)[0])
        ids = self.encode(as_utf8(context) + as_utf8(continuation, "The continuation"))
        return ids[:cut], ids[cut:]

    def _id_blocks(
        self, text: str | bytes, bos: bool, eos: bool, allowed: AllowedSpecials, threads: int | None
    ) -> Iterator[memoryview]:
        data, threads = as_utf8(text), thread_count(threads)
        size = min(max(len(data) // (_SHARES * threads), _SMALLEST_GROUP), CHUNK_SIZE)
        stream = self._codec.encode(
            [[data]], bos=bos, eos=eos, allowed=allowed, threads=threads, chunk_size=size
        )
        return (ids for ids, _ in stream)

    def _shown(self, show_special: ShownSpecials) -> Shown:
        if show_special is False or not isinstance(show_special, Iterable):
            return bool(show_special)
        ids = self._vocabulary.named_specials(show_special or (), use="shown").values()
        shown = bytearray(max(ids, default=0) + 1)
        for id in ids:
            shown[id] = 1
        return bytes(shown)

    def _decode(
        self, ids: Iterable[int], show_special: ShownSpecials, replace_invalid: bool
    ) -> bytes:
        buffer = as_id_buffer(ids, len(self._vocabulary))
        try:
            return self._codec.decoder.decode(buffer, self._shown(show_special), replace_invalid)
        except IndexError:
            require_known(buffer.tolist(), self.vocab_size)
            raise

    @cached_property
    def _runs(self) -> dict[int, Recipe]:
        first = self._vocabulary.own_start
        return dict(enumerate(self._vocabulary.runs_below(first), first))

    @cached_property
    def _healer(self) -> Healer:
        return Healer(self._vocabulary)


def _groups(texts: list[str | bytes], threads: int) -> Iterator[list[str | bytes]]:
    """Consecutive texts in groups. Large ones come first, to fill huge pages, and small ones
    last, so that the threads end together. A very large text stands alone."""
    ends = [0, *accumulate(map(len, texts))]
    start = 0
    while start < len(texts):
        size = min(max((ends[-1] - ends[start]) // (2 * threads), _SMALLEST_GROUP), _LARGEST_GROUP)
        stop = max(bisect_right(ends, ends[start] + size) - 1, start + 1)
        yield texts[start:stop]
        start = stop


def vocabulary_of(tokenizer: Tokenizer) -> Vocabulary:
    """For the rest of this package. A `Vocabulary` is not public."""
    return tokenizer._vocabulary
