"""The commands that grow, trim, compare and check a model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

from typer import Argument, Option

from tokstage import models
from tokstage.commands.change_summary import report_dropped, report_skipped, report_unread
from tokstage.commands.flags import (
    CORPUS_HELP,
    DEFAULT_DB,
    AsJson,
    At,
    CorpusPaths,
    Db,
    Quiet,
    with_options,
)
from tokstage.commands.terminal import (
    counted,
    print_fields,
    print_json,
    print_table,
    progress_bar,
    put,
    say,
    visible,
)
from tokstage.corpus.reader import listed_texts
from tokstage.errors import ModelError
from tokstage.option_keywords import GrowKeywords, ModelCompareKeywords, TrimKeywords
from tokstage.options import ModelComparing, Reading, RowTraining, Trimming
from tokstage.tokenizer import Tokenizer

if TYPE_CHECKING:
    from tokstage.models.comparing import ModelComparison
    from tokstage.models.comparing_answers import AnswerComparison
    from tokstage.models.comparing_vectors import VectorComparison
    from tokstage.models.trimming import Trimmed

_MODEL_HELP = "A model's name on Hugging Face, or its folder."
_OUT_HELP = "The new folder to write."


@with_options(RowTraining, Reading)
def grow(
    model: Annotated[str, Argument(metavar="MODEL", help=_MODEL_HELP)],
    out: Annotated[Path, Option(metavar="DIR", help=_OUT_HELP)],
    corpus: Annotated[
        list[str] | None,
        Argument(metavar="[CORPUS]...", help=f"{CORPUS_HELP} With none, nothing is trained."),
    ] = None,
    db: Db = DEFAULT_DB,
    at: At = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
    **options: Unpack[GrowKeywords],
) -> None:
    """Copy a model, give it the store's new tokens, train it, and measure it."""
    tokenizer = Tokenizer.load(db, at)
    with progress_bar("Growing", quiet, in_bytes=False) as progress:
        log = None if quiet else say
        grown = models.grow(
            tokenizer, model, corpus, out=out, progress=progress, log=log, **options
        )
    if as_json:
        print_json(grown)
    report_dropped(grown.dropped)
    if quiet:
        return
    if not as_json:
        put(visible(f"Grew {model} into {out}: {counted(grown.vocab_size, 'ID')}"))
        unseen = f"{grown.unseen_rows:,} never" if grown.unseen_rows else "all"
        new = f"{grown.new_rows:,}, of which {unseen} came up in training"
        rows = [("New rows", new if grown.new_rows else "none")]
        if grown.trained_tokens:
            rows.append(("Trained on", f"{counted(grown.trained_tokens, 'ID')}, on {grown.device}"))
            rows.append(("Took", f"{grown.seconds:,.0f} s, with loading and saving"))
        if grown.held_out:
            rows.append(("Held out", grown.held_out.summary()))
        print_fields([*rows, *_left_out(grown.left_out), ("Fingerprint", grown.fingerprint)])
    report_skipped(grown.skipped)
    for note in grown.notes:
        say(note)


@with_options(Trimming, Reading)
def trim(
    model: Annotated[str, Argument(metavar="MODEL", help=_MODEL_HELP)],
    corpus: CorpusPaths,
    out: Annotated[Path | None, Option(metavar="DIR", help=_OUT_HELP)] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Give the sizes, and write nothing.")
    ] = False,
    as_json: AsJson = False,
    quiet: Quiet = False,
    **options: Unpack[TrimKeywords],
) -> None:
    """Copy a model without the tokens that your text does not need, and without their rows."""
    with progress_bar("Counting", quiet) as progress:
        trimmed = models.trim(model, corpus, out=out, dry_run=dry_run, progress=progress, **options)
    if as_json:
        print_json(trimmed)
    elif not quiet:
        put(visible(f"Would trim {model}" if dry_run else f"Trimmed {model} into {out}"))
        print_fields(_fields_of(trimmed))
    report_unread(trimmed.skipped, trimmed.dropped, quiet)
    for note in trimmed.notes:
        say(note)


def _fields_of(trimmed: "Trimmed") -> Iterator[tuple[str, str]]:
    yield "Read", counted(trimmed.documents, "document")
    for label, old, new in zip(
        ("IDs", "Weights", "Bytes"), trimmed.before, trimmed.after, strict=True
    ):
        yield label, f"{old:,} → {new:,} ({new / old:.1%})"
    respelled = "of its tokens are spelled in smaller pieces"
    share = trimmed.changed_share
    yield "This text", f"{share:.2%} {respelled}" if share else "has the same tokens as before"
    if trimmed.expected_share is not None:
        yield "Similar text", f"about {trimmed.expected_share:.2%} {respelled}"
    yield from _left_out(trimmed.left_out)


def _left_out(names: Sequence[str]) -> list[tuple[str, str]]:
    return [("Left out", f"{', '.join(names)} (which would be out of date)")] if names else []


