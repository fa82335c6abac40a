"""Shared rows: the formula, and the ways in which people train."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.stacks.programs import module, tiny_llama
from tests.support import ROOT, literal_with
from tokstage import Tokenizer, models
from tokstage.errors import ModelError

TOK = Tokenizer(
    literal_with(
        " of", " of the", " the", "he", *(f" {a}{b}" for a in "abcdefghij" for b in "klmnopqr")
    )
)
TEXT = TOK.encode(" of the ak of the, he")

TWO_PROCESSES = """
import torch, torch.distributed as dist, sys
from tests.stacks.test_sharing import TEXT, TOK, models, tiny_llama
rank = int(sys.argv[1])
dist.init_process_group("gloo", "file://" + sys.argv[2], rank=rank, world_size=2)
model = tiny_llama(384, tie_word_embeddings=True)
models.share_rows(model, TOK)
wrapped = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(3):
    batch = torch.tensor([TEXT[rank : rank + 5]])
    wrapped(batch, labels=batch).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
models.fold_rows(model)
torch.save(model.lm_head.weight, f"{rank}.pt")
"""


def train(model, rows, steps=3, autocast=False):
    torch = module("torch")
    optimizer, batch = torch.optim.SGD(model.parameters(), 0.1), torch.tensor(rows)
    for _ in range(steps):
        with torch.autocast("cpu", torch.bfloat16, autocast):
            loss = model(batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def logits(model):
    return model(module("torch").tensor([TEXT])).logits.detach()


def test_rows_and_gradients_are_those_of_the_formula():
    torch, strings = module("torch"), TOK.token_bytes()
    embedding = torch.nn.Embedding(len(strings), 4)
    models.share_rows(embedding, TOK)
    (table,) = embedding.parameters()
    torch.nn.init.normal_(table)
    sharing = [
        [
            t == p or (bool(part) and has(text, part))
            for has in (bytes.startswith, bytes.endswith)
            for p, part in enumerate(strings)
        ]
        for t, text in enumerate(strings)
    ]
    matrix, direction = 0.6 * torch.tensor(sharing).float(), torch.randn(len(strings), 4)
    rows = embedding(torch.arange(len(strings)))
    rows.backward(direction)
    assert torch.allclose(rows, matrix @ table, atol=1e-5)
    assert torch.allclose(table.grad, matrix.T @ direction, atol=1e-4)


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("tied", [True, False])
def test_folding_and_saving_keep_the_logits(tied, autocast):
    torch, model = module("torch"), tiny_llama(384, tie_word_embeddings=tied)
    names, before = list(model.state_dict()), logits(model)
    models.share_rows(model, TOK)
    assert torch.allclose(logits(model), before, atol=1e-5)
    with pytest.raises(ModelError, match="already"):
        models.share_rows(model, TOK)
    train(model, [TEXT], autocast=autocast)
    trained = logits(model)
    assert not torch.allclose(trained, before, atol=1e-2)
    model.save_pretrained("unfolded")
    models.fold_rows(model)
    model.save_pretrained("folded")
    assert (list(model.state_dict()), type(model.lm_head)) == (names, torch.nn.Linear)
    assert (model.lm_head.weight is model.model.embed_tokens.weight) == tied
    for each in (model, *map(type(model).from_pretrained, ("folded", "unfolded"))):
        assert torch.equal(logits(each), trained)


def test_a_bare_embedding_and_head_resume_from_a_state_dict():
    torch = module("torch")

    def made():
        model = torch.nn.Sequential(torch.nn.Embedding(384, 8), torch.nn.Linear(8, 384))
        model[1].weight = model[0].weight
        return model

    first, second, plain, ids = made(), made(), made(), torch.tensor(TEXT)
    for model in (first, second):
        models.share_rows(model[0], TOK, model[1])
    torch.nn.init.normal_(first[0].shared_rows.table)
    second.load_state_dict(first.state_dict())
    assert torch.equal(second[0].shared_rows.table, first[0].shared_rows.table)
    second.load_state_dict(plain.state_dict())
    assert torch.allclose(second(ids), plain(ids), atol=1e-4)
    expected = first(ids)
    models.fold_rows(first[0], first[1])
    assert first[1].weight is first[0].weight
    assert torch.equal(first(ids), expected)


@pytest.mark.parametrize("tied", [True, False])
def test_trainer_resumes_to_the_same_weights(tied):
    torch, library = module("torch"), module("transformers")

    def trained(checkpoint):
        models.share_rows(model := tiny_llama(384, tie_word_embeddings=tied), TOK)
        flags = {
            "max_steps": 4,
            "save_steps": 2,
            "learning_rate": 1e-2,
            "gradient_accumulation_steps": 2,
        }
        arguments = library.TrainingArguments(
            "run", **flags, use_cpu=True, gradient_checkpointing=True
        )
        rows = [{"input_ids": TEXT, "labels": TEXT}] * 32
        library.Trainer(model, arguments, train_dataset=rows).train(checkpoint)
        models.fold_rows(model)
        return logits(model)

    assert torch.allclose(trained(None), trained("run/checkpoint-2"), atol=1e-6)


def test_two_processes_learn_what_one_does_from_both_batches(monkeypatch):
    torch, model = module("torch"), tiny_llama(384, tie_word_embeddings=True)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    command = [sys.executable, "-c", TWO_PROCESSES]
    workers = [subprocess.Popen([*command, rank, Path("meet").resolve()]) for rank in "01"]
    assert [each.wait(300) for each in workers] == [0, 0]
    models.share_rows(model, TOK)
    train(model, [TEXT[:5], TEXT[1:6]])
    assert all(
        torch.allclose(torch.load(f"{rank}.pt"), model.lm_head.weight, atol=1e-6) for rank in "01"
    )
