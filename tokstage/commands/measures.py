"""The commands that judge a vocabulary on a corpus."""

from decimal import Decimal
from typing import Annotated, Any, Unpack

import typer
from typer.core import TyperCommand

from tokstage.commands.flags import (
    CORPUS_HELP,
    DEFAULT_DB,
    At,
    ChatTemplate,
    Db,
    Json,
    Quiet,
    Threads,
    with_options,
)
from tokstage.commands.summary import report_dropped, report_skipped
from tokstage.commands.tables import print_table
from tokstage.commands.terminal import counted, print_json, progress_bar, put, say, say_if_slow
from tokstage.keywords import ReadingKeywords
from tokstage.options import Reading
from tokstage.tokenizer import Tokenizer

Corpus = Annotated[list[str], typer.Argument(metavar="CORPUS...", help=CORPUS_HELP)]
Others = Annotated[
    list[str] | None,
    typer.Option(
        "--with",
        metavar="OTHER...",
        help="Others to compare: stores, vocabulary files, tokenizer.json or models' names.",
    ),
]


class TakesOthers(TyperCommand):
    """Lets `--with` take every word up to the next flag."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled_out: list[str] = []
        for word in args:
            if spelled_out[-2:-1] == ["--with"] and not word.startswith("-"):
                spelled_out.append("--with")
            spelled_out.append(word)
        return super().parse_args(ctx, spelled_out)


@with_options(Reading)
def audit(
    corpus: Corpus,
    top: Annotated[
        int, typer.Option("--top", "-n", min=0, metavar="N", help="Tokens to list of each kind.")
    ] = 5,
    chat_template: ChatTemplate = None,
    db: Db = DEFAULT_DB,
    at: At = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every token.")] = False,
    quiet: Quiet = False,
    threads: Threads = None,
    **options: Unpack[ReadingKeywords],
) -> None:
    """Find tokens that a model would hardly learn, or that could leak the corpus.

    Give it the text to train on, or its folder of shards.
    """
    from tokstage.measures import auditing

    say_if_slow(quiet)
    tokenizer = Tokenizer.load(db, at)
    with progress_bar("Encoding", quiet) as progress:
        found = auditing.audit(
            tokenizer,
            corpus,
            chat_template=chat_template,
            store=db,
            threads=threads,
            progress=progress,
            **options,
        )
    if as_json:
        print_json(found)
    else:
        put(f"Read {counted(found.documents, 'document')}, {counted(found.bytes, 'byte')}.")
        for finding in found.findings:
            _, meaning, advice, tokens = finding
            put(
                f"\n{meaning}: {counted(len(tokens), 'token')}."
                + (f" Reduced by {advice}." if advice else "")
            )
            if listed := auditing.worst_first(finding)[:top]:
                print_table(["id", "text", "uses", "documents"], listed)
    for note in found.notes:
        say(note)
    report_skipped(() if quiet else found.skipped)
    report_dropped(found.dropped)


@with_options(Reading)
def compare(
    corpus: Corpus,
    others: Others = None,
    db: Db = DEFAULT_DB,
    at: At = None,
    as_json: Json = False,
    quiet: Quiet = False,
    threads: Threads = None,
    **options: Unpack[ReadingKeywords],
) -> None:
    """Count the IDs that this vocabulary and others spend, for each top folder and in all."""
    from tokstage.measures import comparing

    say_if_slow(quiet)
    ours = Tokenizer.load(db, at)
    with progress_bar("Encoding", quiet) as progress:
        found = comparing.compare(
            ours,
            corpus,
            others=others or (),
            name=str(db),
            threads=threads,
            progress=progress,
            **options,
        )
    if as_json:
        print_json(found)
    else:
        parts = [*found.folders, found.total] if len(found.folders) > 1 else [found.total]
        print_table(
            ["folder", "tokenizer", "size", "IDs", "bytes per ID", "IDs per word"],
            [
                (part.folder, name, size, ids, *map(_rounded, ratios))
                for part in parts
                for name, size, ids, _, *ratios in part.spending
            ],
            plain=("folder", "tokenizer"),
        )
    for note in found.notes:
        say(note)
    report_skipped(() if quiet else found.skipped)
    report_dropped(found.dropped)


def _rounded(ratio: float | None) -> Decimal | None:
    return None if ratio is None else Decimal(f"{ratio:.3f}")
