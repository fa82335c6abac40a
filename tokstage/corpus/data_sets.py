"""Tells which files in a folder of the Hub, `datasets`, Spark or Dask are not to be trained on."""

import json
import re
from pathlib import Path

from tokstage.corpus.sniffing import OWN_OUTPUT
from tokstage.errors import CorpusError

# What marks a folder as the work of `datasets`, or of Spark or Dask; and what is then no data.
_BOOKKEEPING = {
    r"dataset_dict\.json": r"dataset_dict\.json",
    r".*\.arrow": r"state\.json|dataset_info\.json|cache-.*\.arrow",
    r"dataset_infos\.json": r"dataset_infos\.json",
    r"part[-.]\d.*|.*\.parquet|\w+=.*": (
        r"_(SUCCESS|(common_|spark_)?metadata|temporary|(started|committed)_\w+)"
    ),
}
_HELD_OUT = re.compile(
    r"(?:.*[-_/])?(test|validation|valid|val|dev)(?:-\d+-of-\d+|/|\.(?:parquet|arrow|jsonl?|csv)).*"
)
_TRAIN = re.compile(r"(?:.*[-_/])?train(?:-\d+-of-\d+|/|\.).*")
_SAVED = re.compile(r"data-\d+-of-\d+\.arrow")

# An export for transformers is known by the stamp in this file.
_CONFIG = "tokenizer_config.json"
_EXPORTED = re.compile(r"(tokenizer|(tokenizer_|generation_)?config)\.json|chat_template\.jinja")


def no_data_among(folder: str, names: list[str]) -> dict[str, str]:
    """Those of a folder's entries, each with what it is."""
    found: dict[str, str] = {}
    for sign, own in _BOOKKEEPING.items():
        if any(map(re.compile(sign).fullmatch, names)):
            bookkeeping = filter(re.compile(own).fullmatch, names)
            found |= dict.fromkeys(bookkeeping, "a data set's own bookkeeping")
    locks = (name for name in names if name.endswith(".lock") and _is_empty(Path(folder, name)))
    found |= dict.fromkeys(locks, "a cache's lock")
    if _CONFIG in names and b'"tokstage_fingerprint"' in Path(folder, _CONFIG).read_bytes():
        found |= dict.fromkeys(filter(_EXPORTED.fullmatch, names), OWN_OUTPUT)
    if "state.json" in names and (saved := set(filter(_SAVED.fullmatch, names))):
        stale = saved - _listed_in(Path(folder, "state.json"))
        found |= dict.fromkeys(stale, "left by an earlier save")
    return found


def held_out_among(root: str, paths: list[str]) -> str | None:
    """A warning, if the files below `root` are a data set's splits and not only its `train`."""
    names = [Path(path).relative_to(root).as_posix() for path in paths]
    training = [name for name in names if _TRAIN.fullmatch(name.lower())]
    splits = {found[1] for name in names if (found := _HELD_OUT.fullmatch(name.lower()))}
    others = [f"the held-out split {split}" for split in sorted(splits)]
    others += ["the card README.md"] if "README.md" in names else []
    if not (training and others):
        return None
    return (
        f"{root} looks like a data set, and all of it is read, with {' and '.join(others)}. "
        "To read only its training split, pass --include '*train*'."
    )


def _is_empty(path: Path) -> bool:
    return path.is_file() and not path.stat().st_size


def _listed_in(state: Path) -> set[str]:
    """`save_to_disk` does not remove the files that it no longer lists."""
    try:
        return {each["filename"] for each in json.loads(state.read_bytes())["_data_files"]}
    except (LookupError, TypeError, ValueError):
        raise CorpusError(
            f"{state} does not list the data set's files. Save it again, or name its .arrow files."
        ) from None
