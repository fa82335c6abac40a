"""lm-evaluation-harness on a grown model, with choices that a phrase joins to their question."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.stacks.programs import module
from tests.stacks.test_model_grow import TEXTS, loaded, prepared
from tokstage import Tokenizer, models

QUESTIONS = ["We saw a", "We saw it."]
CHOICES = ["wombat", "wombat again", "quokka"]
TASK = {
    "task": "animals",
    "dataset_path": "json",
    "dataset_kwargs": {"data_files": {"test": "animals.jsonl"}},
    "test_split": "test",
    "output_type": "multiple_choice",
    "doc_to_text": "question",
    "doc_to_choice": CHOICES,
    "doc_to_target": 0,
    "metric_list": [{"metric": "acc"}],
}


def harness_scores():
    """For each question, the harness's log-likelihood of each choice."""
    flags = "--model tokstage --model_args pretrained=grown --tasks animals.yaml --device cpu"
    flags += " --log_samples --output_path results"
    subprocess.run([sys.executable, "-m", "tokstage.interop.lm_eval", *flags.split()], check=True)
    (samples,) = Path("results").rglob("samples_*.jsonl")
    records = map(json.loads, samples.read_text().splitlines())
    return [[float(score) for score, _ in record["filtered_resps"]] for record in records]


@pytest.mark.parametrize("profile", ["smollm", "mistral"])
def test_each_choice_is_scored_whole(profile, monkeypatch):
    torch, _, store = module("torch"), module("lm_eval"), prepared(profile)
    store.extend(texts=[f"{number} a wombat" for number in range(9)], add=9)
    tok = Tokenizer.load(store)
    models.grow(tok, "model", texts=TEXTS, out="grown", train_tokens=400)
    monkeypatch.setenv("HF_DATASETS_CACHE", "cache")
    Path("animals.yaml").write_text(json.dumps(TASK))
    Path("animals.jsonl").write_text("\n".join(json.dumps({"question": q}) for q in QUESTIONS))
    theirs, model = module("transformers").AutoTokenizer.from_pretrained("grown"), loaded("grown")

    def expected(question, choice):
        known, ids = theirs.encode(question), tok.encode(f"x {choice}")[len(tok.encode("x")) :]
        assert tok.decode(known + ids) == f"{question} {choice}"
        predicted = model(torch.tensor([known + ids])).logits[0, len(known) - 1 :].log_softmax(-1)
        return pytest.approx(predicted[range(len(ids)), ids].sum().item(), abs=1e-3)

    right = [[expected(question, choice) for choice in CHOICES] for question in QUESTIONS]
    assert harness_scores() == right
    assert len(tok.encode("We saw a wombat")) <= len(tok.encode("We saw a"))  # nothing is left
