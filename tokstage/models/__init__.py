"""A model's rows and its folder: all the code that needs torch."""

from tokstage.models.embeddings import grow_embeddings
from tokstage.models.healing import PromptHealing

__all__ = ["PromptHealing", "grow_embeddings"]
