"""What shards are made from: a corpus, or the shards of an earlier version."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokstage.chat.messages import with_chat
from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Progress, content_hash, progress_after
from tokstage.corpus.sources import Corpus, Paths, names_of
from tokstage.engine.codec import codec_for
from tokstage.errors import OptionError, warn
from tokstage.formats.remap import read_remap
from tokstage.option_keywords import Texts
from tokstage.option_parsing import flag_of
from tokstage.options import Reading, Resources, Sharding
from tokstage.shards.encoding import (
    EncodedPartition,
    PartitionEncoder,
    Stream,
    encode_in_parallel,
    join_partitions,
)
from tokstage.shards.layouts import require_content
from tokstage.shards.reading import Shards, is_only_shards, shard_folders, whole_shards, writer_of
from tokstage.shards.splitting import Splitting
from tokstage.shards.writing import CONTEXT
from tokstage.text.chunks import COUNTED, UNCOUNTED, SplitAt, with_marks
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.vocabulary import Vocabulary

_DECODED_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class CorpusInput:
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

    def digest(self, partitions: Sequence[EncodedPartition] | None = None) -> str:
        """Without its partitions, the corpus is read for it."""
        hashes: Iterable[str] = map(content_hash, self.corpus.sources)
        if partitions is not None:
            hashes = (sha256 for partition in partitions for sha256 in partition.hashes)
        return hashlib.sha256("".join(hashes).encode()).hexdigest()

    def encode(
        self, encoder: PartitionEncoder, progress: Progress | None
    ) -> list[EncodedPartition]:
        if self.scheduler:
            from tokstage.corpus.dask_cluster import map_and_merge

            parts = map_and_merge(
                self.scheduler, self.corpus, encoder.divider, encoder, join_partitions, progress
            )
            return list(encoder.with_whole_documents(parts))
        return encode_in_parallel(self.corpus, encoder, progress)

    def splitting(self, partitions: Sequence[EncodedPartition]) -> Splitting:
        return Splitting.of(partitions, self.sharding.val)

    @property
    def known_documents(self) -> dict[str, int]:
        """For each split whose number of documents the IDs do not show."""
        return {}


@dataclass(frozen=True)
class ShardInput:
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
        if self.remap is not None:  # the file may change, and keep its name
            source["remap_sha256"] = hashlib.sha256(self.remap.astype("<u4").data).hexdigest()
        settings = self.sharding.changed() | {"source": source}
        kept = ("input_formats", "unknown_characters", "dropped_documents")
        return {"settings": settings} | {key: manifest.get(key) for key in kept}

    def digest(self, partitions: Sequence[EncodedPartition] | None = None) -> str:
        return str(self.shards.manifest["corpus_sha256"])

    def encode(
        self, encoder: PartitionEncoder, progress: Progress | None
    ) -> list[EncodedPartition]:
        manifest, before = self.shards.manifest, 0
        partitions: list[EncodedPartition] = []
        width = np.dtype(manifest["dtype"]).itemsize
        total = width * sum(entry["tokens"] for entry in manifest["splits"].values())
        read = manifest, self.description()["settings"]["source"], encoder.dtype.str
        key = hashlib.sha256(json.dumps(read).encode()).hexdigest()[:32]
        for split, entry in manifest["splits"].items():
            folder = encoder.folder / f"{key}-{len(partitions)}"
            if not (partition := EncodedPartition.finished(folder)):
                stream = self._stream(split, encoder, progress_after(progress, before, total))
                partition = EncodedPartition(folder, encoder.write(folder, stream)).finish()
            partitions.append(partition)
            before += width * entry["tokens"]
        return partitions

    def splitting(self, partitions: Sequence[EncodedPartition]) -> Splitting:
        if len(partitions) == 1:
            return Splitting.of(partitions, self.sharding.val)
        return Splitting(partitions, 0, cut=sum(segment.ids for segment in partitions[0].segments))

    @cached_property
    def known_documents(self) -> dict[str, int]:
        """A chat template may write <EOS> within a document, and it then looks like an end."""
        known, eos = {}, self.old.role("eos")
        for split, entry in self.shards.manifest["splits"].items():
            ends, is_cut = 0, False
            for block in self._blocks(split):
                ends, is_cut = ends + int(np.count_nonzero(block == eos)), block[-1] != eos
            if ends + is_cut > entry["documents"]:
                known[split] = entry["documents"]
        return known

    def _blocks(self, split: str) -> Iterator[NDArray[Any]]:
        blocks = _in_blocks(self.shards.arrays(split))
        return blocks if self.remap is None else (self.remap[block] for block in blocks)

    def _stream(self, split: str, encoder: PartitionEncoder, progress: Progress | None) -> Stream:
        """A last document that was cut short gets no <EOS>, as it had none."""
        specials, end = self.old.spellable_specials, self.old.text(self.old.role("eos"))
        texts = SplitAt(self._texts(split, progress), [with_marks(end)])
        vocabulary = encoder.vocabulary.without_prefix()
        stream = encoder.stream(vocabulary, codec_for(vocabulary), texts, specials)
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


Input = CorpusInput | ShardInput


def input_for(
    tokenizer: Tokenizer,
    paths: Paths,
    texts: Texts | None,
    out: Path,
    sharding: Sharding,
    reading: Reading,
    resources: Resources,
) -> Input:
    names = names_of(paths)
    corpus = find_corpus(names, reading, texts)
    folders = shard_folders(corpus)
    if not is_only_shards(corpus):
        if sharding.remap:
            raise OptionError("--remap is for a corpus of shards. Leave it out.")
        for name in (name for name in folders if Path(name).resolve() != out.resolve()):
            warn(f"{name} holds shards, which are skipped, since the corpus also has text.")
        template, vocabulary = sharding.chat_template, vocabulary_of(tokenizer)
        corpus = with_chat(
            corpus, template, vocabulary, "masked" if sharding.loss_mask else "whole"
        )
        return CorpusInput(corpus, sharding, resources.scheduler)
    if len(names) > 1:
        raise OptionError(
            f"{folders[0]} holds shards, which are encoded again alone. Name only it."
        )
    if sharding.remap:
        shards, old = whole_shards(Path(folders[0])), vocabulary_of(tokenizer)
        remap = read_remap(sharding.remap, old)
        if len(remap) < shards.manifest["vocab_size"]:
            raise OptionError(f"{sharding.remap} maps fewer IDs than {folders[0]} has. Check both.")
        warn(f"It cannot be checked that {folders[0]} is of the store that was rebased.")
    else:
        shards, remap = Shards.open(folders[0], tokenizer), None
        old = writer_of(shards, tokenizer)
    unfit = ["chat_template", "allowed_special"]
    if "val" in shards.manifest["splits"]:
        unfit.append("val")
    given = [*reading.changed(), *(name for name in unfit if name in sharding.changed())]
    given += ["scheduler"] if resources.scheduler else []
    if given:
        raise OptionError(
            f"{folders[0]} holds shards, whose text and splits stay as they are. "
            f"Leave {flag_of(given[0])} out."
        )
    require_content(shards.folder, shards.manifest)
    found = ShardInput(shards, old, sharding, remap)
    by_document = {
        "--shuffle": sharding.shuffle is not None,
        "--val": sharding.val,
        "--format megatron": sharding.format == "megatron",
    }
    flags = [flag for flag, is_given in by_document.items() if is_given]
    if flags and found.known_documents:
        raise OptionError(
            f"The documents in {folders[0]} hold <EOS>, so {flags[0]} cannot tell where they end. "
            "Leave it out, or shard their corpus again."
        )
    return found
