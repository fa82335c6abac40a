"""Prompt healing for `generate`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.tokenizer.serving import pad_rows
from tokstage.vocabulary import AllowedSpecials


class PromptHealing:
    """A logits processor that lets the model choose the tokens for the end of each prompt.

    Call `model.generate(**healing.inputs(model.device), logits_processor=[healing])`. Each row of
    the result then decodes to its prompt and a continuation. A prompt that healing would leave
    with no ID starts with `<BOS>`.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        prompts: str | Iterable[str],
        *,
        bos: bool = False,
        allowed_special: AllowedSpecials = (),
    ) -> None:
        healed = [
            tokenizer.heal(prompt, bos=bos, allowed_special=allowed_special)
            for prompt in ([prompts] if isinstance(prompts, str) else prompts)
        ]
        vocabulary = vocabulary_of(tokenizer)
        rows = [np.array(ids or [vocabulary.role("bos")], np.uint32) for ids, _ in healed]
        self._tokenizer = tokenizer
        self._batch = pad_rows(vocabulary, rows, None, pad_left=True, bos=False, eos=False)
        self._rests = [rest for _, rest in healed]

    def inputs(self, device: Any = None) -> dict[str, Any]:
        """`input_ids` and `attention_mask`, padded on the left."""
        import torch

        return {
            name: torch.tensor(rows, device=device) for name, rows in self._batch._asdict().items()
        }

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        prompts, width = self._batch.input_ids.shape
        copies = len(input_ids) // prompts  # beams, or several samples
        if input_ids[:: copies or 1, :width].tolist() != self._batch.input_ids.tolist():
            raise ValueError(
                "These are not the healed prompts. Pass **healing.inputs() to generate."
            )
        scores = scores.clone()
        for row, ids in enumerate(input_ids[:, width:]):
            # Each token has a byte or more, so only the first few can matter.
            if len(ids) < len(rest := self._rests[row // copies]):
                known = [id for id in ids.tolist() if id < self._tokenizer.vocab_size]
                if rest := rest[len(self._tokenizer.decode_bytes(known)) :]:
                    allowed = self._tokenizer.continuations(rest)
                    kept = scores[row, allowed]
                    scores[row] = -float("inf")
                    scores[row, allowed] = kept
        return scores
