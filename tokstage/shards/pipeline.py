"""From a corpus to a folder of shards."""

import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from tokstage.chat.loss_mask import MASKED_TYPE
from tokstage.corpus.reader import Dropped, Progress
from tokstage.corpus.sources import Paths, empty_corpus
from tokstage.errors import CorpusError, OutputError, UnknownCharacterWarning, warn
from tokstage.files import StrPath
from tokstage.option_keywords import ShardKeywords, Texts
from tokstage.option_parsing import GivenOptions
from tokstage.options import Expecting, Reading, Resources, Sharding
from tokstage.shards.encoding import PartitionEncoder
from tokstage.shards.inputs import Input, input_for
from tokstage.shards.layouts import MANIFEST, MANIFEST_FORMAT, id_type, read_manifest
from tokstage.shards.reading import Shards
from tokstage.shards.splitting import Splitting
from tokstage.shards.work_folder import (
    discard_work,
    other_vocabulary,
    publish,
    remove_spent_work,
    work_folder,
)
from tokstage.shards.writing import assemble
from tokstage.threads import thread_count
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.tokenizer.unknown_characters import TextLostError, describe_losses
from tokstage.vocabulary import OWN_ROLES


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
    call resumes an interrupted one, and does nothing after a finished one. The corpus may be a
    folder of shards from an earlier version of the vocabulary, which are then encoded again.
    """
    given = GivenOptions(options, Sharding, Reading, Resources, Expecting, without=("memory",))
    sharding, reading, resources = given[Sharding], given[Reading], given[Resources]
    given[Expecting].require(tokenizer.fingerprint)
    vocabulary, out = vocabulary_of(tokenizer), Path(out)
    allows_unknown = sharding.allow_unknown or vocabulary.scheme.drops_text
    sharding = replace(sharding, allow_unknown=False)  # it changes no ID, so it is no setting
    dtype = id_type(sharding, len(vocabulary))
    source = input_for(tokenizer, corpus, texts, out, sharding, reading, resources)
    manifest: dict[str, Any] = MANIFEST_FORMAT | {
        "fingerprint": tokenizer.fingerprint,
        "vocab_size": len(vocabulary),
        "layout": sharding.format,
        "dtype": dtype.name,
        **source.description(),
    }
    if (eos := vocabulary.role("eos")) != OWN_ROLES.eos:
        manifest["eos_id"] = eos
    if (out / MANIFEST).exists():
        _require_same(out, manifest, source)
        finished = Shards.open(out, tokenizer)
        finished.verify()
        remove_spent_work(out, tokenizer.fingerprint)
        if lost := finished.manifest["unknown_characters"]:
            warn(
                f"These shards were already written, and lost characters to <UNK>: {lost:,}.",
                UnknownCharacterWarning,
            )
        return replace(finished, dropped=Dropped(finished.manifest["dropped_documents"]))

    with work_folder(out, tokenizer.fingerprint) as work:
        local = resources.on_worker() if resources.scheduler else resources
        spooled_type = MASKED_TYPE if source.is_masked else dtype
        encoder = PartitionEncoder(
            work.resolve(),
            vocabulary,
            spooled_type,
            sharding.allowed_special,
            thread_count(local.threads),
            source.is_masked,
            allows_unknown,
        )
        try:
            partitions = source.encode(encoder, progress)
        except TextLostError:
            discard_work(work)  # or it would bar the vocabulary that mends this
            raise
        dropped = sum((partition.dropped for partition in partitions), Dropped())
        unknown = sum((partition.unknown for partition in partitions), Counter[str]())
        spool = encoder.spool_of(partitions)
        documents = Splitting(partitions, 0).totals("train").documents
        if len(spool) == documents:  # only an <EOS> for each
            discard_work(work)
            raise empty_corpus(source.corpus, dropped.reasons)
        splitting, staged = source.splitting(partitions), work / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        manifest["corpus_sha256"] = source.digest(partitions)
        manifest.setdefault("unknown_characters", unknown.total())
        manifest.setdefault("dropped_documents", dropped.count)
        manifest["splits"] = assemble(
            staged, spool, splitting, sharding, tokenizer, source.is_masked
        )
        for split, documents in source.known_documents.items():
            manifest["splits"][split]["documents"] = documents
        if source.is_masked and not any(s["counted_tokens"] for s in manifest["splits"].values()):
            discard_work(work)
            raise CorpusError(
                "No ID would count towards the loss, so no shards were written. Check that the "
                "chats have answers of the assistant, or leave --loss-mask out."
            )
        publish(staged, out, manifest)
    if unknown:
        warn(describe_losses(unknown, vocabulary), UnknownCharacterWarning)
    return replace(Shards.open(out, tokenizer), skipped=source.corpus.skipped, dropped=dropped)


def _require_same(out: Path, wanted: dict[str, Any], source: Input) -> None:
    found = read_manifest(out)
    if found["fingerprint"] != wanted["fingerprint"]:
        raise other_vocabulary(out, found["fingerprint"])
    is_alike = wanted.items() <= found.items()
    if not is_alike or found["corpus_sha256"] != source.digest():
        raise OutputError(
            f"{out} has finished shards of another corpus, or with other settings. "
            "Choose another folder, or remove that one."
        )
