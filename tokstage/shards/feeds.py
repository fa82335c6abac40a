"""What shards are made from: a corpus, or the shards of an earlier version."""

import hashlib
import json
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokstage.callers import first_frame_outside
from tokstage.corpus.reader import Dropped, Progress, content_hash, progress_after, with_chat
from tokstage.corpus.sources import Corpus, Paths, find_corpus, names_of
from tokstage.declaring import flag_of
from tokstage.errors import OptionError
from tokstage.formats.remap import read_remap
from tokstage.keywords import Texts
from tokstage.options import Reading, Resources, Sharding
from tokstage.shards.assembly import CONTEXT
from tokstage.shards.dealing import Deal
from tokstage.shards.manifest import require_content
from tokstage.shards.portions import Portion, PortionEncoder, Stream, join_portions
from tokstage.shards.reading import Shards, is_only_shards, shard_folders, whole_shards, writer_of
from tokstage.shards.side_by_side import encode_side_by_side
from tokstage.text.partition import COUNTED, UNCOUNTED, Partition, with_marks
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.tokenizer.losses import Losses
from tokstage.vocabulary import Vocabulary

_DECODED_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class CorpusFeed:
    corpus: Corpus
    sharding: Sharding
    scheduler: str | None

    @property
    def is_masked(self) -> bool:
        return self.sharding.loss_mask

    def description(self) -> dict[str, Any]:
        """Its part of the manifest."""
        corpus, settings = self.corpus, self.sharding.changed() | self.corpus.reading.changed()
        if corpus.chat:
            settings |= corpus.chat.sources
        formats = sorted({each.format or "auto" for each in corpus.sources})
        return {"settings": settings, "input_formats": formats}

    def digest(self, portions: Sequence[Portion] | None = None) -> str:
        """Without its portions, the corpus is read for it."""
        hashes: Iterable[str] = map(content_hash, self.corpus.sources)
        if portions is not None:
            hashes = (sha256 for portion in portions for sha256 in portion.hashes)
        return hashlib.sha256("".join(hashes).encode()).hexdigest()

    def encode(self, encoder: PortionEncoder, progress: Progress | None) -> list[Portion]:
        if self.scheduler:
            from tokstage.corpus.cluster import map_and_merge

            parts = map_and_merge(
                self.scheduler, self.corpus, encoder.survey, encoder, join_portions, progress
            )
            return list(encoder.with_whole_documents(parts))
        return encode_side_by_side(self.corpus, encoder, progress)

    def deal(self, portions: Sequence[Portion]) -> Deal:
        return Deal.of(portions, self.sharding.val)

    @property
    def known_documents(self) -> dict[str, int]:
        """For each split whose number of documents the IDs do not show."""
        return {}


@dataclass(frozen=True)
class ShardFeed:
    """Each split is decoded and encoded again. Its documents and its specials stay."""

    shards: Shards
    old: Vocabulary
    sharding: Sharding
    remap: NDArray[np.int64] | None = None
    """From the shards' IDs to those of `old`."""
    corpus = Corpus((), Reading())

    @property
    def is_masked(self) -> bool:
        return self.shards.has_masks

    def description(self) -> dict[str, Any]:
        manifest = self.shards.manifest
        source = {key: manifest.get(key) for key in ("fingerprint", "settings")}
        settings = self.sharding.changed() | {"source": source}
        kept = ("input_formats", "unknown_characters", "dropped_documents")
        return {"settings": settings} | {key: manifest.get(key) for key in kept}

    def digest(self, portions: Sequence[Portion] | None = None) -> str:
        return str(self.shards.manifest["corpus_sha256"])

    def encode(self, encoder: PortionEncoder, progress: Progress | None) -> list[Portion]:
        manifest, before = self.shards.manifest, 0
        portions: list[Portion] = []
        width = np.dtype(manifest["dtype"]).itemsize
        total = width * sum(entry["tokens"] for entry in manifest["splits"].values())
        key = hashlib.sha256(json.dumps([manifest, encoder.dtype.str]).encode()).hexdigest()[:32]
        for split, entry in manifest["splits"].items():
            folder = encoder.folder / f"{key}-{len(portions)}"
            if not (portion := Portion.finished(folder)):
                stream = self._stream(split, encoder, progress_after(progress, before, total))
                portion = Portion(
                    folder, encoder.write(folder, stream), [], Counter(), Dropped()
                ).finish()
            portions.append(portion)
            before += width * entry["tokens"]
        return portions

    def deal(self, portions: Sequence[Portion]) -> Deal:
        if len(portions) == 1:
            return Deal.of(portions, self.sharding.val)
        return Deal(portions, 0, cut=sum(segment.ids for segment in portions[0].segments))

    @cached_property
    def known_documents(self) -> dict[str, int]:
        """A chat template may write <EOS> within a document, and it then looks like an end."""
        known, eos = {}, self.old.role("eos")
        for split, entry in self.shards.manifest["splits"].items():
            blocks = list(self._blocks(split))
            ends = sum(int(np.count_nonzero(block == eos)) for block in blocks)
            if ends + sum(int(block[-1] != eos) for block in blocks[-1:]) > entry["documents"]:
                known[split] = entry["documents"]
        return known

    def _blocks(self, split: str) -> Iterator[NDArray[Any]]:
        blocks = _in_blocks(self.shards.arrays(split))
        return blocks if self.remap is None else (self.remap[block] for block in blocks)

    def _stream(self, split: str, encoder: PortionEncoder, progress: Progress | None) -> Stream:
        """A last document that was cut short gets no <EOS>, as it had none."""
        specials, end = self.old.spellable_specials, self.old.text(self.old.role("eos"))
        texts = Partition(self._texts(split, progress), [with_marks(end)])
        stream = encoder.stream(encoder.vocabulary.without_prefix(), texts, specials, Losses())
        # What follows the last <EOS> is such a document, or nothing.
        length = 0
        held, size = next(stream)
        for following in stream:
            yield held, size
            length = length + len(held) if size is None else 0
            held, size = following
        if length:
            yield held[:0], size

    def _texts(self, split: str, progress: Progress | None) -> Iterator[bytes]:
        """The text of the split, with marks around its specials and a switch where a mask turns."""
        decode, eos = Tokenizer(self.old.without_prefix()).decode_bytes, self.old.role("eos")
        is_special = np.isin(np.arange(len(self.old)), list(self.old.spellable_specials.values()))
        masks = _in_blocks(self.shards.masks(split)) if self.is_masked else repeat(None)
        context, done, state = np.zeros(0, np.uint32), 0, 1
        for ids, mask in zip(self._blocks(split), masks, strict=False):
            block, switches = np.concatenate([context, ids]), {}
            if mask is not None:
                states = np.r_[state, mask | (ids == eos)]  # a document begins as counted
                turns = np.flatnonzero(mask != states[:-1]).tolist()
                switches = {len(context) + at: COUNTED if mask[at] else UNCOUNTED for at in turns}
                state = states[-1]
            specials = np.flatnonzero(is_special.take(block, mode="clip")).tolist()
            parts, start, written = list[bytes](), 0, len(decode(context))
            for end in sorted({*specials, *switches, len(block)}):
                text = decode(block[start:end])
                parts += text[written:], switches.get(end, b"")
                written = len(text)
                if end < len(block) and is_special.take(block[end], mode="clip"):
                    parts.append(with_marks(self.old.text(int(block[end]))))
                    start, written = end + 1, 0
            yield b"".join(parts)
            context, done = block[start:][-CONTEXT:], done + ids.nbytes
            if progress:
                progress(done, None)


