"""The command that encodes a corpus for training."""

from pathlib import Path
from typing import Annotated, Unpack

from typer import Option

from tokstage.commands.change_summary import report_dropped, report_skipped
from tokstage.commands.flags import (
    DEFAULT_DB,
    AsJson,
    At,
    Config,
    CorpusPaths,
    Db,
    Quiet,
    with_options,
)
from tokstage.commands.terminal import (
    counted,
    print_fields,
    print_json,
    progress_bar,
    say,
    say_if_slow,
)
from tokstage.option_keywords import ShardKeywords
from tokstage.options import Expecting, Reading, Resources, Sharding
from tokstage.tokenizer import Tokenizer


@with_options(Sharding, Expecting, Reading, Resources, without=("memory",))
def shard(
    corpus: CorpusPaths,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    db: Db = DEFAULT_DB,
    at: At = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
    config: Config = None,
    **options: Unpack[ShardKeywords],
) -> None:
    """Encode a corpus into training shards. Run it again to resume."""
    from tokstage.shards.pipeline import write_shards

    say_if_slow(quiet)
    tokenizer = Tokenizer.load(db, at)
    with progress_bar("Encoding", quiet) as progress:
        shards = write_shards(tokenizer, corpus, out=out, progress=progress, **options)
    manifest = shards.manifest
    if as_json:
        print_json(manifest)
    elif not quiet:
        rows = [("Shards", f"{out}, as {manifest['layout']} of {manifest['dtype']}")]
        for name, split in manifest["splits"].items():
            ids, documents = counted(split["tokens"], "ID"), counted(split["documents"], "document")
            files = counted(len(split["files"]), "file")
            rows.append((name.capitalize(), f"{ids}, {documents}, {files}"))
            if "counted_tokens" in split:
                rows.append(("", f"{counted(split['counted_tokens'], 'ID')} in the loss mask"))
        print_fields([*rows, ("Fingerprint", manifest["fingerprint"])])
    if not quiet:
        report_skipped(shards.skipped)
        if manifest["layout"] == "bin" and "val" not in manifest["splits"]:
            say("nanoGPT also needs val.bin. To write it, pass --val, such as --val 0.005.")
    report_dropped(shards.dropped)
