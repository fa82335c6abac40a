"""Text to MSE-GLM's words and sentences, and to counts of them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import replace
from pathlib import Path

from tokstage.counts.counting import Census, count_documents
from tokstage.counts.counts import Counts, columns_of
from tokstage.engine.reference.records import pack_rows
from tokstage.files import StrPath
from tokstage.options import Resources
from tokstage.text.chunks import CHUNK_SIZE
from tokstage.text.profile import MSE_GLM
from tokstage.text.scheme import Scheme

_CASE_KEPT = replace(MSE_GLM.scheme, folds_case=False)
# A body and the run of stops after it, of which at least one is not blank.
_SENTENCE = re.compile(r"(?=\S)([^.!?\n]*)([.!?\n]*)")


def segment(text: str) -> list[str]:
    """
    >>> segment("The dog's bowl!")
    ['The', "dog's", 'bowl', '!']
    """
    return [word for word, _ in MSE_GLM.scheme.units(text)]


def normalize(text: str) -> str:
    return " ".join(segment(text.lower()))


def split_sentences(text: str) -> list[str]:
    """
    >>> split_sentences("Wait... what?\\nYes")
    ['Wait ...', 'what ?', 'Yes']
    """
    pairs = ((body.strip(), stops.replace("\n", "")) for body, stops in _SENTENCE.findall(text))
    return [f"{body} {marks}".strip() for body, marks in pairs]


def stream_word_freq(
    path: StrPath, counter: MutableMapping[str, int], chunk_size: int = CHUNK_SIZE
) -> int:
    """Adds a file's words, in their own case, to `counter`; returns its number of sentences."""
    sentences = 0

    def blocks() -> Iterator[str]:
        nonlocal sentences
        unfinished = ""  # stands in for a sentence that the next block may go on with
        for block in blocks_of(path, chunk_size):
            rest, found = _SENTENCE.subn("\0", unfinished + block)
            sentences += found - len(unfinished)
            unfinished = ("." if block[-1] in ".!?\n" else "x") * rest.endswith("\0")
            yield block

    for words, _, counts in columns_of(count_text(blocks(), _CASE_KEPT).units):
        for word, count in zip(words, counts, strict=True):
            counter[word] = counter.get(word, 0) + count
    return sentences


def utf8(text: str) -> bytes:
    """A lone surrogate is only one more character that acts as a space."""
    return text.encode("utf-8", "surrogatepass")


def blocks_of(path: StrPath, chunk_size: int) -> Iterator[str]:
    with Path(path).open(encoding="utf-8", errors="ignore") as file:
        while block := file.read(chunk_size):
            yield block


def count_text(blocks: Iterable[str], scheme: Scheme = MSE_GLM.scheme) -> Counts:
    return count_documents([map(utf8, blocks)], Census(scheme), Resources())


def counts_of(word_freq: Mapping[str, int]) -> Counts:
    """Each key is one word, whatever it holds."""
    words = folded(word_freq)
    rows = sorted((word, 1, count) for word, count in (+words).items() if word)
    return Counts([pack_rows(rows)], Counter("".join([*word_freq, *words])))


def folded(word_freq: Mapping[str, int]) -> Counter[str]:
    """Adds up the counts of words that differ only in case."""
    words: Counter[str] = Counter()
    for word, count in word_freq.items():
        words[MSE_GLM.scheme.fold(word)] += count
    return words
