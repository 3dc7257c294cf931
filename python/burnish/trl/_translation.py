"""From the config objects of a script, TRL's or ours, to the program's options."""

import dataclasses
import enum
from collections.abc import Mapping
from typing import Any

from .._errors import InputError
from .._values import Json
from ._configs import Config

# TRL sets these in place of a default of None. Left out, they are the planner's to choose.
FILLED_IN = {"activation_checkpointing": True, "gradient_checkpointing": True, "bf16": True, "pad_to_multiple_of": None}
# These only say how transformers would load a model, or what it would keep between tokens.
LOADING_ONLY = (
    "attn_implementation",
    "device_map",
    "low_cpu_mem_usage",
    "trust_remote_code",
    "use_cache",
    "use_kernels",
)
LORA_OPTIONS = {
    "r": "lora_r",
    "lora_alpha": "lora_alpha",
    "lora_dropout": "lora_dropout",
    "target_modules": "lora_target_modules",
    "target_parameters": "lora_target_parameters",
    "modules_to_save": "lora_modules_to_save",
    "task_type": "lora_task_type",
    "use_rslora": "use_rslora",
    "use_dora": "use_dora",
    "init_lora_weights": "init_lora_weights",
    "trainable_token_indices": "trainable_token_indices",
}
OF_A_SAVED_ADAPTER = (
    "rank_pattern",
    "alpha_pattern",
    "layers_to_transform",
    "layers_pattern",
    "exclude_modules",
    "trainable_token_indices",
)
# Burnish knows the layout of each family's matrices, and writes the rest itself.
LORA_RECORDS = ("peft_type", "peft_version", "base_model_name_or_path", "revision", "inference_mode", "fan_in_fan_out")


def as_option(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, (list, tuple, set)):
        return [as_option(item) for item in (sorted(value) if isinstance(value, set) else value)]
    return str(value).removeprefix("torch.") if type(value).__name__ == "dtype" else value


def changed_fields(config: Any) -> Json:
    """Those of a dataclass that do not have their defaults."""
    changed = {}
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        default = field.default_factory() if callable(field.default_factory) else field.default
        if field.init and value != default and not (dataclasses.is_dataclass(value) and not changed_fields(value)):
            changed[field.name] = value
    return changed


def of_trl_config(config: Any) -> Json:
    """What the script has set, as far as that still shows after TRL has filled in the rest."""
    options = {name: value for name, value in changed_fields(config).items() if FILLED_IN.get(name, ...) is not value}
    for name in ("debug", "disable_tqdm", "dataloader_pin_memory", "activation_checkpointing"):
        options.pop(name, None)
    if config.eval_strategy != "no":
        options.pop("do_eval", None)
    # Each follows from the other, but only the count of steps holds for any number of ranks.
    options.pop("generation_batch_size", None)
    if options.get("steps_per_generation") == config.gradient_accumulation_steps:
        del options["steps_per_generation"]
    return options


def of_loading(given: Mapping[str, Any] | None, place: str, revision: str = "model_revision") -> Json:
    """From keywords for `from_pretrained`."""
    names = {"revision": revision, "cache_dir": "cache_dir", "token": "hf_hub_token"}
    options: Json = {}
    for name, value in (given or {}).items():
        if value is None or name in LOADING_ONLY:
            continue
        if name == "quantization_config" and revision == "model_revision":
            options |= of_quantization(value)
        elif name in ("dtype", "torch_dtype") and revision == "model_revision":
            options["dtype"] = as_option(value)
        elif name in names:
            options[names[name]] = value
        else:
            raise InputError(
                f"{place} has {name}, which Burnish cannot pass on. Load the model with it, and pass that."
            )
    return options


def of_config(config: Any) -> Json:
    if isinstance(config, Config):
        options = dict(vars(config))
    elif dataclasses.is_dataclass(config) and hasattr(config, "output_dir"):
        options = of_trl_config(config)
    else:
        raise InputError(f"args is a {type(config).__name__}. Pass a config of burnish.trl, TRL or transformers.")
    loading = of_loading(options.pop("model_init_kwargs", None), "model_init_kwargs")
    teacher = options.pop("teacher_model_init_kwargs", None)
    loading |= of_loading(teacher, "teacher_model_init_kwargs", "teacher_model_revision")
    # Rows that have input_ids are taken as they are in any case.
    if options.get("dataset_kwargs") == {"skip_prepare_dataset": True}:
        del options["dataset_kwargs"]
        options["max_length"] = None
    return {name: as_option(value) for name, value in options.items()} | loading


def of_quantization(config: Any) -> Json:
    """From transformers' BitsAndBytesConfig."""
    given = config if isinstance(config, Mapping) else config.to_dict()
    if not (given.get("load_in_4bit") or given.get("load_in_8bit")):
        raise InputError(f"quantization_config is a {type(config).__name__}. Pass a BitsAndBytesConfig, or none.")
    if given.get("llm_int8_skip_modules"):
        raise InputError("llm_int8_skip_modules is set, but Burnish quantises all linear layers. Leave it out.")
    if given.get("load_in_8bit"):
        return {"load_in_8bit": True}
    return {
        "load_in_4bit": True,
        "bnb_4bit_quant_type": given.get("bnb_4bit_quant_type", "fp4"),
        "use_bnb_nested_quant": given.get("bnb_4bit_use_double_quant", False),
    }


def of_peft_config(config: Any) -> Json:
    if type(config).__name__ != "LoraConfig":
        raise InputError(f"peft_config is a {type(config).__name__}, but Burnish trains only LoRA. Pass a LoraConfig.")
    for name, value in changed_fields(config).items():
        if name not in (*LORA_OPTIONS, *LORA_RECORDS) or isinstance(value, Mapping):
            is_read = name in OF_A_SAVED_ADAPTER and not str(config.init_lora_weights).startswith("pissa")
            other_way = ", or make the adapter with get_peft_model and pass that as the model" if is_read else ""
            raise InputError(
                f"peft_config has {name}={value!r}, which Burnish cannot give a new adapter. Leave it out{other_way}."
            )
    values = {option: as_option(getattr(config, name, None)) for name, option in LORA_OPTIONS.items()}
    return {"use_peft": True} | {option: value for option, value in values.items() if value is not None}
