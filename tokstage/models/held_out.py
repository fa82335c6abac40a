"""Chooses the part of a corpus that training never sees, and measures a grown model on it."""

import gc
import math
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

import numpy as np

from tokstage.engine.codec import text_encoder
from tokstage.errors import CorpusError
from tokstage.formats.model_folder import ModelFolder
from tokstage.models import loading
from tokstage.models.examples import Example
from tokstage.models.rows import Additions
from tokstage.models.scores import FolderScores, Item, bits_of, folder_scores, shuffled
from tokstage.options import RowTraining
from tokstage.vocabulary import Vocabulary

SHARE = 10  # at most one part in so many is held out
MEASURED_PASSAGE = 1024  # bytes
MEASURING_TIME = 0.15  # of --minutes
_MEASURED = 48 * MEASURED_PASSAGE

Encode = Callable[[bytes], Sequence[int]]


def held_out_documents(passages: Iterable[tuple[int, int]]) -> set[int]:
    """For each passage, its document's hash and its bytes. None, if much of the text is in
    documents that are too large to hold out."""
    sizes = Counter[int]()
    for document, size in passages:
        sizes[document] += size
    held, taken, room = set(), 0, sizes.total() // SHARE
    for document, size in sorted(sizes.items()):
        if taken + size <= room:
            held.add(document)
            taken += size
    too_large = sum(size for size in sizes.values() if size > room)
    stands_for_all = 2 * taken >= min(room, _MEASURED) and 4 * too_large <= sizes.total()
    return held if stands_for_all else set()


def measured(items: Sequence[Item], size_of: Callable[[Item], int]) -> list[Item]:
    """As many as are worth the time, from all over, in their order."""
    places, total = [], 0
    for at in shuffled(range(len(items))):
        if total >= _MEASURED:
            break
        places.append(at)
        total += min(size_of(items[at]), MEASURED_PASSAGE)
    return [items[at] for at in sorted(places)]


def split_chats(
    examples: Sequence[Example], additions: Additions
) -> tuple[list[Example], list[Example]]:
    """Those to train on, and those held out. A log may repeat a chat's earlier turns in each
    record, so records with the same first prompt are one document."""
    if len(examples) < 2:
        raise CorpusError("One chat is too few, since some are held out. Give more.")
    # Plain text among them has one row before what counts, so all of it tells it apart.
    starts = (int(np.argmax(each.is_counted)) for each in examples)
    prompts = (e.rows[:at] if at > 1 else e.rows for e, at in zip(examples, starts, strict=True))
    numbers = [zlib.crc32(additions.text_of(additions.ids[rows])) for rows in prompts]
    sizes = [int(additions.lengths[each.rows].sum()) for each in examples]
    documents = held_out_documents(zip(numbers, sizes, strict=True))
    places = [at for at, number in enumerate(numbers) if number in documents]
    held = set(places or measured(range(0, len(examples), SHARE), sizes.__getitem__))
    kept = [each for at, each in enumerate(examples) if at not in held]
    return kept, [examples[at] for at in measured(sorted(held), sizes.__getitem__)]


def measure(
    folders: tuple[ModelFolder, ModelFolder],
    examples: Sequence[Example],
    additions: Additions,
    version: Vocabulary | None,
    training: RowTraining,
) -> FolderScores:
    """Of the source, which has that `version`, and of the copy as it was written."""
    examples = shuffled(examples) if training.minutes else examples  # the first may have to do
    after = [Example(additions.ids[rows], is_counted) for rows, is_counted in examples]
    encode = text_encoder(version.without_prefix()) if version else None
    before = [_as_before(each, additions, encode) for each in after]
    name, seconds = str(folders[0].path), training.seconds_for(MEASURING_TIME / 2)
    old = _bits_in(folders[0], before, name, training, seconds)
    results = old, _bits_in(folders[1], after[: len(old)], name, training, math.inf)
    size = sum(int(additions.lengths[rows[counts]].sum()) for rows, counts in examples[: len(old)])
    return folder_scores("held out", size, *results)


def _bits_in(
    folder: ModelFolder,
    examples: Sequence[Example],
    name: str,
    training: RowTraining,
    seconds: float,
) -> list[tuple[int, float]]:
    """Of as many as the time allows, and at least one."""
    gc.collect()  # the last model refers to itself
    device, found = loading.device_named(training.device), []
    with loading.within_memory(device):
        model = loading.load_to_run(folder, device, training.dtype)
        most, end = loading.context_of(model), time.monotonic() + seconds
        for ids, counts in examples:
            found.append(bits_of(model, ids[:most], counts[:most], name))
            if time.monotonic() >= end:
                break
    return found


def _as_before(example: Example, additions: Additions, encode: Encode | None) -> Example:
    """From IDs to the rows that the source reads. A version that has phrases of its own would use
    them in the text of a new one, so the text is encoded again."""
    vocabulary, rows, is_counted = additions.vocabulary, list[int](), list[bool]()
    pairs = zip(example.rows.tolist(), example.is_counted.tolist(), strict=True)
    for (counts, is_text), group in groupby(
        pairs, lambda pair: (pair[1], vocabulary.kinds[pair[0]] != "special")
    ):
        ids = [id for id, _ in group]
        data = additions.text_of(ids)
        is_whole = data.decode(errors="ignore").encode() == data
        found = encode(data) if encode and is_text and is_whole else additions.in_known_rows(ids)
        rows += found
        is_counted += [counts] * len(found)
    return Example(np.array(rows), np.array(is_counted))
