"""Between the objects of transformers and PEFT that a script holds, and the folders that the program reads."""

import hashlib
import importlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._errors import InputError
from .._values import Json

# Scripts often set these, and none changes what a language model computes.
IDLE_SETTINGS = ("use_cache", "dtype", "_name_or_path", "transformers_version", "quantization_config", "pretraining_tp")
PACKED = ("Params4bit", "Int8Params")


def is_name(model: Any) -> bool:
    return isinstance(model, (str, os.PathLike))


def has_adapter(model: Any) -> bool:
    return hasattr(model, "get_base_model")


def base_of(model: Any) -> Any:
    return model.get_base_model() if has_adapter(model) else model


def base_weights(model: Any) -> Json:
    """Under the names that they have without an adapter."""
    if has_adapter(model):
        return dict(importlib.import_module("peft").get_base_model_state_dict(model))
    return dict(model.state_dict())


def own_code_in(model: Any) -> Iterator[str]:
    for name, module in model.named_modules():
        hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
        for code in (type(module), *hooks, *([module.forward] if "forward" in vars(module) else [])):
            package = (getattr(code, "__module__", None) or "").partition(".")[0]
            if package not in ("torch", "transformers", "peft", "bitsandbytes", "accelerate"):
                yield f"{getattr(code, '__name__', code)} in {name or 'the model'}"


def check(model: Any, role: str, trains: bool) -> None:
    if not hasattr(model, "save_pretrained") or not hasattr(model, "named_modules"):
        raise InputError(f"{role} is a {type(model).__name__}. Pass a name, a folder, or a model of transformers.")
    if found := next(own_code_in(model), None):
        raise InputError(f"{role} has code of its own, {found}, which Burnish cannot run. Pass a stock model.")
    if has_adapter(model) and list(model.peft_config) != ["default"]:
        raise InputError(f'{role} must have one adapter, named "default". Save the one that you mean, and name it.')
    if has_adapter(model) and str(getattr(model.peft_config["default"], "init_lora_weights", "")).startswith("pissa"):
        raise InputError(f"PEFT's PiSSA has changed the base of {role}. Load it again, and pass peft_config instead.")
    if getattr(model, "_hf_peft_config_loaded", False):
        raise InputError(f"{role} has an adapter that transformers loaded. Pass that adapter's folder, or a PeftModel.")
    if not has_adapter(model) and any(type(module).__module__.startswith("peft.") for module in model.modules()):
        raise InputError(
            f"{role} has the layers of an adapter in it, as after training with peft_config. "
            "Load it again to start anew, or pass that trainer's model to go on."
        )
    # An adapter's own weights all train, and no others do.
    marks = ("lora_", "modules_to_save", "trainable_tokens_delta")
    for name, weight in model.named_parameters():
        if trains and weight.requires_grad != (not has_adapter(model) or any(mark in name for mark in marks)):
            raise InputError(
                f"{role} has requires_grad={weight.requires_grad} for {name}, which Burnish would not follow. "
                "Choose what to train with freeze_trainable_layers in the config, or with a LoraConfig; "
                "load an adapter with is_trainable=True."
            )


def edits_of(model: Any) -> int:
    """It grows when a weight is changed in place."""
    return 0 if is_name(model) else sum(weight._version for weight in model.parameters())


def settings_of(model: Any) -> tuple[Json, Any]:
    # Only a classifier reads the pad token.
    idle = IDLE_SETTINGS + (("pad_token_id",) if model.can_generate() else ())
    config = {name: value for name, value in model.config.to_dict().items() if name not in idle}
    return config, getattr(getattr(model, "generation_config", None), "eos_token_id", None)


def is_as_published(model: Any) -> bool:
    """Whether loading its name again gives the same weights and settings."""
    base = base_of(model)
    try:
        published = type(base).from_pretrained(base.name_or_path, dtype=base.dtype)
    except (OSError, ValueError, RuntimeError):
        return False
    ours, theirs = base_weights(model), published.state_dict()
    packed = tuple(
        name.replace(".base_layer.", ".") for name, weight in base.named_parameters() if type(weight).__name__ in PACKED
    )
    names = {name for name in (*ours, *theirs) if not name.startswith(packed)}
    return settings_of(base) == settings_of(published) and all(
        name in ours and name in theirs and ours[name].to("cpu", theirs[name].dtype).equal(theirs[name])
        for name in names
    )


