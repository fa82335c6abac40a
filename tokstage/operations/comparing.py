"""What one version added to another, and how the older one encoded it."""

from tokstage.engine import current_engine
from tokstage.errors import OptionError
from tokstage.operations.results import Diff, NewToken, Side
from tokstage.text.chunks import Chunk
from tokstage.vocabulary import Vocabulary


def diff(old: Vocabulary, new: Vocabulary) -> Diff:
    if len(old.versions) > len(new.versions):
        raise OptionError(
            f"Version {old.version.number} is newer than version {new.version.number}. "
            "Name the older one first."
        )
    found = enumerate(older_ids(old, new), len(old))
    tokens = tuple(NewToken(*new.token(id), old_ids=ids) for id, ids in found)
    return Diff(Side(*old.version), Side(*new.version), tokens)


def older_ids(old: Vocabulary, new: Vocabulary) -> list[tuple[int, ...]]:
    """For each token that `new` adds, how `old` encodes its text."""
    encode = current_engine().encoder(old, lambda lost: None).encode  # <UNK> is right here
    return [tuple(encode(as_text(new, id))) for id in range(len(old), len(new))]


def as_text(vocabulary: Vocabulary, id: int) -> Chunk:
    """A token's text, placed inside a word if that is where the token belongs."""
    if isinstance(byte := vocabulary.values[id], int):
        return Chunk(bytes([byte]), before="W")
    text = vocabulary.text(id)
    stands_alone = vocabulary.starts_word(id) or vocabulary.kinds[id] == "special" or text[0] == " "
    return Chunk(text.encode(), before="" if stands_alone else "W")
