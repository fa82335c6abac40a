"""Runs lm-evaluation-harness so that it scores a choice rightly on a model with phrases.

    python -m tokstage.interop.lm_eval --model_args pretrained=DIR --tasks TASK

The harness encodes a question with its choice, and takes what follows the question's length for the
choice. A phrase across that cut loses the choice's first words, or all of it.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np

from tokstage.extras import optional_module

_registry, _models, _main = (
    optional_module(
        f"lm_eval.{name}", "lm-eval", SystemExit if __name__ == "__main__" else ImportError
    )
    for name in ("api.registry", "models.huggingface", "__main__")
)


class Request(NamedTuple):
    texts: tuple[str, str] | None
    """The question and the choice, by which the harness caches the score."""
    known: list[int]
    scored: list[int]


class PhraseLM(_models.HFLM):  # type: ignore[misc,name-defined]
    """The harness's model `hf`, with its arguments.

    Where a token spans the cut, each choice of that question is scored from before that token. The
    score is then divided by the probability of the question's own last words.
    """

    def _loglikelihood_tokens(self, given: Sequence[Any], *more: Any, **named: Any) -> list[Any]:
        requests, by_question = [Request(*each) for each in given], defaultdict(list)
        for at, (texts, _, _) in enumerate(requests):
            if texts and texts[0]:
                by_question[texts[0]].append(at)
        endings: dict[int, slice] = {}
        for places in by_question.values():
            question = requests[places[0]].known
            wholes = [self.tok_encode("".join(requests[at].texts or ())) for at in places]
            if (cut := len(commonprefix([question, *wholes]))) < len(question):
                ways = list(self._ways_to_end(question, cut, wholes))
                endings |= dict.fromkeys(places, slice(len(requests), len(requests) + len(ways)))
                requests += ways
                for at, whole in zip(places, wholes, strict=True):
                    requests[at] = self._request(whole, cut)
        found = super()._loglikelihood_tokens(requests, *more, **named)
        for at, ending in endings.items():
            total = np.logaddexp.reduce([score for score, _ in found[ending]])
            found[at] = found[at][0] - float(total), found[at][1]
        return list(found[: len(given)])

    def _request(self, ids: list[int], cut: int) -> Request:
        return Request(None, ids[:cut] or [self.prefix_token_id], ids[cut:])

    def _ways_to_end(
        self, question: list[int], cut: int, wholes: list[list[int]]
    ) -> Iterator[Request]:
        """As it is encoded, or with a token that holds its last words and goes on."""
        yield self._request(question, cut)
        chosen = {id for whole in wholes for id in whole[cut : len(question)]}
        for at in range(cut, len(question)):
            rest = "".join(self._texts[id] for id in question[at:])
            for id, text in enumerate(self._texts):
                if text.startswith(rest) and text != rest:
                    is_longer_word = text[len(rest) - 1 : len(rest) + 1].isalnum()
                    if id in chosen or not is_longer_word:
                        yield self._request([*question[:at], id], cut)

    @cached_property
    def _texts(self) -> list[str]:
        """Of each token within a text. At its start, SentencePiece would drop a space."""
        first = self.tok_encode("a", add_special_tokens=False)
        rows = [first, *([*first, id] for id in range(len(self.tokenizer)))]
        start, *texts = self.tokenizer.batch_decode(rows, clean_up_tokenization_spaces=False)
        return [text.removeprefix(start) for text in texts]


_registry.register_model("tokstage")(PhraseLM)

if __name__ == "__main__":
    sys.argv += ["--model", "tokstage"] if sys.argv[1:2] not in (["ls"], ["validate"]) else []
    _main.cli_evaluate()
