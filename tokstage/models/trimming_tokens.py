"""Which tokens of a tokenizer.json a trimmed model keeps, under BPE, Unigram or WordPiece."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain, combinations
from pathlib import Path

from tokstage.errors import ModelError
from tokstage.formats.tokenizer_json import (
    Json,
    before_last_merge,
    ids_in,
    ids_in_model,
    kind_of_model,
    merges_in,
)

_BYTE = re.compile(r"<0x[0-9A-F]{2}>")
_PLACEHOLDER = re.compile(r"\[unused\d+\]")


class Tokens:
    """As it stands, WordPiece's. If all the tokens of a text are kept, it is spelled as before."""

    def __init__(self, content: Json) -> None:
        self.content, self.ids = content, ids_in(content)
        self._model: Json = content["model"]
        self._own = ids_in_model(self._model)
        self._prefix = self._model.get("continuing_subword_prefix") or ""
        self._suffix = self._model.get("end_of_word_suffix") or ""

    def essential(self) -> Iterator[int]:
        """The tokens without which some text might become unknown: each byte and character, and
        any longer token that holds a character which has none of its own."""
        for name, id in self._own.items():
            letters = self._letters(name)
            is_spelled = len(letters) > 1 and all(map(self._own.__contains__, letters))
            if not is_spelled or _BYTE.fullmatch(name) or name == self._model.get("unk_token"):
                yield id

    def with_parts(self, ids: Iterable[int]) -> Iterator[int]:
        """Each token after all those that it cannot do without."""
        return iter(ids)

    def most_general_first(self) -> list[int]:
        order = sorted(self._own.items(), key=lambda pair: pair[1])
        return [id for _, id in sorted(order, key=lambda p: bool(_PLACEHOLDER.fullmatch(p[0])))]

    def choose(
        self, required: Collection[int], uses: Mapping[int, int], size: int | None
    ) -> set[int]:
        """The `required`, then the used from the commonest on, then the most general."""
        needs = dict[int, int]()
        for id, count in uses.items():
            for each in self.with_parts([id]):
                needs[each] = needs.get(each, 0) + count
        if size is None:
            return {*required, *needs}
        kept = set(required)
        for id in self.with_parts(sorted(self._by_generality, key=lambda id: -needs.get(id, 0))):
            if len(kept) >= size:
                break
            kept.add(id)
        return kept

    def only(self, new_ids: Mapping[int, int]) -> Json:
        """The file with these tokens alone. How it frames a text is left as it is."""
        added = [token | {"id": new_ids[token["id"]]} for token in self.content["added_tokens"]]
        return self.content | {"added_tokens": added, "model": self._model_with(new_ids)}

    @cached_property
    def _by_generality(self) -> list[int]:
        return self.most_general_first()

    def _model_with(self, new_ids: Mapping[int, int]) -> Json:
        vocab = {name: new_ids[id] for name, id in self._own.items() if id in new_ids}
        return self._model | {"vocab": vocab}

    def _letters(self, name: str) -> list[str]:
        """The names of its characters, each in the form that its place in a word asks for."""
        head = self._prefix if name.startswith(self._prefix) and name != self._prefix else ""
        tail = self._suffix if name.endswith(self._suffix) and name != self._suffix else ""
        text = name[len(head) : len(name) - len(tail)]
        letters = [head + text[:1], *(self._prefix + each for each in text[1:])]
        return [*letters[:-1], letters[-1] + tail]


class _Unigram(Tokens):
    def essential(self) -> Iterator[int]:
        """The lowest score also sets that of the unknown token."""
        unknown = [] if self._model["unk_id"] is None else [self._model["unk_id"]]
        return chain(super().essential(), unknown, self._by_generality[-1:])

    def most_general_first(self) -> list[int]:
        return sorted(self._own.values(), key=lambda id: -self._model["vocab"][id][1])

    def _model_with(self, new_ids: Mapping[int, int]) -> Json:
        vocab = [token for id, token in enumerate(self._model["vocab"]) if id in new_ids]
        return self._model | {"vocab": vocab, "unk_id": new_ids.get(self._model["unk_id"])}


class _Bpe(Tokens):
    def __init__(self, content: Json) -> None:
        super().__init__(content)
        own, pairs = self._own, list(merges_in(self._model))
        self._pairs = [(own[left], own[right]) for left, right in pairs]
        self._results = [own[left + right[len(self._prefix) :]] for left, right in pairs]
        self._ranks = {pair: rank for rank, pair in enumerate(self._pairs)}
        self._names = {id: name for name, id in own.items()}
        self._makers = dict[int, list[tuple[int, int]]]()
        for pair, result in zip(self._pairs, self._results, strict=True):
            self._makers.setdefault(result, []).append(pair)

    def essential(self) -> Iterator[int]:
        """And each phrase, which no merge makes and the splitting pattern expects. llama.cpp reads
        no phrase, so it needs the tokens within one."""
        yield from super().essential()
        for name, id in self._own.items() if self._model.get("ignore_merges") else ():
            if id not in self._makers and id not in self._added:
                within = (name[a:b] for a, b in combinations(range(len(name) + 1), 2))
                yield from (self._own[each] for each in within if each in self._own)

    def with_parts(self, ids: Iterable[int]) -> Iterator[int]:
        for id in ids:
            yield from self.with_parts(self._parts(id))
            yield id

    def most_general_first(self) -> list[int]:
        return list(dict.fromkeys([*self._results, *self._own.values()]))

    @cached_property
    def _added(self) -> set[int]:
        return {token["id"] for token in self.content["added_tokens"]}

    def _parts(self, id: int) -> Iterable[int]:
        """Of several merges that give a token, only one ever applies."""
        makers = self._makers.get(id, [])
        letters = self._letters(self._names[id]) if len(makers) > 1 else []
        if letters and all(map(self._own.__contains__, letters)):
            return before_last_merge(
                [self._own[each] for each in letters], self._ranks, self._results
            )
        return chain.from_iterable(makers)

    def _model_with(self, new_ids: Mapping[int, int]) -> Json:
        merges = zip(self._model["merges"], self._pairs, self._results, strict=True)
        kept = [merge for merge, pair, result in merges if new_ids.keys() >= {*pair, result}]
        return super()._model_with(new_ids) | {"merges": kept}


def tokens_of(content: Json, model: Path) -> Tokens:
    kinds = {"BPE": _Bpe, "Unigram": _Unigram, "WordPiece": Tokens}
    if (kind := kind_of_model(content["model"])) not in kinds:
        raise ModelError(
            f"{model} has a tokenizer of the kind {kind}, which cannot spell a dropped token in "
            "smaller ones. Only BPE, Unigram and WordPiece can be trimmed."
        )
    if kind == "BPE" and not content["model"]["merges"]:
        raise ModelError(
            f"{model} has a tokenizer with no merges, so it cannot be trimmed. If tokstage built "
            "its vocabulary, see `tokstage db retire --unused-in`."
        )
    return kinds[kind](content)
