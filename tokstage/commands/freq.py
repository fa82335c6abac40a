"""The commands that count the words of Markdown."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, Unpack

import typer
from typer import Argument, Option

from tokstage.commands.change_summary import report_skipped
from tokstage.commands.flags import AsJson, Quiet, with_options
from tokstage.commands.help_groups import GroupedCommand
from tokstage.commands.terminal import counted, print_table, progress_lines, put, say, visible
from tokstage.corpus.file_types import require_replaceable
from tokstage.corpus.finding import find_corpus
from tokstage.errors import OptionError
from tokstage.files import write_whole
from tokstage.option_keywords import DecodingKeywords
from tokstage.options import Reading

if TYPE_CHECKING:
    from tokstage.freq.counting import WordCounts
    from tokstage.freq.pipeline_step import Outcome


_DECODING = Reading.names("decoding")
_LONGEST_BAR = 40
_UNSPACED = (
    "Chinese, Japanese, Thai and other scripts without spaces are not cut into words: each run "
    "counts as one. To count their words, put spaces between them first."
)


@with_options(Reading, only=_DECODING)
def freq(
    files: Annotated[
        list[str] | None,
        Argument(
            metavar="[FILE]...", help="Markdown files and folders. By default, standard input."
        ),
    ] = None,
    top: Annotated[
        int, Option("--top", "-n", min=0, metavar="N", help="How many words the table shows.")
    ] = 20,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write every count to this JSON file.")
    ] = None,
    stopwords: Annotated[
        str | None,
        Option(metavar="FILE", help="Leave out these words, not the English list."),
    ] = None,
    keep_stopwords: Annotated[bool, Option("--keep-stopwords", help="Leave out none.")] = False,
    as_json: AsJson = False,
    quiet: Quiet = False,
    **options: Unpack[DecodingKeywords],
) -> None:
    """Count the content words in the prose of Markdown."""
    from tokstage.freq.counting import count_words, json_bytes, read_whole

    if stopwords and keep_stopwords:
        raise OptionError("Choose --stopwords or --keep-stopwords, not both.")
    if out:
        require_replaceable(out, "counts file")
    lines: list[str] | None = [] if keep_stopwords else None
    if stopwords:
        texts = read_whole(find_corpus(stopwords, Reading()))
        lines = [line for _, text in texts for line in text.splitlines()]
    with progress_lines("Counting", quiet):
        counts = count_words(files or "-", stopwords=lines, **options)
    if out:
        write_whole(out, json_bytes(counts.as_dict()))
    if as_json:
        sys.stdout.buffer.write(json_bytes(counts.as_dict()))
    elif not (out and quiet):
        _print_bars(counts, top)
    if not quiet:
        report_skipped(counts.skipped)
        if counts.has_unspaced_text:
            say(_UNSPACED)
        if out:
            say(f"Wrote {out}")


def _print_bars(counts: "WordCounts", top: int) -> None:
    if shown := counts.counts[:top]:
        most = shown[0].count
        rows = [(word, count, "█" * -(-count * _LONGEST_BAR // most)) for word, count in shown]
        print_table(["word", "count", ""], rows)
    put(
        f"{counted(counts.total_tokens, 'word')}: {counted(counts.stopwords_excluded, 'stopword')} "
        f"left out, {counted(counts.unique_words, 'distinct word')} counted"
    )


class StepCommand(GroupedCommand):
    """Even a command line that cannot be parsed gets exactly one status."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args.copy())
        except typer.Exit:
            raise
        except Exception as error:  # Typer exports no base class for usage errors
            from tokstage.freq.pipeline_step import Outcome, record_failure

            message = getattr(error, "format_message", error.__str__)()
            failure = Outcome("NEEDS_CONTEXT" if "requires an" in message else "BLOCKED", message)
            given = self._legible_options(ctx, args)
            _finish(record_failure(failure, given.get("state_path", ""), given.get("run_id", "")))

    def _legible_options(self, ctx: Any, args: list[str]) -> dict[str, Any]:
        ctx.resilient_parsing = ctx.ignore_unknown_options = True
        return dict(self.make_parser(ctx).parse_args(args)[0])


def _path(help: str) -> Any:
    return Option(metavar="PATH", help=help, show_default=False)


@with_options(Reading, only=_DECODING)
def freq_step(
    input_path: Annotated[str, _path("The Markdown file.")] = "",
    counts_output_path: Annotated[str, _path("The counts to write, in the run's folder.")] = "",
    state_path: Annotated[str, _path("The pipeline's state file.")] = "",
    run_id: Annotated[str, Option(metavar="ID", help="The run.", show_default=False)] = "",
    root: Annotated[str, _path("The folder that holds superpipelines/.")] = "",
    pipeline: Annotated[str, Option(metavar="NAME", help="The pipeline.")] = "parity-test-g",
    **options: Unpack[DecodingKeywords],
) -> None:
    """Count one Markdown file as a pipeline step, and print one status line."""
    from tokstage.freq.pipeline_step import Outcome, Step, record_failure, run_step

    try:
        reading = Reading(**options)
    except OptionError as error:
        _finish(record_failure(Outcome("BLOCKED", str(error)), state_path, run_id))
    step = Step(input_path, counts_output_path, state_path, run_id, root, pipeline)
    _finish(run_step(step, reading))


def _finish(outcome: "Outcome") -> NoReturn:
    put(f"{outcome.status}: {visible(outcome.message)}")
    raise typer.Exit(outcome.exit_code)
