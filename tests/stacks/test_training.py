"""A run of `model grow`: its held-out result, its log, its checkpoint and what it reads."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.profiles.adopted.tiny import NEW_TEXT, write_chats
from tests.stacks.programs import module
from tests.stacks.test_model_grow import loaded, prepared
from tests.support import STORY
from tokstage import Store, Tokenizer, models
from tokstage.errors import CorpusError

WORDS = (STORY + NEW_TEXT).split()
GROW = "model", "grow", "model", "corpus", "--train-tokens=4000"

KILLED = """
import os, signal, sys
from tokstage.commands import main
from tokstage.models import checkpoint

def save_and_die(self, state, at, save=checkpoint.Checkpoint.save):
    save(self, state, at)
    if at.steps == 7:
        os.kill(os.getpid(), signal.SIGKILL)

checkpoint.Checkpoint.save, checkpoint.Checkpoint.is_due = save_and_die, True
main()
"""


def documents(count=40):
    draw = np.random.default_rng(0)
    return [" ".join(draw.choice(WORDS, 30)) for _ in range(count)]


@pytest.fixture
def store():
    Path("corpus").mkdir()
    for number, text in enumerate(documents()):
        Path(f"corpus/{number}.txt").write_text(text)
    return prepared("llama-bpe")


@pytest.fixture
def plans(monkeypatch):
    """Of each run."""
    module("torch")
    training, found = module("tokstage.models.training"), []
    run = training.run_training
    monkeypatch.setattr(training, "run_training", lambda p, *a: found.append(p) or run(p, *a))
    return found


def weights_of(folder):
    return Path(folder, "model.safetensors").read_bytes()


def bits_in(folder, tok, texts):
    """By transformers' own loss."""
    torch, model = module("torch"), loaded(folder)
    rows = [torch.tensor([[tok.bos_id, *tok.encode(text)]]) for text in texts]
    nats = sum(model(ids, labels=ids).loss.item() * (ids.numel() - 1) for ids in rows)
    return sum(ids.numel() - 1 for ids in rows), nats / np.log(2)


def require_right(scores, texts, before, after):
    size = len("".join(texts).encode())
    for score, (folder, tok) in [(scores.original, before), (scores.grown, after)]:
        ids, bits = bits_in(folder, tok, texts)
        assert score == (ids, pytest.approx(bits / size, rel=1e-4))


def test_whole_documents_are_held_out_and_the_result_is_theirs(store, plans):
    tok = Tokenizer.load(store)
    scores = models.grow(tok, "model", "corpus", out="grown", train_tokens=4000).held_out
    held, trained = (
        [tok.decode(e.rows[1:]) for e in plans[0].held_out],
        tok.decode(plans[0].data[0]),
    )
    assert sorted(held) == sorted(text for text in documents() if text not in trained)
    assert 2 <= len(held) <= 4
    require_right(scores, held, ("model", Tokenizer.load(store, 1)), ("grown", tok))
    assert scores.interval[0] < scores.loss < scores.interval[1]


def test_the_starts_of_documents_count_for_no_more_than_their_share(store, plans):
    tok, texts = Tokenizer.load(store), [f"{'#' * 400}{number:x<3600}" for number in range(400)]
    models.grow(tok, "model", texts=texts, out="grown", train_tokens=400)
    held_out = "".join(tok.decode(each.rows[1:]) for each in plans[0].held_out)
    comparing = module("tokstage.models.comparing")
    compared = "".join(comparing.passages_in({"corpus": texts}, (), 64)["corpus"])
    for text in (held_out, compared):
        assert text.count("#") / len(text) == pytest.approx(0.1, abs=0.04)


