"""For every language model of transformers, the right tensors are found, or it is refused."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from tests.stacks.programs import module
from tokstage.errors import ModelError
from tokstage.formats.model_folder import text_config_in
from tokstage.formats.weights import Header, Weights
from tokstage.models.configs import Renumbering

TASKS = ["CAUSAL_LM", "MASKED_LM", "IMAGE_TEXT_TO_TEXT", "SEQ_TO_SEQ_CAUSAL_LM"]


def shapes_of(kind, config):
    with module("torch").device("meta"):
        model = kind(kind.config_class.from_dict(json.loads(json.dumps(config))))
    return {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}


def default_models():
    """Those that can be made with no settings and no other package."""
    library, auto = module("transformers"), module("transformers.models.auto.modeling_auto")
    names = {
        name for task in TASKS for name in getattr(auto, f"MODEL_FOR_{task}_MAPPING_NAMES").values()
    }
    for name in sorted(names):
        with suppress(Exception):
            kind = getattr(library, name)
            config = json.loads(kind.config_class().to_json_string(use_diff=False))
            yield kind, config, shapes_of(kind, config)


@pytest.mark.filterwarnings("ignore")
def test_the_tables_are_the_tensors_that_follow_the_patched_config():
    module("torch")
    is_right = {}
    for kind, config, before in default_models():
        weights = Weights(Path("nowhere"))
        weights.headers = {name: Header(Path(), shape, "F32") for name, shape in before.items()}
        rows = text_config_in(config).get("vocab_size", config.get("vocab_size"))
        embedding = weights.embedding(rows)
        if embedding and embedding.shape[0] == rows:
            with suppress(ModelError):
                tables = weights.tables(rows)
                grown = Renumbering(np.arange(rows), rows + 7, rows, rows + 7).with_sizes(config)
                after = shapes_of(kind, grown)
                changed = {name for name in before if before[name] != after[name]}
                is_right[kind.__name__] = changed == tables.keys()
    assert [name for name in is_right if not is_right[name]] == []
    assert len(is_right) > 300
