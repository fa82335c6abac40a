"""Grows a model on prose, and sets it beside the original and the original tuned alike.

Each run is kept under `--work`, so the command can be repeated, or shared out with `--only`.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import regex
import torch

from benchmarks.measuring import print_table
from benchmarks.serving import llama_server
from tokstage import Store, Tokenizer, models
from tokstage.corpus.finding import find_corpus
from tokstage.counts.sample import passages_by_folder
from tokstage.models import loading
from tokstage.models.comparing import PASSAGE_SIZE, cut_to, passages_in
from tokstage.models.scores import FolderScores, bits_of, folder_scores
from tokstage.models.source import source_named
from tokstage.options import Reading

_PROMPT_SIZE, _WRITTEN_IDS = 200, 96
_TIMED = 4  # prompts
_SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 1.0}
_WORD = regex.compile(r"\p{Han}|[^\W\d_\p{Han}]+|\S")
_LOOP, _COMPARED = 4, 32  # words

Write = Callable[[Sequence[str]], list[str]]


def passages_of(corpus: Path, most: int) -> list[str]:
    sampled = passages_by_folder(find_corpus(corpus / "test", Reading()), 4 * PASSAGE_SIZE * most)
    return passages_in({"all": [t for each in sampled.values() for t in each]}, (), most)["all"]


@dataclass
class Run:
    """`name` is `original`, or the IDs to add and those to train on, as in `1000-150000`."""

    name: str
    given: argparse.Namespace

    @property
    def folder(self) -> Path:
        (folder := Path(self.given.work, self.name)).mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def store(self) -> Store:
        if (path := self.folder / "tokstage.db").exists():
            return Store.open(path)
        return Store.adopt(path, self.given.model)

    def model(self) -> Path:
        if self.name == "original":
            return source_named(self.given.model).path
        added, tokens = map(int, self.name.split("-"))
        store, out, given = self.store, self.folder / "model", self.given
        if added and store.info().version == 1:
            frequencies = None if given.by_count else models.Frequencies(given.model)
            store.extend(given.corpus / "train", add=added, frequencies=frequencies)
        if not out.exists():
            tok, train = Tokenizer.load(store), given.corpus / "train"
            models.grow(tok, given.model, train, out=out, adapter=True, train_tokens=tokens)
        return out

    def kept(self, name: str, measure: Callable[[], Any]) -> Any:
        if not (file := self.folder / f"{name}.json").exists():
            file.write_text(json.dumps(measure()))
        return json.loads(file.read_text())

    def loaded(self) -> tuple[Any, Any]:
        source = source_named(str(self.model()))
        model = loading.load_to_run(source, loading.device_named(None))
        return model, loading.load_tokenizer(source)

    def read(self, folders: dict[str, list[str]]) -> dict[str, Any]:
        def measure() -> dict[str, Any]:
            model, tokenizer = self.loaded()
            opening = loading.opening_of(model, tokenizer)

            def bits(text: str) -> tuple[int, float]:
                ids = np.array(opening + loading.plain_ids(tokenizer, text))
                return bits_of(model, ids, np.arange(len(ids)) >= len(opening), self.name)

            return {name: list(map(bits, texts)) for name, texts in folders.items()}

        return dict(self.kept("bits", measure))

    def in_transformers(self, prompts: Sequence[str]) -> dict[str, Any]:
        model, tokenizer = self.loaded()
        tokenizer.pad_token = tokenizer.eos_token
        torch.manual_seed(0)

        def write(some: Sequence[str]) -> list[str]:
            inputs = tokenizer(list(some), padding=True, padding_side="left", return_tensors="pt")
            rows = model.generate(
                **inputs.to(model.device), max_new_tokens=_WRITTEN_IDS, do_sample=True, **_SAMPLING
            )
            new = rows[:, inputs["input_ids"].shape[1] :]
            return list(tokenizer.batch_decode(new, skip_special_tokens=True))

        return _writing(write, prompts)

    def in_llama_server(self, prompts: Sequence[str]) -> dict[str, Any]:
        self.store.export(gguf := self.folder / "model.gguf", format="gguf", model=self.model())
        flags = "--parallel", str(len(prompts)), "--ctx-size", str(len(prompts) * 512)
        with (
            llama_server(self.given.llama_server, gguf, *flags) as post,
            ThreadPoolExecutor(len(prompts)) as pool,
        ):
            ask = partial(
                post, "completion", n_predict=_WRITTEN_IDS, min_p=0, cache_prompt=False, **_SAMPLING
            )

            def write(some: Sequence[str]) -> list[str]:
                replies = pool.map(lambda p: ask(prompt=p, seed=prompts.index(p)), some)
                return [reply["content"] for reply in replies]

            return _writing(write, prompts)


def _writing(write: Write, prompts: Sequence[str]) -> dict[str, Any]:
    """All are written at once, and then some are timed one at a time."""
    texts, started = write(prompts), time.perf_counter()
    timed = [text for prompt in prompts[:_TIMED] for text in write([prompt])]
    speed = len("".join(timed).encode()) / (time.perf_counter() - started)
    return {"speed": speed, "texts": texts}


def repeats_in(texts: Sequence[str]) -> list[str]:
    """Words that double the last, and runs of words that came before in a text's start."""
    split = [_WORD.findall(text.lower()) for text in texts]
    doubled = [a == b for words in split for a, b in pairwise(words) if b.isalpha()]
    starts = ([each for each in words if each.isalpha()][:_COMPARED] for words in split)
    runs = [list(zip(*(words[at:] for at in range(_LOOP)), strict=False)) for words in starts]
    looped = 1 - sum(len(set(each)) for each in runs) / sum(map(len, runs))
    return [f"{sum(doubled)} of {len(doubled):,}", f"{looped:.1%}"]


