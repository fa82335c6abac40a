import pytest

from tests.profiles.adopted.tiny import KINDS, NEW_TEXT, saved
from tokstage import Store


@pytest.fixture(scope="module", params=KINDS)
def grown(request, tmp_path_factory):
    """A folder with each kind of tokenizer, its store after two extensions, and the export."""
    folder = tmp_path_factory.mktemp(request.param)
    store = Store.adopt(folder / "a.db", saved(request.param, folder / "original"))
    store.extend(texts=[NEW_TEXT * 2, NEW_TEXT], add=30)
    store.extend(texts=[NEW_TEXT * 2, NEW_TEXT], add=60, specials=["<|new|>"])
    store.export(folder / "exported", format="transformers")
    return folder


@pytest.fixture
def adopted():
    """Where commands look by default."""
    return Store.adopt("tokstage.db", saved("llama-bpe"))
