"""Loads a model or its tokenizer in transformers, and turns what goes wrong into one message."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import transformers

from tokstage.chat.rendering import ChatFormat, ChatMode
from tokstage.chat.templates import ChatTemplate
from tokstage.errors import ModelError, OptionError
from tokstage.extras import optional_module
from tokstage.formats.model_folder import ModelFolder
from tokstage.formats.tokenizer_files import CONFIG
from tokstage.vocabulary import templates_by_name

_CAUSAL = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")


def _torch() -> Any:
    """Growing with no corpus does without it."""
    return optional_module("torch", "models")


def device_named(name: str | None) -> Any:
    """By default a GPU, if there is one."""
    torch = _torch()
    try:
        found = (
            torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
        )
        return torch.zeros(1, device=name or found).device
    except (AssertionError, ImportError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise OptionError(f"--device {name} cannot be used: {cause}. Try cpu or cuda.") from None


def is_fast_in_bfloat16(device: Any) -> bool:
    torch = _torch()
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def why_not_causal(folder: ModelFolder) -> str | None:
    """It goes on from the folder's name."""
    if folder.find("modules.json"):
        return "is a model of sentence-transformers"
    is_causal = folder.architecture.endswith(_CAUSAL) or not folder.architecture
    if not is_causal or folder.config.get("is_encoder_decoder"):
        return f"is a {folder.architecture}, and no causal model"
    return None


def load_to_run(folder: ModelFolder, device: Any, dtype: str = "auto") -> Any:
    """A causal model. `auto` is bfloat16 only if it was saved so and the device is fast at that."""
    if obstacle := why_not_causal(folder):
        raise ModelError(f"{folder.path} {obstacle}. Give a model that writes text.")
    if dtype == "auto":
        is_narrow = folder.embedding and folder.embedding.dtype == "BF16"
        dtype = "bfloat16" if is_narrow and is_fast_in_bfloat16(device) else "float32"
    with explained(folder), quietly():
        kind = getattr(transformers, folder.architecture, transformers.AutoModelForCausalLM)
        model, found = kind.from_pretrained(
            folder.path,
            dtype=dtype,
            trust_remote_code=False,
            output_loading_info=True,
        )
    if missing := sorted(found["missing_keys"]):
        raise ModelError(f"{folder.path} lacks the weights {missing[0]}. Fetch it again.")
    return model.to(device).eval().requires_grad_(False)


def load_tokenizer(folder: ModelFolder) -> Any:
    """As its tokenizer.json says, whatever class AutoTokenizer would put in its place."""
    kind = transformers.PreTrainedTokenizerFast if folder.tokenizer else transformers.AutoTokenizer
    with explained(folder):
        return kind.from_pretrained(folder.path, trust_remote_code=False)


def load_auto_tokenizer(folder: ModelFolder) -> Any:
    """No code in the folder is run, so a tokenizer that has its own is taken from its file."""
    if "auto_map" in folder.read(CONFIG):
        return load_tokenizer(folder)
    with explained(folder):
        return transformers.AutoTokenizer.from_pretrained(folder.path, trust_remote_code=False)


def roles_of(tokenizer: Any) -> dict[str, str]:
    return {role: str(text) for role, text in tokenizer.special_tokens_map.items()}


def chat_format_of(
    folder: ModelFolder, tokenizer: Any, name: str, mode: ChatMode = "answers"
) -> ChatFormat:
    """`original` is the model's own template."""
    roles = roles_of(tokenizer)
    specials = [each.content for each in tokenizer.added_tokens_decoder.values() if each.special]
    if name != "original":
        return ChatFormat([ChatTemplate(name, roles)], specials, mode)
    own = templates_by_name(folder.chat_template)
    if not own.get("default"):
        raise OptionError(f"{folder.path} has no template. Give --chat-template chatml, or a file.")
    sources = filter(None, map(own.get, ("default", "tool_use")))
    return ChatFormat([ChatTemplate(name, roles, each) for each in sources], specials, mode)


def require_finite(values: Any, subject: str) -> None:
    if values.isnan().any() or values.isposinf().any():
        raise ModelError(
            f"{subject} gives numbers that are not finite, such as NaN. Check the model's weights."
        )


@contextmanager
def within_memory(device: Any) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # a processor's has no class of its own
        if not (isinstance(error, _torch().OutOfMemoryError) or "allocate memory" in str(error)):
            raise
        raise ModelError(
            f"There is not enough memory on {device}. Free some, or use a larger device. To grow "
            "a model, a lower --batch-size needs less."
        ) from None


def load_config(folder: ModelFolder) -> Any:
    with explained(folder):
        return transformers.AutoConfig.from_pretrained(folder.path, trust_remote_code=False)


def context_of(model: Any) -> int:
    """A model's config will do too."""
    config = getattr(model, "config", model).get_text_config()
    return getattr(config, "max_position_embeddings", None) or 1 << 20


def opening_of(model: Any, tokenizer: Any) -> int:
    """The ID that a text is read after. A model's config will do too."""
    own = getattr(getattr(model, "config", model).get_text_config(), "bos_token_id", None)
    ends = [id for id in (tokenizer.bos_token_id, own, tokenizer.eos_token_id) if id is not None]
    return int(ends[0] if ends else plain_ids(tokenizer, "\n")[-1])


def plain_ids(tokenizer: Any, text: str) -> list[int]:
    options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    return list(tokenizer(text, **options)["input_ids"])


def own_writing(
    model: Any, first: int, shape: tuple[int, int], seed: int, seconds: float = math.inf
) -> Any:
    """So many passages of so many IDs, each from the ID `first`, or shorter ones if the time runs
    out. They stand for text in general."""
    torch, (passages, length) = _torch(), shape
    openings = torch.full((passages, 1), first, device=model.device)
    with seeded(model.device, seed):
        return model.generate(
            openings,
            attention_mask=torch.ones_like(openings),
            do_sample=True,
            min_new_tokens=length - 1,
            max_new_tokens=length - 1,
            max_time=seconds,
            pad_token_id=first,
        )


@contextmanager
def seeded(device: Any, seed: int) -> Iterator[None]:
    """The caller's own random numbers go on afterwards as they would have."""
    torch = _torch()
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed % 2**63)
        yield


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' own progress bars."""
    logging = transformers.utils.logging
    was_on = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if was_on:
            logging.enable_progress_bar()


@contextmanager
def without_warnings() -> Iterator[None]:
    """Such as its long report of a head that is left out on purpose."""
    logging = transformers.utils.logging
    level = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(level)


@contextmanager
def explained(folder: ModelFolder) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # its errors share no base
        cause = (str(error).splitlines() or [type(error).__name__])[0].rstrip(".")
        raise ModelError(f"transformers cannot load {folder.path}: {cause}.") from error
