"""The commands that judge a vocabulary: audit, compare and report."""

from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Unpack

from typer import Argument, Option

from tokstage.commands.change_summary import report_unread
from tokstage.commands.flags import (
    DEFAULT_DB,
    AsJson,
    At,
    ChatTemplate,
    CorpusPaths,
    Db,
    Quiet,
    Threads,
    with_options,
)
from tokstage.commands.help_groups import GroupedCommand
from tokstage.commands.terminal import (
    counted,
    print_json,
    print_table,
    progress_bar,
    put,
    say,
    say_if_slow,
)
from tokstage.corpus.file_types import require_replaceable
from tokstage.corpus.reader import Dropped
from tokstage.errors import OptionError
from tokstage.files import write_whole
from tokstage.operations.store_api import Store
from tokstage.option_keywords import ReadingKeywords
from tokstage.option_parsing import flag_of
from tokstage.options import Reading
from tokstage.tokenizer import Tokenizer

Others = Annotated[
    list[str] | None,
    Option(
        "--with",
        metavar="OTHER...",
        help="Others to compare: stores, vocabulary files, tokenizer.json or models' names.",
    ),
]


class TakesOthers(GroupedCommand):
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
    corpus: CorpusPaths,
    top: Annotated[
        int, Option("--top", "-n", min=0, metavar="N", help="Tokens to list of each kind.")
    ] = 5,
    chat_template: ChatTemplate = None,
    db: Db = DEFAULT_DB,
    at: At = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every token.")] = False,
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
            advice = f" To get fewer, use {finding.prevented_by}." if finding.prevented_by else ""
            put(f"\n{finding.meaning}: {counted(len(finding.tokens), 'token')}.{advice}")
            if listed := auditing.worst_first(finding)[:top]:
                print_table(["id", "text", "uses", "documents"], listed)
    for note in found.notes:
        say(note)
    report_unread(found.skipped, found.dropped, quiet)


@with_options(Reading)
def compare(
    corpus: CorpusPaths,
    others: Others = None,
    chat_template: ChatTemplate = None,
    db: Db = DEFAULT_DB,
    at: At = None,
    as_json: AsJson = False,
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
            chat_template=chat_template,
            threads=threads,
            progress=progress,
            **options,
        )
    if as_json:
        print_json(found)
    else:
        print_table(
            ["folder", "tokenizer", "size", "IDs", "bytes per ID", "IDs per word"],
            [
                (each.folder, name, size, ids, *map(_rounded, ratios))
                for each in found.listed()
                for name, size, ids, _, *ratios in each.spending
            ],
            plain=("folder", "tokenizer"),
        )
    for note in found.notes:
        say(note)
    report_unread(found.skipped, found.dropped, quiet)


def _rounded(ratio: float | None) -> Decimal | None:
    return None if ratio is None else Decimal(f"{ratio:.3f}")


@with_options(Reading)
def report(
    corpus: Annotated[
        list[str] | None,
        Argument(metavar="[CORPUS]...", help="Held-out text to measure it on."),
    ] = None,
    train: Annotated[
        list[str] | None,
        Option(
            metavar="CORPUS",
            help="The training text or its shards, for the curve of sizes and the audit; "
            "repeatable. By default the corpus.",
        ),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="The page to write.")] = None,
    others: Others = None,
    sizes: Annotated[
        bool, Option(help="Learn and measure six sizes on the corpus, which takes a while.")
    ] = True,
    chat_template: ChatTemplate = None,
    db: Db = DEFAULT_DB,
    at: At = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures.")] = False,
    quiet: Quiet = False,
    threads: Threads = None,
    **options: Unpack[ReadingKeywords],
) -> None:
    """Write one HTML page about a vocabulary, which works offline."""
    from tokstage.report.pipeline import Measuring, make_report

    if not (out or as_json):
        raise OptionError("Name the page with --out report.html, or ask for --json.")
    corpus = corpus or train
    if others and not corpus:
        raise OptionError("--with compares on a corpus. Name one.")
    if not corpus and (unused := [*options, *(["chat_template"] if chat_template else [])]):
        raise OptionError(f"{flag_of(unused[0])} says how to read a corpus. Name one.")
    if out:
        require_replaceable(out, "report")
    say_if_slow(quiet or not corpus)
    measuring = (
        Measuring(corpus, train, others or [], sizes, chat_template, threads, options)
        if corpus
        else None
    )
    with progress_bar("Measuring", quiet or not corpus) as progress:
        found = make_report(Store.open(db), at, measuring, progress)
    measured = found.figures.corpus
    report_unread(found.skipped, measured.dropped if measured else Dropped(), quiet)
    if out:
        write_whole(out, found.page())
        if not quiet:
            say(f"Wrote {out}")
    if as_json:
        print_json(found.figures)
