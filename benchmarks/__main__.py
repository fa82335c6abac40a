"""Prints the tables of docs/performance.md for any corpus folders."""

import argparse
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks import (
    building,
    compression,
    encoding,
    growing,
    hashing,
    jobs,
    literal,
    markdown,
    profiles,
    records,
    scale,
    secrets,
    startup,
    steering,
)
from benchmarks.corpora import Corpus
from tokstage.engine import current_engine
from tokstage.threads import thread_count

TABLES = {
    "compression": compression.report,
    "steering": steering.report,
    "secrets": secrets.report,
    "build": building.report,
    "encode": encoding.report,
    "literal": literal.report,
    "grow": growing.report,
    "profiles": profiles.report,
    "markdown": markdown.report,
    "jobs": jobs.report,
    "records": records.report,
    "scale": scale.report,
    "hashing": hashing.report,
    "startup": startup.report,
}


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    peers = ", ".join(
        f"{name} {version(name)}" for name in ("gigatoken", "tokenizers", "snaptokens", "rustbpe")
    )
    return (
        f"{thread_count(None)} cores of {names[0] if names else platform.machine()}, "
        f"{platform.system()}, Python {platform.python_version()}, "
        f"engine {current_engine().name}; {peers}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "folders",
        nargs="+",
        type=Path,
        help="folders of UTF-8 text, with or without train/ and test/",
    )
    parser.add_argument("--only", action="append", choices=TABLES, help="a table; repeatable")
    parser.add_argument("--rounds", type=int, default=5, help="timings to take the median of")
    arguments = parser.parse_args()
    print(describe_machine())
    with tempfile.TemporaryDirectory() as scratch:
        corpora = [
            Corpus(folder, Path(tempfile.mkdtemp(dir=scratch))) for folder in arguments.folders
        ]
        for table in arguments.only or TABLES:
            TABLES[table](corpora, arguments.rounds)


if __name__ == "__main__":
    main()