def _in_blocks(arrays: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    return (
        each[at : at + _DECODED_AT_ONCE]
        for each in arrays
        for at in range(0, len(each), _DECODED_AT_ONCE)
    )


Feed = CorpusFeed | ShardFeed


def feed_for(
    tokenizer: Tokenizer,
    paths: Paths,
    texts: Texts | None,
    out: Path,
    sharding: Sharding,
    reading: Reading,
    resources: Resources,
) -> Feed:
    names = names_of(paths)
    corpus = find_corpus(names, reading, texts)
    folders = shard_folders(corpus)
    if not is_only_shards(corpus):
        if sharding.remap:
            raise OptionError("--remap is for a corpus of shards. Leave it out.")
        for name in (name for name in folders if Path(name).resolve() != out.resolve()):
            message = f"{name} holds shards, which are skipped, since the corpus also has text."
            warnings.warn(message, stacklevel=first_frame_outside())
        corpus = with_chat(
            corpus, sharding.chat_template, vocabulary_of(tokenizer), sharding.loss_mask
        )
        return CorpusFeed(corpus, sharding, resources.scheduler)
    if len(names) > 1:
        raise OptionError(
            f"{folders[0]} holds shards, which are encoded again alone. Name only it."
        )
    if sharding.remap:
        shards, old = whole_shards(Path(folders[0])), vocabulary_of(tokenizer)
        remap = read_remap(sharding.remap, old)
        if len(remap) < shards.manifest["vocab_size"]:
            raise OptionError(f"{sharding.remap} maps fewer IDs than {folders[0]} has. Check both.")
        message = f"It cannot be checked that {folders[0]} is of the store that was rebased."
        warnings.warn(message, stacklevel=first_frame_outside())
    else:
        shards, remap = Shards.open(folders[0], tokenizer), None
        old = writer_of(shards, tokenizer)
    unfit = [
        "chat_template",
        "allowed_special",
        *(["val"] if "val" in shards.manifest["splits"] else []),
    ]
    given = [*reading.changed(), *(name for name in unfit if name in sharding.changed())]
    if given := given + (["scheduler"] if resources.scheduler else []):
        raise OptionError(
            f"{folders[0]} holds shards, whose text and splits stay as they are. "
            f"Leave {flag_of(given[0])} out."
        )
    require_content(shards.folder, shards.manifest)
    feed = ShardFeed(shards, old, sharding, remap)
    by_document = {
        "--shuffle": sharding.shuffle is not None,
        "--val": sharding.val,
        "--format megatron": sharding.format == "megatron",
    }
    flags = [flag for flag, is_given in by_document.items() if is_given]
    if flags and feed.known_documents:
        raise OptionError(
            f"The documents in {folders[0]} hold <EOS>, so {flags[0]} cannot tell where they end. "
            "Leave it out, or shard their corpus again."
        )
    return feed
