"""What one version added to another, and how the older one encoded it."""

from collections.abc import Iterable

from tokstage.engine.codec import text_encoder
from tokstage.errors import OptionError
from tokstage.operations.results import Diff, NewToken, Side
from tokstage.text.chunks import Chunk
from tokstage.vocabulary import Recipe, Version, Vocabulary


def diff(old: Vocabulary, new: Vocabulary) -> Diff:
    if len(old.versions) > len(new.versions):
        raise OptionError(
            f"Version {old.version.number} is newer than version {new.version.number}. "
            "Name the older one first."
        )
    found = enumerate(older_ids(old, new), len(old))
    tokens = tuple(NewToken(*new.token(id), old_ids=ids) for id, ids in found)
    retired = tuple(map(new.token, sorted(new.retired - old.retired)))
    return Diff(_side_of(old.version), _side_of(new.version), tokens, retired)


def _side_of(version: Version) -> Side:
    return Side(version.number, version.name, version.stages, version.size, version.fingerprint)


def older_ids(old: Vocabulary, new: Vocabulary) -> list[tuple[int, ...]]:
    """For each token that `new` adds, how `old` encodes its text."""
    runs = dict(enumerate(new.runs_below(len(old)), len(old)))
    others = [id for id, run in runs.items() if not run]
    return list((runs | dict(zip(others, encoded_by(old, new, others), strict=True))).values())


def encoded_by(encoding: Vocabulary, holder: Vocabulary, ids: Iterable[int]) -> list[Recipe]:
    """The text of each of these tokens of `holder`, in the IDs of `encoding`."""
    encode = text_encoder(encoding.without_prefix())  # <UNK> is right here
    return [tuple(encode(_as_text(holder, id))) for id in ids]


def _as_text(vocabulary: Vocabulary, id: int) -> Chunk:
    """A token's text, placed inside a word if that is where the token belongs."""
    if isinstance(byte := vocabulary.values[id], int):
        return Chunk(bytes([byte]), before="W")
    text = vocabulary.text(id)
    stands_alone = vocabulary.starts_word(id) or vocabulary.kinds[id] == "special" or text[0] == " "
    return Chunk(text.encode(), before="" if stands_alone else "W")
