"""Trimmed models in the programs that run them, and in `model compare`."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.profiles.adopted.tiny import NEW_TEXT
from tests.stacks.architectures import BASIC, SEQ2SEQ, TEXT, TIED, Architecture, save
from tests.stacks.originals import NOT_BPE, SOURCES, folder_of
from tests.stacks.programs import auto_tokenizer, installed, llama_server, module
from tests.support import PLAYING, STORY
from tokstage import Store, Tokenizer, models

pytestmark = pytest.mark.filterwarnings("ignore::tokstage.errors.UnknownCharacterWarning")

SHAPE = TEXT | TIED | {"hidden_size": 64, "head_dim": 16, "initializer_range": 0.3}
SEEN = [NEW_TEXT, STORY, PLAYING]
UNSEEN = [
    "Photosynthesis converts sunlight into chemical energy.",
    "Parliament adjourned yesterday without agreement.",
    "Die Würde des Menschen ist unantastbar.",
    "Все люди рождаются свободными, తెలుగు 🦉",
]
IN_TRANSFORMERS = """
import json, sys, transformers
texts = json.load(sys.stdin)
both = map(transformers.AutoTokenizer.from_pretrained, ("model", "small"))
print(json.dumps([[(ids, each.decode(ids)) for ids in each(texts).input_ids] for each in both]))
"""


@pytest.fixture(autouse=True)
def _before_any_download():
    installed("the real tokenizers", "makers")


def save_llama(tokenizer):
    source = folder_of(SOURCES[tokenizer](Path("tokenizer")))
    save("LlamaForCausalLM", Architecture(tokenizer, SHAPE), source, "model")


def save_encoder(tokenizer="bert"):
    source = NOT_BPE.get(tokenizer) or SOURCES[tokenizer](Path("tokenizer"))
    name = {"bert": "Bert", "mpnet": "MPNet", "xlm-roberta": "XLMRoberta", "roberta": "Roberta"}
    save(f"{name[tokenizer]}Model", Architecture(tokenizer, BASIC), folder_of(source), "model")


def grow(model, out):
    store = Store.adopt(f"{out}.db", model)
    store.extend(texts=[NEW_TEXT * 3, STORY + NEW_TEXT], add=40)
    models.grow(Tokenizer.load(store), model, texts=[NEW_TEXT * 3], out=out, train_tokens=200)
    return store


def require_served(store, folder):
    """llama-server predicts as transformers does, and reads and writes the same text."""
    tok = Tokenizer.load(store)
    assert models.check(tok, folder).faults == ()
    store.export(f"{folder}.gguf", format="gguf", model=folder)
    ids = tok.encode(NEW_TEXT)
    assert auto_tokenizer(folder)(NEW_TEXT, add_special_tokens=False).input_ids == ids
    model = module("transformers").AutoModelForCausalLM.from_pretrained(folder)
    expected = model(module("torch").tensor([ids])).logits[0, -1].log_softmax(-1)
    with llama_server(f"{folder}.gguf") as post:
        for text in (NEW_TEXT, *UNSEEN):
            assert tok.decode(post("tokenize", content=text)["tokens"]) == text
        assert post("detokenize", tokens=ids)["content"].lstrip(" ") == NEW_TEXT
        # It fails on half a character, which a random model may well write.
        answer = post("completion", prompt=ids, n_predict=1, n_probs=5, grammar="root ::= [a-z]+")
        theirs = post("tokenize", content=NEW_TEXT)["tokens"]
    for each in answer["completion_probabilities"][0]["top_logprobs"]:
        assert each["logprob"] == pytest.approx(expected[each["id"]].item(), abs=0.05)
    return theirs


@pytest.mark.parametrize("tokenizer", ["smollm2", "sentencepiece"])
def test_a_trimmed_model_is_adopted_extended_grown_and_served(tokenizer):
    save_llama(tokenizer)
    trimmed = models.trim("model", texts=SEEN, out="small")
    store = grow("small", "grown")
    assert trimmed.after.ids < store.info().vocab_size < trimmed.before.ids / 2
    require_served(store, "grown")
    changes = json.loads(Path("grown/tokstage.json").read_text())["changes"]
    assert [each["command"].split()[2] for each in changes] == ["trim", "grow"]


@pytest.mark.parametrize("tokenizer", ["smollm2", "llama3", "sentencepiece"])
def test_a_grown_model_is_trimmed_and_served_with_its_phrases(tokenizer):
    save_llama(tokenizer)
    store = grow("model", "grown")
    models.trim("grown", texts=SEEN, out="small")
    ids, new_ids = Tokenizer.load(store).encode(NEW_TEXT), np.load("small/id_map.npy")
    assert max(ids) >= Tokenizer.load(store, 1).vocab_size
    small = Store.adopt("small.db", "small")
    assert Tokenizer.load(small).encode(NEW_TEXT) == new_ids[ids].tolist()
    before = require_served(store, "grown")
    assert require_served(small, "small") == new_ids[before].tolist()


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("tokenizer", ["bert", "mpnet", "xlm-roberta", "roberta"])
def test_transformers_reads_a_trimmed_encoder_without_tokstage(tokenizer, version):
    python = installed(f"transformers {version}", f"transformers-{version}/bin/python")
    save_encoder(tokenizer)
    models.trim("model", texts=SEEN, out="small")
    texts = json.dumps(SEEN + UNSEEN)
    done = subprocess.run(
        [python, "-c", IN_TRANSFORMERS], input=texts.encode(), capture_output=True
    )
    assert done.returncode == 0, done.stderr[-500:]
    before, after = json.loads(done.stdout)
    assert [text for _, text in after] == [text for _, text in before]
    for (old, _), (new, _) in zip(before[: len(SEEN)], after, strict=False):
        assert np.load("small/id_map.npy")[old].tolist() == new


def test_encoders_are_compared_by_their_vectors(cli):
    library = module("sentence_transformers")
    save_encoder()
    models.trim("model", texts=UNSEEN[:1], out="small")
    (scores,) = models.compare("model", "small", texts=UNSEEN).folders
    old, new = (library.SentenceTransformer(each).encode(UNSEEN) for each in ("model", "small"))
    cosines = library.util.pairwise_cos_sim(old, new)
    nearest = [library.util.cos_sim(each, each).fill_diagonal_(-1).argmax(1) for each in (old, new)]
    assert scores.passages == len(UNSEEN)
    assert scores.mean_cosine == pytest.approx(cosines.mean().item(), abs=1e-5)
    assert scores.worst_cosine == pytest.approx(cosines.min().item(), abs=1e-5)
    assert scores.same_neighbour == (nearest[0] == nearest[1]).float().mean().item()
    assert scores.original_ids < scores.changed_ids

    compare = ["model", "compare", "model", "small", "-", "--max-loss=0"]
    assert "1.00000" in cli(*compare, input=UNSEEN[0]).stdout
    assert "trim it on more such text" in cli(*compare, input=UNSEEN[1], code=1).stderr
    Path("prompts.txt").write_text("Hello\n")
    message = cli(*compare, "--prompts=prompts.txt", input=UNSEEN[0], code=2).stderr
    assert "write no text" in message


@pytest.mark.parametrize(
    ("name", "architecture", "source", "warning"),
    [
        ("GPT2ForSequenceClassification", Architecture("", BASIC), "openai-community/gpt2", ""),
        ("BertForMaskedLM", Architecture("", BASIC), NOT_BPE["bert"], ""),
        ("T5ForConditionalGeneration", Architecture("", SEQ2SEQ), NOT_BPE["t5"], "only how"),
    ],
)
def test_other_models_are_compared_by_their_last_layer(cli, name, architecture, source, warning):
    save(name, architecture, folder_of(source), "model")
    models.trim("model", texts=SEEN, out="small")
    done = cli("model", "compare", "model", "small", "-", "--json", input=NEW_TEXT)
    assert json.loads(done.stdout)["folders"][0]["mean_cosine"] == pytest.approx(1)
    assert (warning in done.stderr, bool(done.stderr)) == (True, bool(warning))


def test_clip_still_finds_the_end_of_a_text_though_its_config_leaves_that_id_out():
    name = "CLIPTextModel"
    tokenizer = auto_tokenizer(folder_of(SOURCES["gpt2"](None)))
    end = module("transformers").CLIPTextConfig().eos_token_id
    save(name, Architecture("", BASIC), folder_of(SOURCES["gpt2"](None)), "model")
    config = json.loads(Path("model/config.json").read_text())
    Path("model/config.json").write_text(
        json.dumps({key: value for key, value in config.items() if "token_id" not in key})
    )
    models.trim("model", texts=SEEN, out="small")
    ids = [*tokenizer(NEW_TEXT).input_ids[:20], end]
    before, after = (
        getattr(module("transformers"), name)
        .from_pretrained(folder)(module("torch").tensor([row]))
        .pooler_output
        for folder, row in (("model", ids), ("small", np.load("small/id_map.npy")[ids].tolist()))
    )
    assert before.tolist() == after.tolist()


def test_a_trimmed_causal_model_is_no_worse_on_its_corpus():
    """It has the same logits, and fewer wrong tokens among which to share the odds."""
    save_llama("smollm2")
    models.trim("model", texts=SEEN, out="small")
    (scores,) = models.compare("model", "small", texts=[NEW_TEXT]).folders
    assert (scores.ids_saved, scores.loss < 0) == (0, True)
