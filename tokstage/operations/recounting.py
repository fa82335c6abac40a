"""Tells which files an earlier run has counted, so that an extension counts no text twice."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokstage.corpus.reader import Reader, Receipt, content_hash
from tokstage.corpus.sources import Corpus, Source, named_format
from tokstage.errors import StoreError
from tokstage.options import Reading
from tokstage.store.writing import Run

Runs = Sequence[tuple[Run, list[Receipt]]]

# The options that can find other text in the same bytes.
_CHOICES = ("encoding", "errors", "field", "input_format", "strip_markdown")


def fresh_and_repeated(corpus: Corpus, runs: Runs) -> tuple[list[Source], list[Source]]:
    """The sources to count, and the files from which an earlier run took the same text."""
    earlier: defaultdict[str, list[tuple[str, Run]]] = defaultdict(list)  # by hash
    sizes = set()
    for run, receipts in runs:
        for receipt in (each for each in receipts if each.documents):
            earlier[receipt.sha256].append((receipt.path, run))
            sizes.add(receipt.size)
    fresh: list[Source] = []
    repeated: list[Source] = []
    settings = corpus.reading.changed()
    for source in corpus.sources:
        counted = earlier[content_hash(source)] if source.size in sizes else []
        is_repeated = any(
            _is_same_text(source, _chosen(path, run.settings), _chosen(source.name, settings))
            for path, run in counted
        )
        (repeated if is_repeated else fresh).append(source)
    return fresh, repeated


def edited_files(
    fresh: Sequence[Source], receipts: Sequence[Receipt], runs: Runs
) -> tuple[str, ...]:
    before = {each.path: each.sha256 for _, counted in runs for each in counted if each.documents}
    return tuple(
        source.name
        for source, receipt in zip(fresh, receipts, strict=False)
        if source.size is not None and before.get(receipt.path, receipt.sha256) != receipt.sha256
    )


def require_not_counted(path: Path, receipts: Sequence[Receipt], meanwhile: Runs) -> None:
    hashes = {receipt.sha256 for _, counted in meanwhile for receipt in counted}
    for receipt in receipts:
        if receipt.sha256 in hashes:
            raise StoreError(
                f"Another command has just counted {receipt.path} into {path}. "
                "Nothing changed; run this one again to add the rest."
            )


def _chosen(name: str, settings: dict[str, Any]) -> Reading:
    """How a file of this name is read, in a form that no longer depends on the name."""
    choices = {key: value for key, value in settings.items() if key in _CHOICES}
    unnamed = "auto" if "field" in choices else "text"
    choices["input_format"] = named_format(name, Reading(**choices)) or unnamed
    return Reading(**choices)


def _is_same_text(source: Source, before: Reading, now: Reading) -> bool:
    if before.errors == "strict":  # it decoded, so a new encoding is meant for other files
        now = replace(now, encoding=before.encoding)
    before, now = replace(before, errors="skip"), replace(now, errors="skip")
    return before == now or _text_hash(source, before) == _text_hash(source, now)


def _text_hash(source: Source, reading: Reading) -> bytes:
    digest = hashlib.sha256()
    for document in Reader(reading).documents([Source.named(source.name, source.size, reading)]):
        for block in document:
            digest.update(block)
    return digest.digest()
