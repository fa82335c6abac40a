"""`python -m tests.fuzz.run TARGET FOLDER [libFuzzer flags]`; .ci/fuzz sets it up."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(
    include=["tokstage.formats", "tokstage.text", "tokstage.vocabulary"]
):
    from tests.fuzz import targets

target, folder = getattr(targets, sys.argv[1]), Path(sys.argv[2])
folder.mkdir(exist_ok=True)
for number, seed in enumerate(targets.SEEDS[target]):
    (folder / f"seed-{number}").write_bytes(seed)
atheris.Setup([sys.argv[0], *sys.argv[2:]], target)
atheris.Fuzz()