def _change(scores: FolderScores) -> str:
    return "{:+.1%} ({:+.1%} to {:+.1%})".format(scores.loss, *scores.interval)


def _costs(runs: Sequence[Run], folders: dict[str, list[str]]) -> Iterator[list[str]]:
    own, other = folders

    def beside(baseline: Run, run: Run, name: str) -> FolderScores:
        size = len("".join(folders[name]).encode())
        return folder_scores(name, size, *(each.read(folders)[name] for each in (baseline, run)))

    for run in runs[1:]:
        added, tokens = run.name.split("-")
        here, there = (beside(runs[0], run, name) for name in (own, other))
        tuned = [each for each in runs if each.name == f"0-{tokens}" and each is not run]
        fair = _change(beside(tuned[0], run, own)) if tuned else ""
        saved = f"{here.ids_saved:.1%}, {there.ids_saved:.1%}"
        yield [added, tokens, saved, _change(here), fair, _change(there)]


def _speeds(runs: Sequence[Run], prompts: Sequence[str]) -> Iterator[list[str]]:
    yield ["the corpus itself", "", "", *repeats_in(prompts)]
    starts = [cut_to(text, _PROMPT_SIZE) for text in prompts]
    for program in ("transformers", "llama_server"):
        found = [r.kept(program, partial(getattr(r, f"in_{program}"), starts)) for r in runs]
        for run, own in zip(runs, found, strict=True):
            speed = f"{own['speed']:.0f} ({own['speed'] / found[0]['speed']:.2f}×)"
            yield [run.name, program.replace("_", "-"), speed, *repeats_in(own["texts"])]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.prose", description=__doc__)
    parser.add_argument("model", help="a name or a folder")
    parser.add_argument("corpus", type=Path, help="a folder with train/ and test/")
    parser.add_argument("other", type=Path, help="another, which it is not grown for")
    parser.add_argument("runs", nargs="*", help="each as IDS_TO_ADD-IDS_TO_TRAIN_ON")
    parser.add_argument("--work", required=True)
    parser.add_argument("--by-count", action="store_true", help="extend without --model")
    parser.add_argument("--passages", type=int, default=40)
    parser.add_argument("--only", action="store_true", help="train and read, and print nothing")
    parser.add_argument("--llama-server", help="also time the original and the first run")
    given = parser.parse_args()
    folders = {
        given.corpus.name: passages_of(given.corpus, given.passages),
        given.other.name: passages_of(given.other, given.passages // 2),
    }
    runs = [Run(name, given) for name in ("original", *given.runs)]
    if given.only:
        for run in runs[1:] or runs:
            run.read(folders)
        return
    own, other = folders
    header = ["New IDs", "Trained on", "IDs saved", own, "over the tuned one", other]
    print_table("Bits per byte over the original's", header, _costs(runs, folders))
    if given.llama_server:
        header = ["Model", "Program", "Bytes a second", "Doubled words", "Repeated runs"]
        print_table("Writing", header, _speeds(runs[:2], folders[own]))


if __name__ == "__main__":
    with loading.quietly():
        main()