def test_text_opens_with_a_bos_that_only_the_config_names(store, plans):
    tok, file = Tokenizer.load(store), Path("model/tokenizer_config.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"bos_token": None}))  # as Qwen's
    models.grow(tok, "model", "corpus", out="grown", train_tokens=400)
    (plan,) = plans
    openings = {each.rows[0] for each in plan.held_out} | {*next(plan.batches(0)).student[:, 0]}
    assert openings == {tok.bos_id} != {tok.eos_id}


def test_small_documents_do_not_stand_for_large_ones():
    held_out = module("tokstage.models.held_out")
    notes = [(number, 1600) for number in range(40)]
    assert held_out.held_out_documents(notes) == {0, 1, 2, 3}
    assert held_out.held_out_documents([*notes, (98, 400_000), (99, 400_000)]) == set()


def test_few_passages_get_no_interval():
    def summary(passages):
        results = [(10, 50)] * passages, [(8, 51)] * passages
        return module("tokstage.models.scores").folder_scores("a", 99, *results).summary()

    assert (
        summary(8)
        == "20.0% fewer IDs, and +2.00% in bits per byte (95% interval: +2.00% to +2.00%)"
    )
    assert summary(7).endswith("(on too few passages for an interval)")


def test_an_adapter_makes_at_most_four_passes_by_default(store, plans):
    grown = models.grow(Tokenizer.load(store), "model", "corpus", out="grown")
    assert 3.5 < grown.trained_tokens / len(plans[0].data[0]) <= 4


def test_flags_that_could_not_be_honoured_are_refused(cli, store):
    assert "is too large for 4,000" in cli(*GROW, "--out=a", "--batch-size=999", code=2).stderr
    cli(*GROW, "--out=grown")
    store.retire(match="quokka")
    again = "model", "grow", "grown", "corpus", "--out=a", "--dtype=float32"
    assert "There is no new row" in cli(*again, code=2).stderr


def test_of_one_document_its_end_is_held_out(store, plans):
    tok, text = Tokenizer.load(store), " ".join(documents(8)).encode("ascii", "ignore").decode()
    models.grow(tok, "model", texts=[text], out="grown", train_tokens=400)
    held = "".join(tok.decode(each.rows[1:]) for each in plans[0].held_out)
    assert (tok.decode(plans[0].data[0]) + held, len(held)) == (text, len(text) // 10)
    with pytest.raises(CorpusError, match="too short to hold a part of it out"):
        models.grow(tok, "model", texts=["quokka"], out="no")


def test_chats_are_held_out_too_and_only_their_answers_are_measured(store, plans):
    tok, options = Tokenizer.load(store), {"chat_template": "original", "train_tokens": 400}
    scores = models.grow(tok, "model", write_chats(records=30), out="grown", **options).held_out
    held, trained = plans[0].held_out, [each.tolist() for each in plans[0].data[::2]]
    assert len(held) + len(trained) == 30
    assert not any(each.rows.tolist() in trained for each in held)
    assert scores.grown.ids == sum(each.is_counted.sum() for each in held) > 0
    with pytest.raises(CorpusError, match="One chat is too few"):
        models.grow(tok, "model", write_chats(records=1), out="no", **options)


def test_the_summary_the_card_and_the_log_have_the_result(cli, store):
    done = cli(*GROW, "--out=grown")
    found = json.loads(Path("grown/tokstage.json").read_text())["changes"][-1]["held_out"]
    result = f"{found['ids_saved']:.1%} fewer IDs, and {found['loss']:+.2%} in bits per byte ("
    log, card = (Path("grown", name).read_text() for name in ("training.log", "README.md"))
    assert all(result in text for text in (done.stdout, card, log))
    assert re.match(r"Step 1: 384 IDs, 10%, loss \d\.\d+, \d+ min \d\d s left\n", log)
    assert log in done.stderr
    assert not Path("grown.checkpoint").exists()
    assert cli(*GROW, "--out=silent", "--quiet").stderr == ""


def test_an_adapter_learns_the_text_and_rows_alone_do_not(store):
    tok, options = Tokenizer.load(store), {"train_tokens": 20_000}
    default = models.grow(tok, "model", "corpus", out="a", **options)
    alone = models.grow(tok, "model", "corpus", out="b", adapter=False, **options)
    tuned = models.grow(
        Tokenizer.load(store, 1), "model", "corpus", out="c", adapter=True, **options
    )
    assert default.held_out.loss < alone.held_out.loss
    assert (tuned.held_out.ids_saved, tuned.tied) == (0, True)
    assert tuned.held_out.interval[1] < 0
    assert "--no-adapter" in Path("b/README.md").read_text()


def test_past_the_limit_nothing_is_published_and_the_work_is_kept(cli, store, monkeypatch):
    cli(*GROW, "--out=whole")
    message = cli(*GROW, "--out=grown", "--max-loss=-99", code=1).stderr
    assert "past --max-loss. Nothing was published" in message
    assert not Path("grown").exists()
    assert "Held out: " in Path("grown.checkpoint/training.log").read_text()
    monkeypatch.delattr("tokstage.models.training_text.TextStep.__call__")
    cli(*GROW, "--out=grown", "--max-loss=999")
    assert weights_of("grown") == weights_of("whole")


@pytest.mark.parametrize(
    "flags",
    [[], ["--no-adapter", "--tied"], ["--chat-template=original", "--batch-size=1"]],
    ids=["text", "tied rows", "chats"],
)
def test_a_killed_run_goes_on_to_the_same_result(cli, store, flags):
    command = [*GROW, *flags]
    if "--chat-template=original" in flags:
        command[3] = str(write_chats(records=12))
    cli(*command, "--out=whole")
    killed = subprocess.run([sys.executable, "-c", KILLED, *command, "--out=grown"], check=False)
    assert (killed.returncode, Path("grown").exists()) == (-signal.SIGKILL, False)
    assert "from the checkpoint at step 7." in cli(*command, "--out=grown").stderr
    assert weights_of("grown") == weights_of("whole")
    assert Path("grown/training.log").read_text().count("Step 1:") == 1


def test_a_checkpoint_serves_only_its_own_run_and_is_no_part_of_the_corpus(cli, store):
    command = [*GROW, "--out=corpus/grown", "--max-loss=-99"]
    command[3] = "model/../corpus"
    cli(*command, code=1)
    (state,) = Path("corpus/grown.checkpoint").glob("state-*")
    assert "Starting anew" in cli(*command, "--seed=1", code=1).stderr
    assert "Going on" in cli(*command, code=1).stderr
    state.write_bytes(state.read_bytes()[:999])
    assert "is damaged. Delete it" in cli(*command, code=1).stderr
    Path("corpus/more.txt").write_text(STORY)
    assert "Starting anew" in cli(*command, code=1).stderr


def test_a_grown_model_grows_again_and_is_measured_in_its_own_phrases(store, plans):
    first = Tokenizer.load(store)
    models.grow(first, "model", "corpus", out="once", train_tokens=2000)
    texts = [f"{text} {NEW_TEXT[:60]}" for text in documents()]
    store.extend(texts=texts, add=60)
    tok = Tokenizer.load(store)
    grown = models.grow(tok, "once", texts=texts, out="twice", train_tokens=2000)
    held = [tok.decode(each.rows[1:]) for each in plans[1].held_out]
    require_right(grown.held_out, held, ("once", first), ("twice", tok))
    assert (grown.new_rows, models.check(tok, "twice").faults) == (60, ())
    assert len(json.loads(Path("twice/tokstage.json").read_text())["changes"]) == 2
    assert Path("twice/training.log").read_text().count("Held out") == 2


def test_shards_of_an_earlier_version_train_as_their_corpus_does(cli, store):
    cli("shard", "corpus", "--out=shards", "--at=1")
    cli(*GROW, "--out=from-text")
    cli(*GROW[:3], "shards", *GROW[4:], "--out=from-shards")
    assert weights_of("from-shards") == weights_of("from-text")
    cli("shard", write_chats(), "--out=masked", "--chat-template=original", "--loss-mask")
    assert "Give their chats" in cli(*GROW[:3], "masked", "--out=no", code=1).stderr
    assert "Leave --field out" in cli(*GROW[:3], "shards", "--out=no", "--field=a", code=2).stderr


def test_the_batch_size_and_the_type_are_honoured(store, plans):
    options = {"batch_size": 3, "dtype": "bfloat16", "train_tokens": 2000}
    models.grow(Tokenizer.load(store), "model", "corpus", out="grown", **options)
    assert next(plans[0].batches(0)).student.shape == (3, 192)
    assert plans[0].step.runner.model.dtype == module("torch").bfloat16
    assert loaded("grown").dtype == module("torch").float32


def test_a_texts_frequency_goes_on_as_the_model_would(cli, store):
    torch, tok = module("torch"), Tokenizer.load(store, 1)
    ids = tok.encode(" the quokka")
    start, whole = models.Frequencies("model")([tok.decode(ids[:1]), " the quokka"])
    logits = loaded("model")(torch.tensor([[tok.bos_id, *ids]])).logits[0, 1:-1]
    expected = logits.softmax(-1)[range(len(ids) - 1), ids[1:]].double().prod().item()
    assert whole / start == pytest.approx(expected, rel=1e-3)
    assert start == pytest.approx(1 / tok.vocab_size, rel=0.5)  # the model knows nothing
    cli("db", "extend", "corpus", "--add=9", "--model=model")
    assert len(Tokenizer.load(Store.open("tokstage.db")).token_bytes()) == tok.vocab_size + 49


def test_only_an_old_row_that_new_tokens_replace_is_lowered_to_its_share():
    torch, store = module("torch"), prepared("llama-bpe", "untied")
    rows, losses = (module(f"tokstage.models.training_{name}") for name in ("rows", "loss"))
    known = Tokenizer.load(store, 1).vocab_size
    runner = losses.Runner(loaded("model").requires_grad_(False), known)
    last = torch.randn(5000, 32, generator=torch.Generator().manual_seed(0))
    last[:, 0] = 3
    states = losses.States(last, runner.head(last).logsumexp(1), torch.zeros(5000))
    uses = torch.full([known + 2], 9.0)
    uses[known] = 90  # beside 9 + 1 of its first part
    shares = rows._shares_left(uses, [[5, 6], [7, 8]])
    lowered, after = rows._lowered_to(shares, runner, states, rows._directions_of(states).constant)
    assert list(lowered) == [5]
    change = last @ (lowered[5] - runner.head.weight[5])
    assert change.tolist() == pytest.approx([np.log(0.1)] * 5000, rel=0.02)
    runner.head.weight[5] = lowered[5]
    assert torch.allclose(after.known, runner.head(last).logsumexp(1), atol=1e-5)
