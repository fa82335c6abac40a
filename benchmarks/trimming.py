"""Trims three real models, and prints their size, their quality on held-out text, and the cost."""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import Cost, command_cost, median_costs, print_table, process_cost
from tokstage import Store, Tokenizer, models
from tokstage.models.source import source_named

# It cannot choose tokens, so it is given ours, and reads no corpus.
_SKELETOKEN = """
import sys, numpy, skeletoken, transformers
from skeletoken.external.transformers import reshape_embeddings
_, folder, id_map, out = sys.argv
tokenizer = skeletoken.TokenizerModel.from_pretrained(folder + "/tokenizer.json")
new_ids = numpy.load(id_map)
tokenizer = tokenizer.remove_tokens_from_vocabulary(
    [name for name, id in tokenizer.vocabulary.items() if new_ids[id] < 0]
)
kind = getattr(transformers, transformers.AutoConfig.from_pretrained(folder).architectures[0])
reshape_embeddings(kind.from_pretrained(folder, dtype="auto"), tokenizer).save_pretrained(out)
tokenizer.to_transformers().save_pretrained(out)
"""


class Case(NamedTuple):
    model: str
    corpora: tuple[str, ...]
    other: str
    """A corpus that it is not trimmed for."""


CASES = {
    "minilm": Case(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", ("novels", "docs"), "udhr"
    ),
    "mbert": Case("google-bert/bert-base-multilingual-cased", ("zh",), "docs"),
    "smollm2": Case("HuggingFaceTB/SmolLM2-135M", ("docs",), "novels"),
}
_ADDED = 1000


def _weight_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.glob("*.safetensors"))


class Run:
    def __init__(self, case: Case, arguments: argparse.Namespace, scratch: Path) -> None:
        self.case, self.arguments, self.scratch = case, arguments, scratch
        self.source = source_named(case.model).path
        self.train = [arguments.corpora / name / "train" for name in case.corpora]

    def costs(self) -> list[object]:
        out, small = self.scratch / "out", self.scratch / "small"
        models.trim(self.source, self.train, out=small)

        def ours() -> Cost:
            shutil.rmtree(out, ignore_errors=True)
            return command_cost("model", "trim", self.source, *self.train, "--out", out)

        def theirs() -> Cost:
            shutil.rmtree(out, ignore_errors=True)
            return process_cost("-c", _SKELETOKEN, self.source, small / "id_map.npy", out)

        trials = {"ours": ours} | ({} if self.arguments.alone else {"skeletoken": theirs})
        costs = median_costs(trials, 3)
        times_file = costs["ours"].mebibytes * 2**20 / _weight_bytes(self.source)
        return [self.case.model, costs["ours"], f"{times_file:.2f}", costs.get("skeletoken", "")]

    def quality(self) -> Iterator[list[object]]:
        small = self.scratch / "small"
        trimmed = models.trim(self.source, self.train, out=small)
        yield self._row(f"estimate {trimmed.expected_share:.2%}", small, trimmed.after.ids)

    def grown(self) -> Iterator[list[object]]:
        """Both stay within the original's size. A head of its own doubles each row's cost."""
        ids = models.trim(self.source, self.train, dry_run=True).before.ids
        for name, size in (("tied", None), ("untied", ids // 2 - _ADDED)):
            small, grown = self.scratch / f"small-{name}", self.scratch / f"grown-{name}"
            trimmed = models.trim(self.source, self.train, out=small, vocab_size=size)
            if size:
                yield self._row(f"--vocab-size {size}", small, trimmed.after.ids)
            store = Store.adopt(self.scratch / f"{name}.db", small)
            store.extend(self.train, add=_ADDED)
            tok, tokens = Tokenizer.load(store), self.arguments.train_tokens
            models.grow(
                tok, small, self.train, out=grown, adapter=False, tied=not size, train_tokens=tokens
            )
            yield self._row(f"grown, {name}", grown, tok.vocab_size)

    def _row(self, name: str, folder: Path, ids: int) -> list[object]:
        # Only here, since `costs` must also run with no torch.
        from tokstage.models.comparing import ModelComparison
        from tokstage.models.comparing_vectors import VectorComparison

        names = (*self.case.corpora, self.case.other)
        tests = [self.arguments.corpora / each / "test" for each in names]
        found = models.compare(self.source, folder, tests, passages=self.arguments.passages)
        if isinstance(found, VectorComparison):
            cells = [
                f"cosine {each.mean_cosine:.5f}, worst {each.worst_cosine:.3f}, neighbour "
                f"{each.same_neighbour:.1%}, IDs {each.changed_ids / each.original_ids - 1:+.2%}"
                for each in found.folders
            ]
        else:
            assert isinstance(found, ModelComparison)
            cells = [
                "bits {:+.2%} ({:+.2%} to {:+.2%}), IDs {:+.2%}".format(
                    each.loss, *each.interval, -each.ids_saved
                )
                for each in found.folders
            ]
        by_name = "; ".join(f"{name}: {cell}" for name, cell in zip(names, cells, strict=True))
        size = _weight_bytes(folder) / _weight_bytes(self.source)
        return [f"{self.case.model}, {name}", ids, f"{size:.1%}", by_name]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.trimming", description=__doc__)
    parser.add_argument("table", choices=["costs", "quality", "grown"])
    parser.add_argument("corpora", type=Path, help="holds a folder for each, with train/ and test/")
    parser.add_argument("--models", nargs="+", choices=CASES)
    parser.add_argument("--passages", type=int, default=256)
    parser.add_argument("--train-tokens", type=int, default=150_000)
    parser.add_argument("--alone", action="store_true", help="no skeletoken, which needs torch")
    parser.add_argument("--keep", help="a new folder, in which the models stay")
    arguments = parser.parse_args()

    def rows() -> Iterator[list[object]]:
        for name in arguments.models or (["smollm2"] if arguments.table == "grown" else CASES):
            with tempfile.TemporaryDirectory() as scratch:
                run = Run(CASES[name], arguments, Path(arguments.keep or scratch, name))
                if arguments.table == "costs":
                    yield run.costs()
                else:
                    yield from run.grown() if arguments.table == "grown" else run.quality()

    header = ["Model", "IDs", "Size", "On held-out text"]
    if arguments.table == "costs":
        header = ["Model", "`model trim`", "Times its weight file", "skeletoken"]
    print_table(f"Trimming: {arguments.table}", header, rows())


if __name__ == "__main__":
    main()
