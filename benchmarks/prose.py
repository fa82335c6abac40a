"""Grows a model on prose, and sets it beside the original and the original tuned alike.

Each run is kept under `--work`, so the command can be repeated, or shared out with `--only`.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import regex

from benchmarks.measuring import print_table, ratio_of_rates
from benchmarks.serving import llama_server
from tokstage import Store, Tokenizer, models
from tokstage.corpus.finding import find_corpus
from tokstage.counts.sample import passages_by_folder
from tokstage.models import loading
from tokstage.models.comparing import PASSAGE_SIZE, cut_to, passages_in
from tokstage.models.scores import FolderScores, bits_of, folder_scores
from tokstage.models.source import source_named
from tokstage.options import Reading

_PROMPTS, _PROMPT_SIZE, _WRITTEN_IDS = 40, 200, 96
_SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 1.0}
_WORD = regex.compile(r"\p{Han}|[^\W\d_\p{Han}]+|\S")
_LOOP, _COMPARED = 4, 32  # words

Write = Callable[[str, int], str]
"""From a prompt and a seed."""
Written = tuple[str, float]
"""A text, and the seconds that it took."""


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
                ids = np.array([opening, *loading.plain_ids(tokenizer, text)])
                return bits_of(model, ids, np.arange(len(ids)) > 0, self.name)

            return {name: list(map(bits, texts)) for name, texts in folders.items()}

        return dict(self.kept("bits", measure))

    @contextmanager
    def in_transformers(self) -> Iterator[Write]:
        model, tokenizer = self.loaded()

        def write(prompt: str, seed: int) -> str:
            inputs = tokenizer(prompt, return_tensors="pt").to(model.device)
            with loading.seeded(model.device, seed), loading.without_warnings():
                (row,) = model.generate(
                    **inputs, max_new_tokens=_WRITTEN_IDS, do_sample=True, **_SAMPLING
                )
            return str(tokenizer.decode(row[inputs.input_ids.shape[1] :], skip_special_tokens=True))

        yield write

    @contextmanager
    def in_llama_server(self) -> Iterator[Write]:
        self.store.export(gguf := self.folder / "model.gguf", format="gguf", model=self.model())
        settings = {"n_predict": _WRITTEN_IDS, "min_p": 0, "cache_prompt": False, **_SAMPLING}
        with llama_server(self.given.llama_server, gguf, "--parallel", "1") as post:
            ask = partial(post, "completion", **settings)
            yield lambda prompt, seed: ask(prompt=prompt, seed=seed)["content"]

    def tuned_among(self, runs: Sequence["Run"]) -> list["Run"]:
        """The one that was trained alike with no new token, if it is there."""
        name = "0-" + self.name.partition("-")[2]
        return [each for each in runs if each.name == name and each is not self]


def _written(runs: Sequence[Run], program: str, prompts: Sequence[str]) -> list[list[Written]]:
    """For each run and prompt. The models take turns."""
    found: list[list[Written]] = [[] for _ in runs]
    with ExitStack() as stack:
        writers = [stack.enter_context(getattr(run, f"in_{program}")()) for run in runs]
        for seed, prompt in enumerate([prompts[0], *prompts]):
            for own, write in zip(found, writers, strict=True):
                started = time.perf_counter()
                own.append((write(prompt, seed), time.perf_counter() - started))
    return [own[1:] for own in found]  # the first warms up


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def doubled_words(text: str) -> tuple[int, int]:
    """Those that are the same as the one before, and all."""
    doubled = [a == b for a, b in pairwise(_words(text)) if b.isalpha()]
    return sum(doubled), len(doubled)


def repeated_runs(text: str) -> tuple[int, int]:
    """Those that came before, and all. Only the start counts, since a longer text has more."""
    words = [each for each in _words(text) if each.isalpha()][:_COMPARED]
    runs = list(zip(*(words[at:] for at in range(_LOOP)), strict=False))
    return len(runs) - len(set(runs)), len(runs)


def _repeats(texts: Sequence[str]) -> list[str]:
    doubled, runs = (np.sum(list(map(each, texts)), 0) for each in (doubled_words, repeated_runs))
    return ["{} of {:,}".format(*doubled), f"{runs[0] / runs[1]:.1%}"]


def _change(scores: FolderScores) -> str:
    return "{:+.1%} ({:+.1%} to {:+.1%})".format(scores.loss, *scores.interval)


def _costs(runs: Sequence[Run], folders: dict[str, list[str]]) -> Iterator[list[str]]:
    own, other = folders

    def beside(baseline: Run, run: Run, name: str) -> FolderScores:
        size = len("".join(folders[name]).encode())
        return folder_scores(name, size, *(each.read(folders)[name] for each in (baseline, run)))

    for run in runs[1:]:
        here, there = (beside(runs[0], run, name) for name in (own, other))
        tuned = run.tuned_among(runs)
        fair = _change(beside(tuned[0], run, own)) if tuned else ""
        saved = f"{here.ids_saved:.1%}, {there.ids_saved:.1%}"
        yield [*run.name.split("-"), saved, _change(here), fair, _change(there)]


def _writing(runs: Sequence[Run], passages: Sequence[str]) -> Iterator[list[str]]:
    yield ["the corpus itself", "", "", "", *_repeats(passages), ""]
    prompts = [cut_to(text, _PROMPT_SIZE) for text in passages[:_PROMPTS]]
    for program in ("transformers", "llama_server"):
        measure = partial(_written, runs, program, prompts)
        found = runs[1].kept(f"{program}-of-{len(runs)}", measure)
        speeds = [[(len(text.encode()), seconds) for text, seconds in own] for own in found]
        loops = [[repeated_runs(text) for text, _ in own] for own in found]
        for run, own, speed, loop in zip(runs, found, speeds, loops, strict=True):
            rate = f"{np.divide(*np.sum(speed, 0)):.0f}"
            faster, more = ratio_of_rates(speed, speeds[0]), ratio_of_rates(loop, loops[0])
            repeats = _repeats([text for text, _ in own])
            yield [run.name, program.replace("_", "-"), rate, faster, *repeats, more]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.prose", description=__doc__)
    parser.add_argument("model", help="a name or a folder")
    parser.add_argument("corpus", type=Path, help="a folder with train/ and test/")
    parser.add_argument("other", type=Path, help="another, which it is not grown for")
    parser.add_argument("runs", nargs="*", help="each as IDS_TO_ADD-IDS_TO_TRAIN_ON")
    parser.add_argument("--work", required=True)
    parser.add_argument("--by-count", action="store_true", help="extend without --model")
    parser.add_argument("--passages", type=int, default=120)
    parser.add_argument("--only", action="store_true", help="train and read, and print nothing")
    parser.add_argument("--llama-server", help="also time the first run, beside its baselines")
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
        header = [
            "Model",
            "In",
            "Bytes a second",
            "Ratio",
            "Doubled words",
            "Repeated runs",
            "Ratio",
        ]
        writers = [*runs[:2], *runs[1].tuned_among(runs)]
        print_table("Writing", header, _writing(writers, folders[own]))


if __name__ == "__main__":
    with loading.quietly():
        main()
