"""tokstage inside Hugging Face's `transformers`."""

from tokstage.interop.transformers.healing import PromptHealing
from tokstage.interop.transformers.tokenizer import TokstageTokenizer

__all__ = ["PromptHealing", "TokstageTokenizer"]
