"""A model with the phrases of `--answers`, beside the same model tuned without them.

    python -m benchmarks.answers MODEL CORPORA DIR --llama-server PROGRAM [--only RUN...]

Each run is trained and scored once, and kept in DIR. `--only signatures/fast-0` does no more than
that, so several can go at once. Without it, all runs are then timed, and the tables printed.
"""

import argparse
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.answer_tasks import SCHEMAS, Record, write_task
from benchmarks.measuring import print_table, ratio_of_rates, seconds_for
from benchmarks.serving import Post, llama_server
from tokstage import Store, Tokenizer, models
from tokstage.chat.messages import Turn, last_turns
from tokstage.chat.templates import CHATML
from tokstage.corpus.finding import find_corpus
from tokstage.formats.model_folder import ModelFolder
from tokstage.models import loading
from tokstage.models.comparing_answers import (
    Answerer,
    Written,
    is_same_answer,
    paired_change,
)
from tokstage.models.loading import chat_format_of, load_tokenizer
from tokstage.options import Reading

RUNS = {
    "signatures": ["tuned-0", "fast-0", "again-0", "compact-0", "tuned-1", "fast-1"],
    "tools": ["tuned-0", "fast-0", "compact-0"],
}
"""`tuned` has no new token. `again` adds the phrases to it, and `compact` trains it further on JSON
with no white space. The number is the seed."""
_MEASURES = {
    "tuned-0": ("transformers", "server", "unseen"),
    "fast-0": ("transformers", "server", "schema", "unseen"),
    "compact-0": ("server",),
}
"""Any other run is scored in transformers alone."""
_SLOTS, _TIMED, _MOST_IDS = 8, 12, 300
_LOOKUP = {"prompt_lookup_num_tokens": 10}
_SERVER_LOOKUPS = {
    "ngram-simple": {"size-n": 3, "size-m": 10},
    "ngram-mod": {"n-match": 6, "n-min": 2, "n-max": 12},
}
"""The first looks in the prompt and the answer so far. The second also remembers other answers."""
_COMPACT, _RESPACING = (",", ":"), 40_000


@dataclass
class Run:
    task: str
    name: str
    given: argparse.Namespace

    @property
    def folder(self) -> Path:
        return Path(self.given.folder, self.task, self.name)

    @property
    def gguf(self) -> Path:
        return self.folder / "model.gguf"

    def data(self, part: str) -> Path:
        return Path(self.given.folder, self.task, f"{part}.jsonl")

    def records(self, part: str) -> list[Record]:
        return list(map(json.loads, self.data(part).read_text(encoding="utf-8").splitlines()))

    def turns(self, part: str) -> list[Turn]:
        model = ModelFolder(self.folder / "model")
        written = chat_format_of(model, load_tokenizer(model), "original")
        return last_turns(find_corpus(self.data(part), Reading()), [written], 10**6)[0][0]

    def train(self) -> None:
        kind, seed = self.name.split("-")
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        chats, template = self.data("train"), "chatml" if self.task == "tools" else "original"
        if kind == "compact":
            chats, template = self._compact_chats_and_template()
        store = Store.adopt(self.folder / "tokstage.db", self.given.model)
        if kind in ("fast", "again"):
            store.extend(chats, add=100, chat_template=template, answers=True)
        tuned = self.folder.with_name(f"tuned-{seed}") / "model"
        models.grow(
            Tokenizer.load(store),
            tuned if kind in ("again", "compact") else self.given.model,
            chats,
            out=self.folder / "model",
            adapter=True,
            chat_template=template,
            seed=int(seed),
            train_tokens=_RESPACING if kind == "compact" else None,
        )
        store.export(self.gguf, format="gguf", model=self.folder / "model")

    def _compact_chats_and_template(self) -> tuple[Path, str]:
        if self.task == "tools":
            source = CHATML.replace('{"name": ', '{"name":').replace(
                ', "arguments": ', ',"arguments":'
            )
            source = source.replace("{}) | tojson", f"{{}}) | tojson(separators={_COMPACT})")
            (template := self.folder / "compact.jinja").write_text(source)
            return self.data("train"), str(template)
        records = self.records("train")
        for answer in (record["messages"][-1] for record in records):
            answer["content"] = json.dumps(json.loads(answer["content"]), separators=_COMPACT)
        (chats := self.folder / "train.jsonl").write_text("\n".join(map(json.dumps, records)))
        return chats, "original"

    @cached_property
    def scores(self) -> dict[str, Any]:
        """The IDs of each answer, and for each measure which answers were exact."""
        if not self.gguf.exists():
            self.train()
        found: dict[str, Any] = {}
        for name in reversed(_MEASURES.get(self.name, ["transformers"])):
            if not (file := self.folder / f"{name}.json").exists():
                measured = self._in_transformers() if name == "transformers" else self._served(name)
                file.write_text(json.dumps(measured))
            found |= json.loads(file.read_text())
        return found

    def answerer(self) -> Answerer:
        return Answerer(ModelFolder(self.folder / "model"), loading.device_named(None))

    def _in_transformers(self) -> dict[str, Any]:
        texts, ids, exact = zip(*self.answerer().answer_all(self.turns("held-out")), strict=True)
        return {"texts": texts, "ids": ids, "transformers": exact}

    def _served(self, name: str) -> dict[str, Any]:
        records = self.records("unseen-key" if name == "unseen" else "held-out")
        more = SCHEMAS[self.task] if name == "schema" else {}
        flags = ["--parallel", str(_SLOTS), "--ctx-size", str(_SLOTS * 1024)]
        flags += ["--threads", "1"] if self.given.only else []
        with (
            llama_server(self.given.llama_server, self.gguf, *flags) as post,
            ThreadPoolExecutor(_SLOTS) as pool,
        ):
            texts, ids, exact = zip(*pool.map(partial(_served, post, **more), records), strict=True)
        return {"texts": texts, "ids": ids, name: exact}


