"""Writes tokstage/option_keywords.py from tokstage/options.py: `python .ci/make_keywords.py`."""

from pathlib import Path
from typing import get_origin

from tokstage import options
from tokstage.options import (
    Expecting,
    Exporting,
    Growth,
    Lists,
    ModelComparing,
    Reading,
    Resources,
    Retiring,
    RowTraining,
    Sharding,
    Trimming,
)

HEAD = '''"""The options as typed keywords, for editors. Written by make_keywords.py."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypedDict

from tokstage.files import StrPath
from tokstage.options import InputFormat

Texts = Iterable[str] | Iterable[Iterable[str]]
"""Documents, or batches of them."""
'''


def but(specs, *names):
    return [spec for spec in specs if spec.name not in names]


CLASSES = {
    "DecodingKeywords(TypedDict": Reading.specs("decoding"),
    "ReadingKeywords(DecodingKeywords": but(Reading.specs(), *Reading.names("decoding")),
    "BuildKeywords(ReadingKeywords": but(
        Growth.specs() + Lists.specs() + Resources.specs() + Expecting.specs(),
        *options.EXTENSION_ONLY,
    ),
    "ExtendKeywords(BuildKeywords": Growth.specs("extension"),
    "ShardKeywords(ReadingKeywords": Sharding.specs()
    + Expecting.specs()
    + but(Resources.specs(), "memory"),
    "ExportKeywords(TypedDict": Exporting.specs(),
    "RetireKeywords(ReadingKeywords": Retiring.specs(),
    "GrowKeywords(ReadingKeywords": RowTraining.specs(),
    "TrimKeywords(ReadingKeywords": Trimming.specs(),
    "ModelCompareKeywords(ReadingKeywords": ModelComparing.specs(),
}


def type_of(spec):
    if "keyword" in spec.metadata:
        return spec.metadata["keyword"]
    if spec.metadata.get("metavar", "").endswith(("FILE", "DIR")):
        return "StrPath | None"
    if get_origin(spec.type) is tuple:
        return "Iterable[str]"
    if spec.type == options.InputFormat:
        return "InputFormat"
    name = spec.type.__name__ if isinstance(spec.type, type) else str(spec.type)
    return name.replace("typing.", "").replace("'", '"')


def source():
    parts = [HEAD]
    for head, specs in CLASSES.items():
        lines = "".join(f"    {spec.name}: {type_of(spec)}\n" for spec in specs)
        parts.append(f"class {head}, total=False):\n{lines}")
    return "\n\n".join(parts)


if __name__ == "__main__":
    Path(options.__file__).with_name("option_keywords.py").write_text(source(), encoding="utf-8")
