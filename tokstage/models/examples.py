"""Reads a corpus as examples for an adapter, and packs those of a batch into one sequence."""

import heapq
import zlib
from collections.abc import Iterator, Sequence
from itertools import count, cycle, islice
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np

from tokstage.chat.loss_mask import COUNTS, MaskingEncoder
from tokstage.chat.messages import no_answers
from tokstage.corpus.reader import Dropped, Reader
from tokstage.corpus.sources import Corpus, empty_corpus
from tokstage.engine.codec import codec_for
from tokstage.errors import CorpusError
from tokstage.learn.pruning import Array
from tokstage.models.rows import Additions
from tokstage.text.chunks import ANSWER, chat_or_blocks, chunks_of

_MOST_EXAMPLES = 50_000
_PASSAGE = 1024  # bytes of plain text
_LONGEST_PACK = 1024  # IDs, beside those that its examples share


class Example(NamedTuple):
    rows: Array
    is_counted: Array
    """Whether the model is to predict each row. The last is counted, and the first is not."""

    def size_before(self, additions: Additions) -> int:
        """How many IDs it takes with no new token."""
        return len(additions.in_known_rows(additions.ids[self.rows].tolist()))


def read_examples(
    corpus: Corpus, additions: Additions, context: int
) -> tuple[list[Example], Dropped]:
    """A bounded sample, chosen by content. A prompt and its answer are encoded apart."""
    vocabulary, reader = additions.vocabulary, Reader(corpus)
    answered = _chats_and_passages(reader, additions)
    texts = heapq.nsmallest(_MOST_EXAMPLES, answered, key=lambda text: (zlib.crc32(text), text))
    if not texts:
        has_chats = corpus.chat and any(receipt.documents for receipt in reader.receipts)
        raise (
            no_answers("an adapter") if has_chats else empty_corpus(corpus, reader.dropped.reasons)
        )
    encoder = MaskingEncoder(vocabulary, codec_for(vocabulary), (), corpus.marked_specials)
    examples = []
    for ids in map(encoder.encode_apart, texts):
        is_counted = np.r_[False, ids[1:] >= COUNTS]
        end = int(np.flatnonzero(is_counted).max(initial=-1)) + 1
        examples.append(Example(additions.rows[ids[:end] & ~COUNTS], is_counted[:end]))
    sizes = [each.size_before(additions) for each in examples]
    fitting = [at for at, size in enumerate(sizes) if 0 < size <= context]
    dropped, too_long = reader.dropped, sum(size > context for size in sizes)
    reason = f"{too_long:,} examples are longer than the model's context of {context:,} IDs"
    if not fitting:
        raise CorpusError(f"{reason if too_long else 'The corpus is too short'}. Give other text.")
    if too_long:
        dropped += Dropped(too_long, (reason,))
    return [examples[at] for at in fitting], dropped


def _chats_and_passages(reader: Reader, additions: Additions) -> Iterator[bytes]:
    """Those that have something to learn. Plain text is cut, and counts whole."""
    for found in map(chat_or_blocks, reader.documents()):
        if not isinstance(found, bytes):
            chunks = chunks_of(additions.vocabulary.scheme, found, _PASSAGE)
            yield from (bytes(chunk.data) for chunk in chunks if chunk.data)
        elif ANSWER.search(found):
            yield found


def example_batches(
    examples: Sequence[Example], additions: Additions, size: int, seed: int
) -> Iterator[list[Example]]:
    """Without end. Every other batch has its prompts in the old IDs, as llama.cpp reads them."""
    draw = np.random.default_rng(seed)
    order = (at for _ in count() for at in draw.permutation(len(examples)))
    for is_old in cycle([False, True]):
        batch = [examples[at] for at in islice(order, size)]
        yield [_with_old_prompt(each, additions, draw) for each in batch] if is_old else batch


def _with_old_prompt(example: Example, additions: Additions, draw: np.random.Generator) -> Example:
    """For one of its answers. A server reads the earlier ones as part of the prompt."""
    rows, is_counted = example
    starts = np.flatnonzero(is_counted[1:] & ~is_counted[:-1]) + 1
    start = int(starts[int(draw.random() * len(starts))])
    end = start + int(np.argmin(np.r_[is_counted[start:], False]))
    prompt = additions.in_known_rows(additions.ids[rows[:start]].tolist())
    return Example(
        np.r_[prompt, rows[start:end]], np.r_[np.zeros(len(prompt), bool), is_counted[start:end]]
    )


class Pack(NamedTuple):
    """Examples end to end, after the start that they share, which is read only once."""

    rows: Array
    positions: Array
    owners: Array
    """The number of each row's example, from 1; or 0 where it is shared."""
    asked: Array
    """The places whose next row counts."""
    targets: Array


def packs_of(batch: Sequence[Example], longest: int) -> Iterator[Pack]:
    """An example shares no pack if it has more rows than `longest`."""
    group: list[Example] = []
    for example in batch:
        joined = _pack([*group, example])
        is_over = (
            joined.positions.max() >= longest or np.count_nonzero(joined.owners) > _LONGEST_PACK
        )
        if group and is_over:
            yield _pack(group)
            group = []
        group.append(example)
    yield _pack(group)


def _pack(examples: Sequence[Example]) -> Pack:
    prompts: Any = [rows[: np.argmax(is_counted) - 1].tolist() for rows, is_counted in examples]
    shared = len(commonprefix(prompts))
    own = [np.arange(shared, len(each.rows) - 1) for each in examples]
    pairs = list(zip(examples, own, strict=True))
    is_asked = np.concatenate([each.is_counted[at + 1] for each, at in pairs])
    return Pack(
        rows=np.concatenate([examples[0].rows[:shared], *(each.rows[at] for each, at in pairs)]),
        positions=np.concatenate([np.arange(shared), *own]),
        owners=np.repeat(np.arange(len(own) + 1), [shared, *map(len, own)]),
        asked=shared + np.flatnonzero(is_asked),
        targets=np.concatenate([each.rows[each.is_counted] for each in examples]),
    )
