"""The vocabulary file: JSON Lines whose bytes depend on the vocabulary alone."""

import json
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tokstage.errors import MALFORMED, VocabularyError
from tokstage.vocabulary import KINDS, Entry, Version, Vocabulary, empty_vocabulary
from tokstage.vocabulary.profile import Profile
from tokstage.vocabulary.validation import fault_in_name, fault_in_retirements, first_fault

FORMAT = "tokstage-vocabulary"
_WITH_ORIGINAL = 3
"""The format version in which line 2 holds a pretrained tokenizer."""
_NEWEST = 4
"""A version that needs a later format than line 1 names says so itself, so that line stays."""
_UPGRADE = "If a newer release wrote it, upgrade tokstage."
_HEAD_SIZE, _LARGEST_FILE = 4096, 1 << 30

Record = dict[str, Any]
ProfileLookup = Callable[[str], Profile | None]

# JSON allows these as they are, but some editors take them for line ends or drop them.
_FRAGILE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff]")
_DETAILS: Record = {"retired": [], "formerly": [], "rules": {}}
_CONFLICT_MARKS = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def serialize(vocabulary: Vocabulary) -> bytes:
    text = "".join([_ENCODER.encode(record) + "\n" for record in _records(vocabulary)])
    return _FRAGILE.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode()


def _records(vocabulary: Vocabulary) -> Iterator[Record]:
    profile = vocabulary.profile
    yield {"format": FORMAT, "format_version": profile.file_format, "profile": profile.name}
    if original := vocabulary.original_json:
        # A fingerprint covers only what decides the IDs, and not the decoder or the config.
        yield {"original": json.loads(original), "crc32": zlib.crc32(original.encode())}
    start = 0
    for version in vocabulary.versions:
        yield from (_token_record(vocabulary, id) for id in range(start, version.size))
        needed = vocabulary.format_for(range(start, version.size))
        later = {"format_version": needed} if needed > profile.file_format else {}
        yield _version_record(version) | later
        start = version.size


def _token_record(vocabulary: Vocabulary, id: int) -> Record:
    kind = vocabulary.kinds[id]
    if id < vocabulary.own_start:
        return {"id": id, "kind": kind, "text": vocabulary.text(id)}
    if kind == "byte":
        return {"id": id, "kind": kind, "byte": vocabulary.values[id]}
    record: Record = {"id": id, "kind": kind, "text": vocabulary.text(id)}
    if recipe := vocabulary.recipe(id):
        record["recipe"] = list(recipe)
    return record


def _version_record(version: Version) -> Record:
    record = dict(zip(("version", "name", "stages", "size", "fingerprint"), version, strict=False))
    details = {
        "retired": list(version.retired),
        "formerly": list(version.formerly),
        "rules": json.loads(version.rules),
    }
    return record | {key: value for key, value in details.items() if value}


def read_text(path: Path) -> str:
    """Of a vocabulary file or of other JSON, as any editor may have saved it."""
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_SIZE)
        encoding = json.detect_encoding(head)
        start = head.decode(encoding, "replace")
        if FORMAT not in start and not start.lstrip().startswith("{"):
            raise VocabularyError(
                f"{path} is not a tokstage store, and line 1 does not begin a vocabulary file. "
                "Check the path, or build a store with `tokstage db build`."
            )
        if path.stat().st_size > _LARGEST_FILE:
            raise VocabularyError(
                f"{path} is over 1 GiB, too large for a vocabulary. Check the path."
            )
        return path.read_bytes().decode(encoding)
    except OSError as error:
        raise VocabularyError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:  # its own bytes and encoding allow for a byte-order mark
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        raise VocabularyError(
            f"{path}, line {line}: not valid {error.encoding.upper()}. "
            "Restore it, or save it as UTF-8."
        ) from None


def is_vocabulary_file(text: str) -> bool:
    return FORMAT in text[:_HEAD_SIZE]


class _LineError(Exception):
    def __init__(self, line: int, fault: str, way_out: str = "") -> None:
        way_out = way_out or "Restore the file from version control, or export it again."
        super().__init__(f"line {line}: {fault}. {way_out}")


def parse(text: str, name: str, profile_for: ProfileLookup) -> Vocabulary:
    """Checks every line, and each version against its fingerprint."""
    try:
        return _parse(_numbered_records(text), profile_for)
    except _LineError as error:
        raise VocabularyError(f"{name}, {error}") from None


def _numbered_records(text: str) -> Iterator[tuple[int, Record]]:
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if not line.strip():
            continue
        if line.startswith(_CONFLICT_MARKS):
            way_out = "Take the other side's file whole, then run `tokstage db rebase` on it."
            raise _LineError(number, "a merge conflict", way_out)
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise _LineError(number, "not a JSON object; it was edited or cut short")
        yield number, record


