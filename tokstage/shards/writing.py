"""From a corpus to a folder of shards."""

import shutil
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from tokstage.corpus.reader import Dropped, Progress
from tokstage.corpus.sources import Paths, empty_corpus
from tokstage.declaring import reject_rest, take
from tokstage.errors import CorpusError, OutputError, UnknownCharacterWarning
from tokstage.files import StrPath
from tokstage.keywords import ShardKeywords, Texts
from tokstage.options import Expecting, Reading, Resources, Sharding
from tokstage.shards.assembly import assemble
from tokstage.shards.dealing import Deal
from tokstage.shards.feeds import Feed, feed_for
from tokstage.shards.folder import (
    discard_work,
    other_vocabulary,
    publish,
    remove_spent_work,
    work_folder,
)
from tokstage.shards.layouts import MANIFEST, MANIFEST_FORMAT, id_type
from tokstage.shards.manifest import read_manifest
from tokstage.shards.masking import MASKED_TAPE
from tokstage.shards.portions import PortionEncoder
from tokstage.shards.reading import Shards
from tokstage.shards.segments import Tape
from tokstage.threads import thread_count
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.tokenizer.losses import TextLostError, describe_losses
from tokstage.vocabulary.vocabulary import OWN_ROLES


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
    rest = dict(options)
    sharding, reading = take(Sharding, rest), take(Reading, rest)
    resources = take(Resources, rest, without=("memory",))
    take(Expecting, rest).require(tokenizer.fingerprint)
    reject_rest(rest)
    vocabulary, out = vocabulary_of(tokenizer), Path(out)
    allows_unknown = sharding.allow_unknown or vocabulary.scheme.drops_text
    sharding = replace(sharding, allow_unknown=False)  # it changes no ID, so it is no setting
    dtype = id_type(sharding, len(vocabulary))
    feed = feed_for(tokenizer, corpus, texts, out, sharding, reading, resources)
    manifest: dict[str, Any] = MANIFEST_FORMAT | {
        "fingerprint": tokenizer.fingerprint,
        "vocab_size": len(vocabulary),
        "layout": sharding.format,
        "dtype": dtype.name,
        **feed.description(),
    }
    if (eos := vocabulary.role("eos")) != OWN_ROLES.eos:
        manifest["eos_id"] = eos
    if (out / MANIFEST).exists():
        _require_same(out, manifest, feed)
        finished = Shards.open(out, tokenizer)
        finished.verify()
        remove_spent_work(out, tokenizer.fingerprint)
        if lost := finished.manifest["unknown_characters"]:
            message = f"These shards were already written, and lost characters to <UNK>: {lost:,}."
            warnings.warn(message, UnknownCharacterWarning, stacklevel=2)
        return replace(finished, dropped=Dropped(finished.manifest["dropped_documents"]))

    with work_folder(out, tokenizer.fingerprint) as work:
        threads = thread_count(
            (resources.on_worker() if resources.scheduler else resources).threads
        )
        on_tape = MASKED_TAPE if feed.is_masked else dtype
        encoder = PortionEncoder(
            work.resolve(),
            vocabulary,
            on_tape,
            sharding.allowed_special,
            threads,
            feed.is_masked,
            allows_unknown,
        )
        try:
            portions = feed.encode(encoder, progress)
        except TextLostError:
            discard_work(work)  # or it would bar the vocabulary that mends this
            raise
        dropped = sum((portion.dropped for portion in portions), Dropped())
        unknown = sum((portion.unknown for portion in portions), Counter[str]())
        tape = Tape([segment for portion in portions for segment in portion.segments], on_tape)
        if len(tape) == Deal(portions, 0).totals("train")[0]:  # only an <EOS> for each document
            discard_work(work)
            raise empty_corpus(feed.corpus, dropped.reasons)
        deal, staged = feed.deal(portions), work / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        manifest["corpus_sha256"] = feed.digest(portions)
        manifest.setdefault("unknown_characters", unknown.total())
        manifest.setdefault("dropped_documents", dropped.count)
        manifest["splits"] = assemble(staged, tape, deal, sharding, tokenizer, feed.is_masked)
        for split, documents in feed.known_documents.items():
            manifest["splits"][split]["documents"] = documents
        if feed.is_masked and not any(s["counted_tokens"] for s in manifest["splits"].values()):
            discard_work(work)
            raise CorpusError(
                "No ID would count towards the loss, so no shards were written. Check that the "
                "chats have answers of the assistant, or leave --loss-mask out."
            )
        publish(staged, out, manifest)
    if unknown:
        warnings.warn(describe_losses(unknown, vocabulary), UnknownCharacterWarning, stacklevel=2)
    return replace(Shards.open(out, tokenizer), skipped=feed.corpus.skipped, dropped=dropped)


def _require_same(out: Path, wanted: dict[str, Any], feed: Feed) -> None:
    found = read_manifest(out)
    if found["fingerprint"] != wanted["fingerprint"]:
        raise other_vocabulary(out, found["fingerprint"])
    is_alike = wanted.items() <= found.items()
    if not is_alike or found["corpus_sha256"] != feed.digest():
        raise OutputError(
            f"{out} has finished shards of another corpus, or with other settings. "
            "Choose another folder, or remove that one."
        )
