"""MSE-GLM's `tokenizer` module, on tokstage: `from tokstage.interop.mse_glm import *`.

MSE-GLM, a graph language model by Clifford Chivhanga, is the origin of the two-stage design.
These are its names and its behaviour, ID for ID.
"""

from tokstage.interop.mse_glm.stages import (
    SPECIAL_TOKENS,
    CharacterVocabulary,
    TokenVocabulary,
    normalize,
    segment,
    split_sentences,
    stream_word_freq,
)
from tokstage.interop.mse_glm.tokenizer import CharWordTokenizer
from tokstage.vocabulary import BOS, EOS, PAD, UNK, WORD_BOUND

__all__ = [
    "BOS",
    "EOS",
    "PAD",
    "SPECIAL_TOKENS",
    "UNK",
    "WORD_BOUND",
    "CharWordTokenizer",
    "CharacterVocabulary",
    "TokenVocabulary",
    "normalize",
    "segment",
    "split_sentences",
    "stream_word_freq",
]