def _parse(records: Iterator[tuple[int, Record]], profile_for: ProfileLookup) -> Vocabulary:
    line, vocabulary = _begin(records, profile_for)
    pending: list[tuple[int, Record]] = []
    for line, record in records:
        if "version" in record:
            vocabulary = _close_version(vocabulary, pending, line, record)
            pending = []
        elif record.get("id") != len(vocabulary) + len(pending):
            raise _LineError(line, f"token {len(vocabulary) + len(pending)} should come here")
        elif record.get("kind") not in KINDS:
            raise _LineError(line, f"the kind must be one of {', '.join(KINDS)}")
        else:
            pending.append((line, record))
    if pending or not vocabulary.versions:
        raise _LineError(line, "the file is cut short: no line closes its last version")
    return vocabulary


def _begin(
    records: Iterator[tuple[int, Record]], profile_for: ProfileLookup
) -> tuple[int, Vocabulary]:
    """The last line of the header, and the vocabulary with no token yet."""
    line, header = next(records, (1, {}))
    version, name = header.get("format_version"), header.get("profile")
    if header.get("format") != FORMAT or type(version) is not int or type(name) is not str:
        raise _LineError(line, "not the first line of a vocabulary file")
    if not (profile := profile_for(name)) or version != profile.file_format:
        fault = f"this release does not know format {version} with the profile {name}"
        raise _LineError(line, fault, _UPGRADE)
    if version != _WITH_ORIGINAL:
        return line, empty_vocabulary(profile)
    line, record = next(records, (line, {}))
    try:
        empty = empty_vocabulary(profile, record["original"], is_trusted=False)
    except (*MALFORMED, VocabularyError):
        raise _LineError(line, "the adopted tokenizer should come here, whole") from None
    if record.get("crc32") != zlib.crc32(str(empty.original_json).encode()):
        raise _LineError(line, "the adopted tokenizer was edited")
    return line, empty


def _entry(record: Record, old: Vocabulary) -> Entry:
    id, kind = int(record["id"]), record["kind"]
    if id < old.own_start:
        return kind, old.inherited[id]
    has_recipe = kind in old.recipe_kinds
    value: Any = record.get("recipe" if has_recipe else "byte" if kind == "byte" else "text")
    return kind, tuple(value) if isinstance(value, list) else value


def _with_details(old: Vocabulary, entries: list[Entry], line: int, closing: Record) -> Vocabulary:
    retired, formerly, rules = ((_DETAILS | closing)[key] for key in _DETAILS)
    if not (
        all(type(closing.get(key, usual)) is type(usual) for key, usual in _DETAILS.items())
        and all(type(id) is int and 0 <= id < len(old) + len(entries) for id in retired)
        and all(isinstance(each, str) and re.fullmatch("[0-9a-f]{64}", each) for each in formerly)
        and all(isinstance(each, int | str) for each in rules.values())
    ):
        raise _LineError(line, "the version's retirements, earlier fingerprints or rules are wrong")
    new = old.extended(entries, closing["stages"], closing.get("name"), retired)
    if found := fault_in_retirements(new):
        raise _LineError(line, f"token {found.id} {found.reason}")
    details = {"formerly": tuple(formerly), "rules": json.dumps(rules, sort_keys=True)}
    return new if new is old else new.with_version(**details)


def _close_version(
    old: Vocabulary, tokens: list[tuple[int, Record]], line: int, closing: Record
) -> Vocabulary:
    if (needed := closing.pop("format_version", _NEWEST)) != _NEWEST:
        raise _LineError(line, f"this release does not know format {needed!r:.20}", _UPGRADE)
    stages, name = closing.get("stages"), closing.get("name")
    if (
        type(stages) is not int
        or stages not in old.profile.learners
        or (old.versions and stages < old.stages)
    ):
        raise _LineError(line, "the number of stages is wrong")
    if name is not None and (fault_in_name(name) or any(v.name == name for v in old.versions)):
        raise _LineError(line, "the version's name is invalid or taken")
    entries = [_entry(record, old) for _, record in tokens]
    lines = [*(number for number, _ in tokens), line]
    if found := first_fault(old, entries, stages):
        raise _LineError(lines[found.id - len(old)], f"token {found.id} {found.reason}")
    new = _with_details(old, entries, line, closing)
    for id, (number, record) in enumerate(tokens, len(old)):
        if record != _token_record(new, id):
            raise _LineError(number, f"token {id} was edited: its text and recipe disagree")
    if new is old or closing != _version_record(new.version):
        fault = f"the version does not match its tokens; lines {lines[0]} to {line} hold an edit"
        raise _LineError(line, fault)
    return new
