"""Sequence classifiers for the families that transformers has none of, made of its generic one."""

import transformers
from transformers.modeling_layers import GenericForSequenceClassification

# For each tiny family, the stem of its config's name, and that of its model's.
STEMS = {
    "lfm2": ("Lfm2", "Lfm2"),
    "gemma4": ("Gemma4Text", "Gemma4"),
    "gemma4_moe": ("Gemma4Text", "Gemma4"),
    "glm4_moe": ("Glm4Moe", "Glm4Moe"),
    "glm4_moe_lite": ("Glm4MoeLite", "Glm4MoeLite"),
}


def register() -> None:
    for stem, model_stem in set(STEMS.values()):
        config, base = getattr(transformers, f"{stem}Config"), getattr(transformers, f"{model_stem}PreTrainedModel")
        members = {"config_class": config, "__module__": base.__module__}
        kind = type(f"{stem}ForSequenceClassification", (GenericForSequenceClassification, base), members)
        # The public way takes no class for a config of transformers' own.
        transformers.AutoModelForSequenceClassification._model_mapping._extra_content[config] = kind
