"""`python -m tests.fuzz.run TARGET FOLDER [libFuzzer flags]`; .ci/fuzz sets it up."""

import sys
from pathlib import Path

import atheris

# Coverage of the C guides the engine's targets; tracing Python too would only slow them.
parsers = ["tokstage.formats", "tokstage.profiles", "tokstage.vocabulary"]
parsing = ("vocabulary_lines", "mse_glm", "adopted_lines", "tokenizer_json")
traced = (
    dict.fromkeys(parsing, parsers)
    | {"readers": ["tokstage.corpus"], "learner": ["tokstage.learn", "tokstage.profiles"]}
    | {"toml": ["tokstage.commands.flags", "tomllib"]}
).get(sys.argv[1], ["tests.fuzz"])
with atheris.instrument_imports(include=traced):
    from tests.fuzz import targets

target, folder = getattr(targets, sys.argv[1]), Path(sys.argv[2])
folder.mkdir(exist_ok=True)
for number, seed in enumerate(targets.SEEDS[target]):
    (folder / f"seed-{number}").write_bytes(seed)
atheris.Setup([sys.argv[0], *sys.argv[2:]], target)
atheris.Fuzz()