def _served(post: Post, record: Record, **more: Any) -> Written:
    """A call must come parsed. What the server cannot parse is an error there, and wrong here."""
    *asked, expected = record["messages"]
    more |= {"tools": record["tools"]} if "tools" in record else {}
    try:
        reply = post(
            "v1/chat/completions", messages=asked, temperature=0, max_tokens=_MOST_IDS, **more
        )
    except OSError as error:
        return Written(str(error), 0, False)
    text, wanted = map(_content_and_calls, (reply["choices"][0]["message"], expected))
    return Written(text, reply["usage"]["completion_tokens"], is_same_answer(text, wanted))


def _content_and_calls(message: Record) -> str:
    calls = [each["function"] for each in message.get("tool_calls", ())]
    arguments = (each["arguments"] for each in calls)
    texts = (each if isinstance(each, str) else json.dumps(each) for each in arguments)
    return "".join([message["content"] or "", *(each["name"] for each in calls), *texts])


def _share(found: Sequence[bool], baseline: Sequence[bool]) -> str:
    if found is baseline:
        return f"{np.mean(found):.1%}"
    _, (low, high) = paired_change(baseline, found)
    return f"{np.mean(found):.1%} ({100 * low:+.1f} to {100 * high:+.1f})"


def _accuracy(runs: dict[str, Run]) -> Iterator[list[str]]:
    for name, run in runs.items():
        own, baseline = run.scores, runs[f"tuned-{name[-1]}"].scores
        keys = "transformers", "server", "schema", "unseen"
        beside = {"schema": baseline.get("server", ())} | baseline
        shares = [_share(own[key], beside[key]) if key in own else "" for key in keys]
        yield [name, f"{np.mean(own['ids']):.1f}", *shares]


Way = Callable[[int], object]
"""Answers the record with this number."""


def _in_turns(ways: dict[str, Way], warm_up: int) -> dict[str, Any]:
    """The seconds that each way takes on each timed record, after it has answered some others."""
    seconds = [
        [seconds_for(partial(way, at)) for way in ways.values()]
        for at in [*range(_TIMED, _TIMED + warm_up), *range(_TIMED)]
    ]
    return dict(zip(ways, np.transpose(seconds[warm_up:]), strict=True))


def _transformers_ways(run: Run) -> Iterator[tuple[str, Way]]:
    answerer, turns = run.answerer(), run.turns("held-out")
    yield run.name, lambda at: answerer.answer([turns[at]])
    if run.name != "fast-0":
        yield f"{run.name}, lookup", lambda at: answerer.answer([turns[at]], **_LOOKUP)


def _server_ways(run: Run, stack: ExitStack) -> Iterator[tuple[str, Way]]:
    records = run.records("held-out")

    def way(flags: Sequence[str]) -> Way:
        server = llama_server(
            run.given.llama_server, run.gguf, "--parallel", "1", "--ctx-size", "2048", *flags
        )
        post = stack.enter_context(server)
        return lambda at: _served(post, records[at])

    yield run.name, way(())
    for kind, sizes in _SERVER_LOOKUPS.items() if run.name != "fast-0" else ():
        flags = [
            word for key, size in sizes.items() for word in (f"--spec-{kind}-{key}", str(size))
        ]
        yield f"{run.name}, {kind}", way(["--spec-type", kind, *flags])


def _speeds(seconds: dict[str, Any]) -> Iterator[list[str]]:
    answers = {name: [(1, each) for each in own] for name, own in seconds.items()}
    for name, own in seconds.items():
        yield [name, f"{1 / own.mean():.2f}", ratio_of_rates(answers[name], answers["tuned-0"])]


def report(task: str, runs: dict[str, Run]) -> None:
    header = ["Run", "IDs", "transformers", "llama-server", "under a grammar", "unseen key"]
    print_table(f"{task}: exact answers", header, list(_accuracy(runs)))
    timed, header = (
        [runs[f"{kind}-0"] for kind in ("tuned", "fast", "compact")],
        ["Run", "Answers a second", "Ratio"],
    )
    ways = dict(way for run in timed for way in _transformers_ways(run))
    print_table(f"{task}: transformers", header, _speeds(_in_turns(ways, 1)))
    with ExitStack() as stack:
        ways = dict(way for run in timed for way in _server_ways(run, stack))
        print_table(f"{task}: llama-server", header, _speeds(_in_turns(ways, 10)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpora", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--llama-server", required=True)
    parser.add_argument("--only", nargs="+", default=(), metavar="RUN")
    given = parser.parse_args()
    for task, names in RUNS.items():
        if not (given.folder / task).exists():
            write_task(task, given.corpora, given.folder / task)
        runs = {name: Run(task, name, given) for name in names}
        if not given.only:
            report(task, runs)
        for name in (name for name in names if f"{task}/{name}" in given.only):
            print(name, {key: np.mean(v) for key, v in runs[name].scores.items() if key != "texts"})


if __name__ == "__main__":
    main()
