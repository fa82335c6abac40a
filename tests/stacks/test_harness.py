"""lm-evaluation-harness on a grown model, with a choice that a phrase joins to its question."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.profiles.adopted.tiny import saved
from tests.stacks.programs import module, tiny_llama
from tests.stacks.test_model_grow import loaded
from tokstage import Store, Tokenizer, models

SHARES = {"wombat": 0.7, "quokka": 0.3}
TASK = {
    "task": "animals",
    "dataset_path": "json",
    "dataset_kwargs": {"data_files": {"test": "animals.jsonl"}},
    "test_split": "test",
    "output_type": "multiple_choice",
    "doc_to_text": "question",
    "doc_to_choice": list(SHARES),
    "doc_to_target": 0,
    "metric_list": [{"metric": "acc"}],
}


def lines(draw, count):
    """After either word, the animals come in their shares."""
    words = draw.choice(["a", "no"], count)
    animals = draw.choice(list(SHARES), count, p=list(SHARES.values()))
    return "".join(f"1 {word} {animal}\n" for word, animal in zip(words, animals, strict=True))


def teach(tok, draw):
    torch, model = module("torch"), tiny_llama(tok.vocab_size, pad_token_id=None)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    for step in range(400):
        optimizer.param_groups[0]["lr"] = 1e-2 * (1 - step / 400)
        batch = torch.tensor([tok.encode(lines(draw, 40), bos=True)[:192]])
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.config.bos_token_id, model.config.eos_token_id = tok.bos_id, tok.eos_id
    model.save_pretrained("model")


def probability_of(ids):
    """Of all but the first."""
    row = module("torch").tensor([ids])
    return np.exp(-loaded("grown")(row, labels=row).loss.item() * (len(ids) - 1))


@pytest.mark.parametrize("kind", ["smollm", "mistral"])
def test_a_choice_is_scored_as_the_model_would_write_it(kind, monkeypatch):
    module("lm_eval")
    store, draw = Store.adopt("a.db", saved(kind)), np.random.default_rng(0)
    store.extend(texts=[f"1 {word}" for word in (*SHARES, "a", "no") * 3], add=30)
    teach(Tokenizer.load(store), draw)
    store.export("model", format="transformers")
    store.extend(texts=[f"{number} a wombat" for number in range(9)], add=1)
    tok = Tokenizer.load(store)
    assert tok.encode("1 a")[-1] not in tok.encode("1 a wombat")
    texts = [lines(draw, 50) for _ in range(60)]
    models.grow(tok, "model", texts=texts, out="grown", train_tokens=20_000)

    monkeypatch.setenv("HF_DATASETS_CACHE", "cache")
    questions = [{"question": f"1 no quokka\n1 {word}"} for word in ("a", "no")]
    Path("animals.jsonl").write_text("\n".join(map(json.dumps, questions)))
    Path("animals.yaml").write_text(json.dumps(TASK))
    flags = "--model_args pretrained=grown --tasks animals.yaml --device cpu"
    flags += " --log_samples --output_path results"
    subprocess.run([sys.executable, "-m", "tokstage.interop.lm_eval", *flags.split()], check=True)
    (samples,) = Path("results").rglob("samples_*.jsonl")
    records = map(json.loads, samples.read_text().splitlines())
    scores = [[float(score) for score, _ in record["filtered_resps"]] for record in records]
    joined, apart = np.exp(scores)
    assert apart == pytest.approx(list(SHARES.values()), abs=0.1)
    assert joined[0] > joined[1]

    question = questions[0]["question"]
    known = module("transformers").AutoTokenizer.from_pretrained("grown").encode(question)
    opening = known[: len(known) - len(tok.encode(question))]
    with_phrase = [*known[:-1], tok.vocab_size - 1]
    asked = probability_of(known) + probability_of(with_phrase)
    wholes = (opening + tok.encode(f"{question} {animal}") for animal in SHARES)
    assert joined == pytest.approx([probability_of(ids) / asked for ids in wholes], rel=1e-3)