@with_options(ModelComparing, Reading)
def compare(
    original: Annotated[str, Argument(metavar="ORIGINAL", help=_MODEL_HELP)],
    grown: Annotated[str, Argument(metavar="CHANGED", help="The same, grown or trimmed.")],
    corpus: CorpusPaths,
    prompts: Annotated[
        str | None, Option(metavar="FILE", help="Prompts for both to answer, one a line.")
    ] = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
    **options: Unpack[ModelCompareKeywords],
) -> None:
    """Measure two models on the same held-out text or chats: IDs, quality and speed."""
    reading = Reading(encoding=options.get("encoding"))
    asked = listed_texts(prompts, reading, input_format="text", separator="\n") if prompts else []
    with progress_bar("Comparing", quiet, in_bytes=False) as progress:
        found = models.compare(original, grown, corpus, prompts=asked, progress=progress, **options)
    from tokstage.models.comparing_answers import AnswerComparison
    from tokstage.models.comparing_vectors import VectorComparison

    if as_json:
        print_json(found)
    elif isinstance(found, AnswerComparison):
        _print_answers(found)
    elif isinstance(found, VectorComparison):
        _print_vectors(found)
    else:
        _print_comparison(found)
    report_skipped(() if quiet else found.skipped)
    if isinstance(found, AnswerComparison):
        report_dropped(found.dropped)
    for note in found.notes if isinstance(found, VectorComparison) else ():
        say(note)
    if not found.ok:
        raise ModelError(found.why_not_ok())


def _print_vectors(found: "VectorComparison") -> None:
    columns = ["folder", "passages", "IDs", "mean cosine", "worst", "same neighbour"]
    rows = [
        (
            scores.folder,
            scores.passages,
            f"{scores.original_ids} → {scores.changed_ids}",
            f"{scores.mean_cosine:.5f}",
            f"{scores.worst_cosine:.5f}",
            None if scores.same_neighbour is None else f"{scores.same_neighbour:.1%}",
        )
        for scores in found.folders
    ]
    print_table(columns, rows, plain=columns)


def _print_answers(found: "AnswerComparison") -> None:
    before, after = found.original, found.grown
    low, high = (100 * each for each in found.interval)
    change = f"{100 * found.change:+.1f} points (95% interval: {low:+.1f} to {high:+.1f})"
    speeds = f"{before.answers_a_second:.2f} → {after.answers_a_second:.2f}"
    print_fields(
        [
            ("Chats", f"{len(found.answers):,}"),
            ("Exact", f"{before.exact:.1%} → {after.exact:.1%}, {change}"),
            ("IDs", f"{before.ids:.1f} → {after.ids:.1f} an answer"),
            ("Speed", f"{speeds} answers a second, one at a time on {found.device}"),
        ]
    )


def _print_comparison(found: "ModelComparison") -> None:
    columns = ["folder", "IDs", "saved", "bits per byte", "change", "95% interval"]
    rows = [
        (
            scores.folder,
            f"{scores.original.ids} → {scores.grown.ids}",
            f"{scores.ids_saved:.1%}",
            f"{scores.original.bits_per_byte:.4f} → {scores.grown.bits_per_byte:.4f}",
            f"{scores.loss:+.2%}",
            "{:+.2%} to {:+.2%}".format(*scores.interval),
        )
        for scores in found.folders
    ]
    print_table(columns, rows, plain=columns)
    put()
    speeds = zip(("Reading", "Writing"), found.original_speed, found.grown_speed, strict=True)
    print_fields(
        (name, f"{before:,.0f} → {after:,.0f} bytes a second on {found.device}")
        for name, before, after in speeds
    )
    print_fields([("New IDs", f"{found.new_share:.1%} of those that the changed model wrote")])
    for prompt, *answers in found.answers:
        put()
        texts = (each.text + ("" if each.stopped else " [cut off]") for each in answers)
        print_fields(zip(("Prompt", "Original", "Changed"), (prompt, *texts), strict=True))


def check(
    folder: Annotated[Path, Argument(metavar="DIR", help="A model's folder.")],
    shards: Annotated[
        Path | None, Option(metavar="DIR", help="Shards that it is to train on.")
    ] = None,
    db: Db = DEFAULT_DB,
    at: At = None,
    as_json: AsJson = False,
) -> None:
    """Check that a model, its tokenizer and its configs agree with one version of the store."""
    found = models.check(Tokenizer.load(db, at), folder, shards=shards)
    if as_json:
        print_json(found)
    elif found.ok and found.fingerprint:
        put(visible(f"{folder} agrees with {found.fingerprint[:12]}, of {found.vocab_size:,} IDs."))
    for line in (*found.unchecked, *found.faults):
        say(line)
    if not found.ok:
        raise ModelError(f"{folder} has {counted(len(found.faults), 'fault')}.")
