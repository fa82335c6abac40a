"""Tells people about characters that became `<UNK>`."""

import threading
from collections import Counter

from tokstage.errors import ShardError, UnknownCharacterWarning, warn
from tokstage.vocabulary import Vocabulary

_NAMED = 10


class Losses:
    """Tallies lost characters, from any number of threads."""

    def __init__(self) -> None:
        self.characters: Counter[str] = Counter()
        self._lock = threading.Lock()

    def __call__(self, lost: str) -> None:
        with self._lock:
            self.characters.update(lost)


class TextLostError(ShardError):
    """Shards would not hold their text."""


class Refusal(Losses):
    """Stops at the first loss."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._can_gain_bytes = "byte_fallback" in vocabulary.profile.options

    def __call__(self, lost: str) -> None:
        examples = ", ".join(map(_name, list(dict.fromkeys(lost))[:3]))
        remedy = (
            "Run `tokstage db extend --byte-fallback`, or pass" if self._can_gain_bytes else "Pass"
        )
        raise TextLostError(
            f"The corpus has characters with no token, such as {examples}, so no shards were "
            f"written. {remedy} --allow-unknown to accept the loss."
        )


class WarnOnce:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._warned = vocabulary, False

    def __call__(self, lost: str) -> None:
        if not self._warned:
            self._warned = True
            message = describe_losses(Counter(lost), self._vocabulary)
            warn(message, UnknownCharacterWarning)


def describe_losses(characters: Counter[str], vocabulary: Vocabulary) -> str:
    ranked = sorted(characters.items(), key=lambda item: (-item[1], item[0]))
    named = [f"{_name(character)} ×{count:,}" for character, count in ranked[:_NAMED]]
    if len(ranked) > _NAMED:
        named.append(f"and {len(ranked) - _NAMED:,} more")
    total = f"{characters.total():,} unknown character{'' if characters.total() == 1 else 's'}"
    return vocabulary.profile.loss_message.format(total=total, characters=", ".join(named))


def _name(character: str) -> str:
    if "\udc80" <= character <= "\udcff":
        return f"byte 0x{ord(character) - 0xDC00:02X}"
    return f"{character!r} (U+{ord(character):04X})"
