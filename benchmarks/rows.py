"""Grows a pretrained model with `model grow` and in the usual ways, and prints what each costs."""

import argparse
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.measuring import print_table
from tokstage import Store, Tokenizer, models
from tokstage.corpus.finding import find_corpus
from tokstage.models import loading
from tokstage.models.comparing import ModelComparison
from tokstage.models.embeddings import as_table, tables_of
from tokstage.models.row_training import sampled_ids
from tokstage.models.rows import mean_of_parts
from tokstage.models.source import source_named
from tokstage.models.training_loss import Runner
from tokstage.options import Reading
from tokstage.tokenizer import vocabulary_of

_SHAPE = 2, 192  # of a step


def _trained(
    model: Any, known: int, rows: list[Any], ids: Any, seconds: float, rate: float
) -> list[Any]:
    """Next-token training of the new input and output rows, untied, at a rate that decays."""
    runner, rows = (
        Runner(model, known),
        [each.to(model.device).clone().requires_grad_() for each in rows],
    )
    optimizer, draw, started = torch.optim.Adam(rows), np.random.default_rng(0), time.monotonic()
    while (done := (time.monotonic() - started) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = rate * min(2 - 2 * done, 1)
        starts = draw.integers(len(ids) - _SHAPE[1], size=(_SHAPE[0], 1))
        batch = torch.from_numpy(ids[starts + np.arange(_SHAPE[1])]).to(model.device)
        logits, last = runner(runner.embedded(batch[:, :-1], rows[0]))
        logits = torch.cat([logits.float(), runner.finished(last.float() @ rows[1].T)], -1)
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()
    return [each.detach() for each in rows]


def _baselines(
    arguments: argparse.Namespace, store: Store, seconds: float
) -> Iterator[tuple[str, list[Any]]]:
    """The new rows, in and out, of each usual way."""
    tok, known = Tokenizer.load(store), store.info(at=1).vocab_size
    model = loading.load_to_run(folder := source_named(arguments.model), torch.device("cpu"))
    parts = [token.old_ids for token in store.diff(1).tokens]
    means = [torch.from_numpy(mean_of_parts(as_table(t.weight), parts)) for t in tables_of(model)]
    torch.manual_seed(0)
    model.resize_token_embeddings(tok.vocab_size)
    yield "`resize_token_embeddings`", [each.weight[known:].detach() for each in tables_of(model)]
    yield "the mean of a token's parts", means
    corpus = find_corpus(arguments.corpus / "train", Reading())
    ids, _ = sampled_ids(vocabulary_of(tok), corpus, tok.eos_id or 0)
    model = loading.load_to_run(folder, loading.device_named(arguments.device))
    for rate in arguments.rates:
        yield f"next-token training at {rate}", _trained(model, known, means, ids, seconds, rate)


def _with_rows(grown: Path, rows: list[Any], out: Path) -> Path:
    shutil.copytree(grown, out, dirs_exist_ok=True)
    model = loading.load_to_run(source_named(str(grown)), torch.device("cpu"))
    for module, new in zip(tables_of(model), rows, strict=True):
        module.weight.data[-len(new) :] = new
    model.save_pretrained(out)
    return out


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rows", description=__doc__)
    parser.add_argument("model", help="a name or a folder, with no padding in its embedding")
    parser.add_argument("corpus", type=Path, help="a folder with train/ and test/")
    parser.add_argument("other", type=Path, help="another, which it is not grown for")
    parser.add_argument("--add", type=int, default=1000)
    parser.add_argument("--train-tokens", type=int, default=150_000)
    parser.add_argument("--passages", type=int, default=128)
    parser.add_argument(
        "--rates", type=float, nargs="*", default=[1e-3, 3e-3, 1e-2], help="of next-token training"
    )
    parser.add_argument("--device")
    arguments = parser.parse_args()
    tests = [arguments.corpus / "test", arguments.other / "test"]

    def row(name: str, folder: Path) -> list[str]:
        found = models.compare(
            arguments.model, folder, tests, passages=arguments.passages, device=arguments.device
        )
        assert isinstance(found, ModelComparison)
        cells = ["{:+.1%} ({:+.1%} to {:+.1%})".format(p.loss, *p.interval) for p in found.folders]
        return [name, ", ".join(f"{part.ids_saved:.1%}" for part in found.folders), *cells]

    with tempfile.TemporaryDirectory() as scratch, loading.quietly():
        store, grown = Store.adopt(Path(scratch, "a.db"), arguments.model), Path(scratch, "grown")
        store.extend(arguments.corpus / "train", add=arguments.add)
        options = {"train_tokens": arguments.train_tokens, "device": arguments.device}
        done = models.grow(
            Tokenizer.load(store), arguments.model, arguments.corpus / "train", out=grown, **options
        )

        def rows() -> Iterator[list[str]]:
            yield row(f"`model grow`, {done.seconds:.0f} s on {done.device}", grown)
            for name, new in _baselines(arguments, store, done.seconds):
                yield row(name, _with_rows(grown, new, Path(scratch, "other")))

        header = ["New rows", "IDs saved", arguments.corpus.name, arguments.other.name]
        print_table(
            f"Bits per byte over the original's, with {arguments.add:,} new IDs", header, rows()
        )


if __name__ == "__main__":
    main()
