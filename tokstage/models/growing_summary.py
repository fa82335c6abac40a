"""What a run of `grow` says of itself: to its caller, in the model's card and in tokstage.json."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from tokstage.corpus.reader import Dropped
from tokstage.corpus.sources import Skipped
from tokstage.formats.model_fit import form_of
from tokstage.formats.tokenizer_json import Json
from tokstage.models.checkpoint import LOG
from tokstage.models.patching import FolderCopy
from tokstage.models.rows import Additions
from tokstage.models.scores import FolderScores
from tokstage.operations.results import as_plain
from tokstage.options import RowTraining


@dataclass(frozen=True)
class Grown:
    """What `grow` wrote."""

    path: str
    fingerprint: str
    vocab_size: int
    new_rows: int
    trained_tokens: int
    """0 if the new rows have only their start."""
    unseen_rows: int
    """The new rows whose token training never met."""
    tied: bool
    device: str
    seconds: float
    notes: tuple[str, ...]
    dropped: Dropped = field(default_factory=Dropped)
    skipped: tuple[Skipped, ...] = ()
    left_out: tuple[str, ...] = ()
    """The source's other copies of its weights or its tokenizer."""
    held_out: FolderScores | None = None
    """The source and the result, on a part of the corpus that training did not see."""


def notes_on(
    copy: FolderCopy,
    additions: Additions,
    asked: RowTraining,
    training: RowTraining,
    untrained: int,
) -> Iterator[str]:
    if untrained:
        yield f"{untrained:,} rows are untrained. Train the model and save it before you use it."
    if copy.is_tied and not training.tied:
        yield (
            "The head is now untied from the embedding, which adds one matrix of that size. "
            "--tied keeps them one, for a worse fit."
        )
    elif copy.is_tied and not asked.tied and not untrained and additions.parts:
        yield (
            "The head stays tied to the embedding, for a worse fit, since a program that serves "
            "this kind of model might ignore a separate one."
        )
    if training.takes_template:
        yield "The result has the chat template that it was trained with, in place of its own."
    if additions.vocabulary.is_for_answers and not (training.adapter or untrained):
        yield (
            "Warning: rows alone do not teach a model the phrases of answers. "
            "Leave --no-adapter out."
        )
    yield from copy.source.warnings()
    yield from form_of(additions.vocabulary).warnings(additions.vocabulary, copy.source)


def record_of(additions: Additions, training: RowTraining, grown: Grown) -> Json:
    vocabulary = additions.vocabulary
    return {
        "fingerprint": grown.fingerprint,
        "old_vocab_size": len(additions.known),
        "vocab_size": grown.vocab_size,
        "added": dict(Counter(vocabulary.kinds[id] for id in additions.new_ids)),
        "retired": len(vocabulary.retired),
        "renumbered": bool(training.remap),
        "adapter": training.adapter,
        "trained_tokens": grown.trained_tokens,
        "unseen_rows": grown.unseen_rows,
        "held_out": as_plain(grown.held_out),
        "left_out": list(grown.left_out),
        "new_ids": additions.new_ids,
    }


def card_lines(change: Json, scores: FolderScores | None) -> Iterator[str]:
    added = ", ".join(f"{kind} {count:,}" for kind, count in change["added"].items())
    yield (
        f"It had {change['old_vocab_size']:,} IDs, and has {change['vocab_size']:,}. "
        f"The new tokens, by kind: {added or 'none'}."
    )
    yield f"The vocabulary's fingerprint is `{change['fingerprint']}`."
    if change["renumbered"]:
        yield "Some old tokens have new IDs, after a rebase."
    if change["retired"]:
        yield f"{change['retired']:,} retired IDs are no longer written."
    if scores:
        what = "A LoRA, which is merged, and any" if change["adapter"] else "Only the"
        yield (
            f"{what} new rows were trained, on {change['trained_tokens']:,} IDs. New tokens "
            f"that never came up: {change['unseen_rows']:,}. {LOG} has the loss."
        )
        if change["lowered_rows"]:
            yield (
                f"{change['lowered_rows']:,} old tokens, which the new ones mostly replace, are "
                "now less likely."
            )
        yield (
            f"**Beside the model that it was made from: {scores.summary()}.** That is on "
            f"{scores.passages:,} passages of the corpus, with {scores.bytes:,} bytes, which "
            "training did not see. `tokstage model compare` measures other text."
        )
    elif added:
        yield "**The new rows are untrained.** Train the model before you use it."
    if change["untied"]:
        yield "The head is no longer tied to the embedding."
