"""What counts as a word, and which words say too little to count."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Set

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