def keep_copy(model: Any, parent: Path) -> Path:
    """Named by its content, so that no adapter or checkpoint of an earlier run loses its base."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix=".base-") as scratch:
        staged, digest = Path(scratch, "model"), hashlib.sha256()
        base_of(model).save_pretrained(staged, state_dict=base_weights(model))
        for path in sorted(staged.iterdir()):
            with path.open("rb") as file:
                while piece := file.read(1 << 24):
                    digest.update(piece)
        folder = parent.resolve() / f"base-{digest.hexdigest()[:12]}"
        return folder if folder.exists() else staged.rename(folder)


def copy_tokenizer(source: str, folder: Path) -> None:
    """A folder of a model has its tokenizer, though the object has none."""
    try:
        importlib.import_module("transformers").AutoTokenizer.from_pretrained(source).save_pretrained(folder)
    except (OSError, ValueError):
        return  # The program asks for one if no processing_class brings it.


@dataclass(frozen=True)
class Saved:
    base: str
    adapter: Path | None = None


def hand_over(model: Any, role: str, scratch: Path, output: Path, *, trains: bool = False) -> Saved:
    """Where the program finds a model as the script has it. A base that the script has changed is kept in `output`."""
    if is_name(model):
        return Saved(os.fspath(model))
    check(model, role, trains)
    base = source = base_of(model).name_or_path
    if not source or not is_as_published(model):
        if getattr(base_of(model), "is_quantized", False):
            raise InputError(
                f"{role} is quantised, and differs from {source}. Make the changes to the unquantised model, "
                "and pass that with quantization_config."
            )
        base = str(folder := keep_copy(model, output))
        if source:
            copy_tokenizer(source, folder)
    if not has_adapter(model):
        return Saved(base)
    config = model.peft_config["default"]
    named, config.base_model_name_or_path = config.base_model_name_or_path, base
    try:
        model.save_pretrained(scratch / role, save_embedding_layers=False)
    finally:
        config.base_model_name_or_path = named
    return Saved(base, scratch / role)


def with_tokenizer(reward: Any, tokenizer: Any, parent: Path) -> str:
    """A folder with a reward model and this tokenizer. The model's metrics are named after it."""
    if not is_name(reward) and not hasattr(reward, "save_pretrained"):
        raise InputError("reward_processing_classes has a tokenizer for a function. Put None in its place.")
    model = load(os.fspath(reward), True, {}) if is_name(reward) else reward
    check(model, "a reward model", trains=False)
    folder = parent / (Path(model.name_or_path).name or "model")
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def load(name: str, is_classifier: bool, options: Json) -> Any:
    """As TRL loads a model that is given by name."""
    transformers, kind = (
        importlib.import_module("transformers"),
        "SequenceClassification" if is_classifier else "CausalLM",
    )
    keywords = {"dtype": options.get("dtype", "float32"), "revision": options.get("model_revision")}
    keywords |= {"num_labels": 1} if is_classifier else {}
    if Path(name, "adapter_config.json").exists():
        auto = getattr(importlib.import_module("peft"), f"AutoPeftModelFor{kind}")
        return auto.from_pretrained(name, is_trainable=True, **keywords)
    return getattr(transformers, f"AutoModelFor{kind}").from_pretrained(name, **keywords)


def with_new_adapter(model: Any, config: Any) -> Any:
    peft = importlib.import_module("peft")
    return peft.get_peft_model(
        model, config if isinstance(config, peft.PeftConfig) else peft.LoraConfig(**vars(config))
    )


def take_result(model: Any, result: Path) -> Any:
    """Puts the trained weights into the script's own object, as TRL trains that in place. Returns what holds them."""
    is_adapter = (result / "adapter_config.json").exists()
    if is_adapter and has_adapter(model):
        # The job may have added rows of tokens, which the old adapter has no place for.
        model = model.unload()
        vars(model).pop("peft_config", None)
    size = len(importlib.import_module("transformers").AutoTokenizer.from_pretrained(result))
    if size > model.get_input_embeddings().weight.shape[0]:
        model.resize_token_embeddings(size, mean_resizing=False)
    if is_adapter:
        return importlib.import_module("peft").PeftModel.from_pretrained(model, result, is_trainable=True)
    trained = type(model).from_pretrained(result, dtype=model.dtype)
    model.load_state_dict(trained.state_dict())
    if model.can_generate():
        model.generation_config = trained.generation_config
    else:
        model.config.pad_token_id = trained.config.pad_token_id
    return model
