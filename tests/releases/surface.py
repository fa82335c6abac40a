"""What a program can rely on, as one fact a line.

`python -m tests.releases.surface > tests/fixtures/release-X.txt` freezes it for a release.
"""

import inspect
import json
import tempfile
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from typing import get_args, get_type_hints

from typer.main import get_command
from typer.testing import CliRunner

from tests.support import BARE_FLAGS
from tokstage import Store, Tokenizer, count_words, models, write_shards
from tokstage.commands.app import app

MODULES = ["", ".errors", ".interop.mse_glm", ".interop.transformers"]
TEXT = "we play and they play. we say and they say. we are playing, saying and walking.\n"
JSON_COMMANDS = [
    "db build corpus --stages 3 --vocab-size 40",
    "db extend corpus --add 2 --special <s> --dry-run",
    "db extend corpus --add 2 --special <s>",
    "db info",
    "db log",
    "db diff 1",
    "db top",
    "db verify",
    "db import tokstage.db --db imported.db",
    "db rebase imported.db --out rebased.db --remap map.npy",
    "show play",
    "lineage play",
    "shard corpus --out shards --val 0.5",
    "report corpus",
    "freq corpus",
]


def keywords_behind(function, parameter):
    (group,) = get_args(get_type_hints(function)[parameter.name]) or [None]
    return get_type_hints(group) if group else {}


def of_function(name, function):
    parameters = inspect.signature(function).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and "VAR" not in p.kind.name]
    yield f"{name} requires ({', '.join(required)})"
    for position, parameter in enumerate(parameters):
        if parameter.kind is parameter.VAR_KEYWORD:
            yield from (f"{name} takes {key}" for key in keywords_behind(function, parameter))
            continue
        yield f"{name} takes {parameter.name}"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{name} takes {parameter.name} at position {position}"
        if parameter.default is not parameter.empty:
            yield f"{name} takes {parameter.name} as {parameter.default!r} by default"


def of_class(name, kind):
    bases = (base for base in kind.__mro__[1:-1] if not base.__module__.startswith("transformers"))
    yield from (f"{name} is a {base.__name__}" for base in bases)
    for owner in (base for base in kind.__mro__ if base.__module__.startswith("tokstage")):
        for member in [*vars(owner), *inspect.get_annotations(owner)]:
            if member == "__init__" or not member.startswith("_"):
                yield from of_value(f"{name}.{member}", getattr(kind, member, None))


def of_value(name, value):
    yield f"{name} exists"
    if inspect.isclass(value):
        yield from of_class(name, value)
    elif inspect.isfunction(value) or inspect.ismethod(value):
        yield from of_function(name, value)
    elif type(value) is int:
        yield f"{name} is {value}"


def of_library():
    yield from (f"tokstage.models.{name} exists" for name in models.__all__)  # they need torch
    for module in (import_module("tokstage" + suffix) for suffix in MODULES):
        for name in getattr(module, "__all__", None) or dir(module):
            if not name.startswith("_"):
                yield from of_value(f"{module.__name__}.{name}", getattr(module, name))


def of_command(path, command):
    required = [each.name for each in command.params if each.required]
    yield f"{path} requires ({', '.join(required)})"
    for each in command.params:
        for flag in each.opts:
            yield f"{path} takes {flag} as {each.default!s} by default"
            yield from (f"{path} takes {flag} repeatedly" for _ in range(each.multiple))
            choices = each.metavar.split("|") if "|" in (each.metavar or "") else []
            yield from (f"{path} takes {flag} {choice}" for choice in choices)
    for name, inner in getattr(command, "commands", {}).items():
        yield from of_command(f"{path} {name}", inner)


def keys_in(path, value):
    """Of JSON, or of what a method returns. A tuple also promises its order and length."""
    if hasattr(value, "_fields"):
        yield f"{path} unpacks as ({', '.join(value._fields)})"
        value = value._asdict()
    elif hasattr(value, "__dataclass_fields__"):
        value = vars(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from keys_in(f"{path}.{key}", item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from keys_in(f"{path}[]", item)


def of_results():
    Path("corpus").mkdir()
    for name in ("a.md", "b.md", ".hidden"):
        Path("corpus", name).write_text(TEXT + name)
    for command in JSON_COMMANDS:
        upgrade = BARE_FLAGS if command.startswith("db build") else []  # as the changelog says
        arguments = [*command.split(), *upgrade, "--json"]
        printed = CliRunner().invoke(app, arguments, catch_exceptions=False)
        yield from keys_in(f"tokstage {command} --json prints ", json.loads(printed.stdout))
    store, tok = Store.open("tokstage.db"), Tokenizer.load("tokstage.db")
    results = {
        "extend": store.extend("corpus", add=1, specials=["<t>"], dry_run=True),
        "info": store.info(),
        "log": store.log(),
        "top": store.top(),
        "diff": store.diff(1),
        "lineage": store.lineage("play"),
        "sql": store.sql("SELECT 1"),
        "token": tok.token(5),
        "encode_padded": tok.encode_padded(["we"]),
        "count_words": count_words("corpus"),
        "write_shards": write_shards(tok, "corpus", out="more"),
    }
    for method, result in results.items():
        yield from keys_in(f"{method}()", result)
    yield from of_class("decode_stream()", type(tok.decode_stream()))
    for (table,) in store.sql(
        "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
    ).rows:
        columns = store.sql(f"SELECT * FROM {table} LIMIT 0").columns
        yield from (f"column {n} of {table} is {name}" for n, name in enumerate(columns))


def surface():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        facts = {*of_library(), *of_command("tokstage", get_command(app)), *of_results()}
    return {fact.replace("\n", r"\n") for fact in facts if "decode_stream().__init__" not in fact}


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
