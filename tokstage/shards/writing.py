"""From a corpus to a folder of shards."""

import hashlib
import shutil
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from tokstage.corpus.reader import Dropped, Progress, content_hash
from tokstage.corpus.sources import Corpus, Paths, empty_corpus, find_corpus
from tokstage.errors import OutputError, UnknownCharacterWarning
from tokstage.files import StrPath
from tokstage.keywords import ShardKeywords, Texts
from tokstage.options import Reading, Resources, Sharding, reject_rest, take
from tokstage.shards.assembly import assemble
from tokstage.shards.dealing import Deal
from tokstage.shards.folder import other_vocabulary, publish, remove_spent_work, work_folder
from tokstage.shards.layouts import MANIFEST, MANIFEST_FORMAT, id_type
from tokstage.shards.portions import Portion, PortionEncoder, joined
from tokstage.shards.reading import Shards, read_manifest
from tokstage.shards.segments import Tape
from tokstage.threads import thread_count
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.tokenizer.corpus import with_chat
from tokstage.tokenizer.losses import describe_losses


def write_shards(
    tokenizer: Tokenizer,
    corpus: Paths = None,
    *,
    out: StrPath,
    texts: Texts | None = None,
    progress: Progress | None = None,
    **options: Unpack[ShardKeywords],
) -> Shards:
    """Encodes a corpus into the folder `out`, with `<EOS>` after each document.

    `options` are the flags of `tokstage shard`, such as `format="bin"` and `val=0.01`. The same
    call resumes an interrupted one, and does nothing after a finished one.
    """
    rest = dict(options)
    sharding, reading = take(Sharding, rest), take(Reading, rest)
    resources = take(Resources, rest, without=("memory",))
    reject_rest(rest)
    vocabulary, out = vocabulary_of(tokenizer), Path(out)
    dtype = id_type(sharding, len(vocabulary))
    found = with_chat(find_corpus(corpus, reading, texts), sharding.chat_template, vocabulary)
    settings = sharding.changed() | reading.changed()
    if found.chat:
        settings["chat_template"] = found.chat.template.source
    manifest = MANIFEST_FORMAT | {
        "fingerprint": tokenizer.fingerprint,
        "vocab_size": len(vocabulary),
        "layout": sharding.format,
        "dtype": dtype.name,
        "settings": settings,
        "input_formats": sorted({each.format or "auto" for each in found.sources}),
    }
    if (out / MANIFEST).exists():
        _require_same(out, manifest, found)
        finished = Shards.open(out, tokenizer)
        remove_spent_work(out, tokenizer.fingerprint)
        if lost := finished.manifest["unknown_characters"]:
            message = f"These shards were already written, and lost characters to <UNK>: {lost:,}."
            warnings.warn(message, UnknownCharacterWarning, stacklevel=2)
        return replace(finished, dropped=Dropped(finished.manifest["dropped_documents"]))

    with work_folder(out, tokenizer.fingerprint) as work:
        threads = thread_count(
            (resources.on_worker() if resources.scheduler else resources).threads
        )
        encoder = PortionEncoder(
            work.resolve(), vocabulary, dtype, sharding.allowed_special, threads
        )
        portions = _encode(found, encoder, resources.scheduler, progress)
        dropped = sum((portion.dropped for portion in portions), Dropped())
        unknown = sum((portion.unknown for portion in portions), Counter[str]())
        tape = Tape([segment for portion in portions for segment in portion.segments], dtype)
        if len(tape) == Deal(portions, 0).totals("train")[0]:  # only an <EOS> for each document
            for portion in portions:
                shutil.rmtree(portion.folder)
            raise empty_corpus(found, dropped.reasons)
        deal, staged = Deal.of(portions, sharding.val), work / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        manifest |= {
            "corpus_sha256": _digest(sha256 for portion in portions for sha256 in portion.hashes),
            "unknown_characters": unknown.total(),
            "dropped_documents": dropped.count,
            "splits": assemble(staged, tape, deal, sharding, tokenizer),
        }
        publish(staged, out, manifest)
    if unknown:
        warnings.warn(describe_losses(unknown), UnknownCharacterWarning, stacklevel=2)
    return replace(Shards.open(out, tokenizer), skipped=found.skipped, dropped=dropped)


def _encode(
    corpus: Corpus, encoder: PortionEncoder, scheduler: str | None, progress: Progress | None
) -> Sequence[Portion]:
    if scheduler:
        from tokstage.corpus.cluster import map_and_merge

        parts = map_and_merge(scheduler, corpus, encoder.survey, encoder, joined, progress)
        return list(encoder.with_whole_documents(parts))
    portions: list[Portion] = []
    before, total = 0, corpus.size

    def report(done: int, _: int | None) -> None:
        if progress:
            progress(before + done, total)

    for portion in corpus.portions():
        portions += encoder(portion, report)
        before += portion.size or 0
    return portions


def _require_same(out: Path, wanted: dict[str, Any], corpus: Corpus) -> None:
    found = read_manifest(out)
    if found["fingerprint"] != wanted["fingerprint"]:
        raise other_vocabulary(out, found["fingerprint"])
    is_alike = wanted.items() <= found.items()
    if not is_alike or found["corpus_sha256"] != _digest(map(content_hash, corpus.sources)):
        raise OutputError(
            f"{out} has finished shards of another corpus, or with other settings. "
            "Choose another folder, or remove that one."
        )


def _digest(hashes: Iterable[str]) -> str:
    return hashlib.sha256("".join(hashes).encode()).hexdigest()
