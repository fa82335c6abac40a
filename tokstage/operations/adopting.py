"""Makes a store whose version 1 is a pretrained model's tokenizer."""

from dataclasses import replace
from pathlib import Path

from tokstage.engine.borrowed import BorrowedEncoder
from tokstage.errors import StoreError
from tokstage.extras import optional_module
from tokstage.formats.hugging_face.reading import read_original
from tokstage.learn.adopted.evidence import splitter
from tokstage.operations.loading import load_vocabulary
from tokstage.operations.request import change_between, check_label
from tokstage.operations.results import Change
from tokstage.store.checksums import seal
from tokstage.store.migrate import new_store
from tokstage.store.writing import Run, append_versions, record_run
from tokstage.vocabulary.adopted import adopt
from tokstage.vocabulary.original import Original


def adopt_into(path: Path, source: str, name: str | None, note: str | None) -> Change:
    check_label(name, note)
    for module in ("tokenizers", "regex"):
        optional_module(module, "adopt")
    original = read_original(source)
    if path.exists():
        return _confirm_adopted(path, source, original)
    with new_store(path) as connection:
        if _has_hidden_words(original):
            original = replace(original, has_hidden_words=True)
        vocabulary = adopt(original, name)
        append_versions(connection, vocabulary, stored=0, note=note)
        record_run(connection, Run("adopt", {"source": source}), version=1)
        seal(connection, ())
    return change_between(vocabulary.prefix(0), vocabulary, _limits(original))


def _confirm_adopted(path: Path, source: str, original: Original) -> Change:
    ours = load_vocabulary(path)
    is_same = ours.versions[0].fingerprint == adopt(original).version.fingerprint
    if not (is_same and ours.original and ours.original.config == original.config):
        raise StoreError(
            f"{path} already exists, and did not adopt {source}. A store is never replaced: "
            "name a new one with --db."
        )
    return change_between(ours, ours, [f"{path} has adopted {source} already."])


def _has_hidden_words(original: Original) -> bool:
    """Phrases need each pre-token to be looked up whole, which would bring such a token out."""
    pipeline = original.pipeline
    if not pipeline.family or pipeline.ignores_merges:
        return False
    encoder, split = BorrowedEncoder(adopt(original), lambda lost: None), splitter(pipeline)
    texts = {
        id: text
        for id, data in enumerate(original.written)
        if id not in original.added and (text := data.decode(errors="ignore")).encode() == data
    }
    rows = encoder.library.encode_batch(list(texts.values()))
    return any(
        ids != [id] and split(text) == [text]
        for (id, text), ids in zip(texts.items(), rows, strict=True)
    )


def _limits(original: Original) -> list[str]:
    pipeline, losses = original.pipeline, []
    if not original.has_every_byte:
        losses.append("has no token for some characters (encoding warns of any that it meets)")
    if pipeline.forms:
        losses.append(f"turns text into {pipeline.forms[-1]}")
    if not pipeline.is_byte_level:
        losses.append("reads ▁ as a space")
    if pipeline.prefix in ("first", "unless_spaced"):
        losses.append("forgets a space that starts a text")
    notes = (
        [f"The original loses text, and so will this: it {', and '.join(losses)}."]
        if losses
        else []
    )
    if obstacle := original.why_no_phrases:
        notes.append(f"It can grow by merges, but not by phrases: {obstacle}.")
    return notes
