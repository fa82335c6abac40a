"""Counts the content words of Markdown, for frequency-counts.json."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from tokstage.corpus.finding import find_corpus
from tokstage.corpus.markdown import prose_of, read_markdown
from tokstage.corpus.reader import Reader
from tokstage.corpus.sources import Corpus, Paths, Skipped, name_of, names_of
from tokstage.errors import CorpusError, OptionError
from tokstage.options import Reading

_EDGES = ",.:;!?\"'()[]{}*_" + "“”„‟‘’‚‛«»‹›¡¿．（）［］｛｝「」『』＂＇"
_TOKEN = re.compile(r"[^\s—―⸺⸻…，。、；：！？]+")
_EN_DASH = re.compile("(?<=(.))–(?=(.))")
_UNSPACED_SCRIPT = re.compile(
    "[\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese, Khmer
    "\u3041-\u3096\u30a1-\u30fa\uff66-\uff9d"  # kana
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"  # Han
)

_STOPWORDS = """
a about above after again against all also an and any are as at be because been before being
below between both but by can could did do does doing down during each few for from further
get got had has have having he her here him himself his how i if in into is it its itself just
me more most my myself no nor not now of off on once only or other our out over own same she
should so some such than that the their them then there these they this those through to too
under until up us very was we were what when where which while who whom why will with would
you your yours yourself
"""
STOPWORDS = frozenset(_STOPWORDS.split())
MARKDOWN_NAMES = ("*.md", "*.markdown", "*.mdown", "*.mkd", "*.mdx")


def tokens_in(prose: str) -> Iterator[str]:
    """The stretches between white space and the marks that part words as a space does.

    >>> list(tokens_in("ox—yak, north–south 1–2 well-known"))
    ['ox', 'yak,', 'north', 'south', '1–2', 'well-known']
    """
    return (token[0] for token in _TOKEN.finditer(_EN_DASH.sub(_space_between_letters, prose)))


def _space_between_letters(dash: re.Match[str]) -> str:
    """An accent or a vowel sign counts as the letter that it is on."""
    return " " if all(unicodedata.category(side)[0] in "LM" for side in dash.groups()) else dash[0]


def word_of(token: str) -> str | None:
    """The word in a token, if there is one.

    >>> [word_of(token) for token in ("“Don’t!”", "UTF8", "42px", "---")]
    ["don't", 'utf8', None, None]
    """
    word = unicodedata.normalize("NFC", token).lower().replace("~~", "")
    word = word.strip(_EDGES).replace("’", "'")
    return word if any(map(str.isalpha, word)) and not word[0].isdigit() else None


def words_in(prose: str) -> Iterator[str]:
    return filter(None, map(word_of, tokens_in(prose)))


def is_unspaced(token: str) -> bool:
    """Whether it is in a script that puts no space between words, and so may hold many."""
    return bool(_UNSPACED_SCRIPT.search(token))


def stopwords_from(lines: Iterable[str]) -> Set[str]:
    """The words of a list, whether it is set out in lines, with spaces, commas or semicolons."""
    text = " ".join(line for line in lines if not line.lstrip().startswith("#"))
    return set(words_in(text.replace(",", " ").replace(";", " ")))


def is_content_word(text: str) -> bool:
    return any(word not in STOPWORDS for word in words_in(text))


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
        for blocks in Reader(corpus).documents([source._replace(format="text")]):
            yield name_of(source), read_markdown(name_of(source), blocks)


def json_bytes(content: object) -> bytes:
    """A file name that is not Unicode comes out escaped, as JSON allows."""
    text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    return text.encode(errors="backslashreplace")


def _markdown_files(names: list[str], reading: Reading) -> Corpus:
    """A file named outright is Markdown whatever it is called."""
    found = find_corpus(names, replace(reading, include=MARKDOWN_NAMES))
    if not found.sources:
        raise CorpusError(
            f"There is no Markdown file in {', '.join(names)}. Name the files outright."
        )
    return found
