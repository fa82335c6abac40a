"""From Markdown files to frequency-counts.json."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from tokstage.corpus.markdown import prose_of, read_markdown
from tokstage.corpus.reader import Reader
from tokstage.corpus.sources import Corpus, Paths, Skipped, find_corpus, name_of, names_of
from tokstage.errors import CorpusError, OptionError
from tokstage.freq.words import STOPWORDS, is_unspaced, stopwords_from, tokens_in, word_of
from tokstage.options import Reading

MARKDOWN_NAMES = ("*.md", "*.markdown", "*.mdown", "*.mkd", "*.mdx")


class WordCount(NamedTuple):
    word: str
    count: int  # type: ignore[assignment]  # the protocol's name hides tuple.count


@dataclass(frozen=True)
class WordCounts:
    source_path: str
    total_tokens: int
    """Words, stopwords included."""
    stopwords_excluded: int
    counts: tuple[WordCount, ...]
    """By falling count, then by word."""
    skipped: tuple[Skipped, ...] = ()
    has_unspaced_text: bool = False
    """Whether it met Chinese, Japanese, Thai or the like, which are not cut into words."""

    @property
    def unique_words(self) -> int:
        return len(self.counts)

    def as_dict(self) -> dict[str, Any]:
        """The content of frequency-counts.json."""
        return {
            "source_path": self.source_path,
            "total_tokens": self.total_tokens,
            "unique_words": self.unique_words,
            "stopwords_excluded": self.stopwords_excluded,
            "counts": [each._asdict() for each in self.counts],
        }


def count_words(
    files: Paths = None,
    *,
    text: str | None = None,
    stopwords: Iterable[str] | None = None,
    encoding: str | None = None,
    errors: Literal["strict", "replace", "skip"] = "strict",
) -> WordCounts:
    """Counts the prose of Markdown files, of the Markdown files in folders, or of `text`.

    `stopwords` replaces the English list; pass `()` to keep every word.

    >>> count_words(text="The *cat* and the `dog`: a cat!").counts
    (WordCount(word='cat', count=2),)
    """
    names = names_of(files)
    if bool(names) == (text is not None):
        raise OptionError("Give either files or text= to count.")
    if isinstance(stopwords, str):
        raise OptionError("stopwords takes a list of words, not one string or a file's name.")
    left_out = STOPWORDS if stopwords is None else stopwords_from(stopwords)
    if text is not None:
        return tally("<text>", [prose_of(text)], left_out)
    corpus = _markdown_files(names, Reading(encoding=encoding, errors=errors))
    proses = (prose_of(markdown, name) for name, markdown in read_whole(corpus))
    return replace(tally(", ".join(names), proses, left_out), skipped=corpus.skipped)


def tally(source_path: str, proses: Iterable[str], stopwords: Set[str]) -> WordCounts:
    tokens: Counter[str] = Counter()
    for prose in proses:
        tokens.update(tokens_in(prose))
    words: Counter[str] = Counter()
    for token, count in tokens.items():
        if word := word_of(token):
            words[word] += count
    kept = [WordCount(word, count) for word, count in words.items() if word not in stopwords]
    kept.sort(key=lambda each: (-each.count, each.word))
    excluded = words.total() - sum(each.count for each in kept)
    unspaced = any(map(is_unspaced, tokens))
    return WordCounts(source_path, words.total(), excluded, tuple(kept), has_unspaced_text=unspaced)


def read_whole(corpus: Corpus) -> Iterator[tuple[str, str]]:
    """The name and the text of each document."""
    if corpus.reading.errors == "skip":
        raise OptionError("--errors skip would drop the whole file. Use --errors replace.")
    for source in corpus.sources:
        for blocks in Reader(corpus.reading).documents([source._replace(format="text")]):
            yield name_of(source), read_markdown(name_of(source), blocks)


def json_bytes(content: object) -> bytes:
    """A file name that is not Unicode comes out escaped, as JSON allows."""
    return (json.dumps(content, indent=2, ensure_ascii=False) + "\n").encode(
        errors="backslashreplace"
    )


def _markdown_files(names: list[str], reading: Reading) -> Corpus:
    """A file named outright is Markdown whatever it is called."""
    found = find_corpus(names, replace(reading, include=MARKDOWN_NAMES))
    if not found.sources:
        raise CorpusError(
            f"There is no Markdown file in {', '.join(names)}. Name the files outright."
        )
    return found
