"""Models that grow with their vocabulary."""

import pytest

from tests.stacks.programs import module, tiny_llama
from tests.support import literal_with
from tokstage import Tokenizer, models
from tokstage.errors import VocabularyError

OLD = literal_with("ab", "cd")
NEW = OLD.extended([("special", "<s>"), ("piece", "abcd"), ("piece", "cdx")], 3)


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize(("rows", "grown"), [(263, 266), (264, 272), (320, 320)])
def test_old_rows_stay_and_new_ones_follow_their_parts(tied, rows, grown):
    torch, model = module("torch"), tiny_llama(rows, tie_word_embeddings=tied)
    prompt = torch.tensor([[261, 262, 200]])
    before = model(prompt).logits
    models.grow_embeddings(model, Tokenizer(OLD), Tokenizer(NEW))
    inputs, outputs = model.get_input_embeddings().weight, model.get_output_embeddings().weight
    assert (model.config.vocab_size, len(inputs), len(outputs), inputs is outputs) == (
        *[grown] * 3,
        tied,
    )
    assert torch.allclose(model(prompt).logits[..., :263], before[..., :263], atol=1e-6)
    means = [table[[261, 262]].mean(0) for table in (inputs, outputs)]
    quiet = (means[1] + outputs[[0, 1]].mean(0)) / 2
    assert torch.allclose(outputs[264], quiet)
    assert torch.allclose(inputs[264], quiet if tied else means[0])


def test_a_bias_grows_too():
    module("torch")
    library = module("transformers")
    shape = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    model = library.PhiForCausalLM(library.PhiConfig(vocab_size=263, **shape))
    model.lm_head.bias.data[:] = -7
    models.grow_embeddings(model, Tokenizer(OLD), Tokenizer(NEW), pad_to_multiple_of=64)
    assert model.lm_head.bias.tolist() == [-7] * 320


@pytest.mark.parametrize(
    ("rows", "old", "new", "message"),
    [
        (266, NEW, OLD, "does not descend"),
        (263, literal_with("cd", "ab"), NEW, "does not descend"),
        (262, OLD, NEW, "262 rows"),
    ],
    ids=["backwards", "another", "too few rows"],
)
def test_what_does_not_fit_is_refused_and_changes_nothing(rows, old, new, message):
    model = tiny_llama(rows)
    with pytest.raises(VocabularyError, match=message):
        models.grow_embeddings(model, Tokenizer(old), Tokenizer(new))
    assert len(model.get_input_embeddings().weight) == rows
