"""What counts as a word, and which words say too little to count."""

import unicodedata
from collections.abc import Iterable, Set

_EDGES = ",.:;!?\"'()[]{}" + "“”„‟‘’‚‛«»‹›…¡¿，。、．：；！？（）［］｛｝「」『』＂＇"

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


def word_of(token: str) -> str | None:
    """The word in a stretch of text without white space, if there is one.

    >>> [word_of(token) for token in ("“Don’t!”", "UTF8", "42px", "---")]
    ["don't", 'utf8', None, None]
    """
    word = unicodedata.normalize("NFC", token).lower().strip(_EDGES).replace("’", "'")
    return word if any(map(str.isalpha, word)) and not word[0].isdigit() else None


def stopwords_from(lines: Iterable[str]) -> Set[str]:
    """The words of a list, whether it is set out in lines, with spaces, commas or semicolons."""
    text = " ".join(line for line in lines if not line.lstrip().startswith("#"))
    return set(filter(None, map(word_of, text.replace(",", " ").replace(";", " ").split())))


def is_content_word(token: str) -> bool:
    word = word_of(token)
    return word is not None and word not in STOPWORDS
