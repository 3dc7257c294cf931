"""A trainer for each method, with the arguments of TRL's in their order."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from .._errors import InputError
from .._values import Json
from . import _configs, _models
from ._inputs import refuse
from ._trainer import BaseTrainer


def as_list(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, (list, tuple)) else [given]


class SFTTrainer(BaseTrainer):
    """Supervised fine-tuning. `formatting_func` makes a text of each row."""

    config_class = _configs.SFTConfig

    def __init__(
        self,
        model: Any,
        args: Any = None,
        data_collator: Any = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        processing_class: Any = None,
        compute_loss_func: Any = None,
        compute_metrics: Any = None,
        callbacks: Iterable[Any] | None = None,
        optimizers: tuple[Any, Any] = (None, None),
        optimizer_cls_and_kwargs: Any = None,
        preprocess_logits_for_metrics: Any = None,
        quantization_config: Any = None,
        peft_config: Any = None,
        formatting_func: Callable[[Any], str] | None = None,
    ) -> None:
        refuse(
            data_collator=data_collator,
            compute_loss_func=compute_loss_func,
            compute_metrics=compute_metrics,
            optimizers=optimizers,
            optimizer_cls_and_kwargs=optimizer_cls_and_kwargs,
            preprocess_logits_for_metrics=preprocess_logits_for_metrics,
        )
        super().__init__(
            model, args, train_dataset, eval_dataset, processing_class, callbacks, quantization_config, peft_config
        )
        self._formatting = formatting_func


class RewardTrainer(BaseTrainer):
    """Trains a reward model on pairs."""

    config_class = _configs.RewardConfig

    def __init__(
        self,
        model: Any,
        args: Any = None,
        data_collator: Any = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        processing_class: Any = None,
        compute_metrics: Any = None,
        callbacks: Iterable[Any] | None = None,
        optimizers: tuple[Any, Any] = (None, None),
        optimizer_cls_and_kwargs: Any = None,
        preprocess_logits_for_metrics: Any = None,
        quantization_config: Any = None,
        peft_config: Any = None,
    ) -> None:
        refuse(
            data_collator=data_collator,
            compute_metrics=compute_metrics,
            optimizers=optimizers,
            optimizer_cls_and_kwargs=optimizer_cls_and_kwargs,
            preprocess_logits_for_metrics=preprocess_logits_for_metrics,
        )
        super().__init__(
            model, args, train_dataset, eval_dataset, processing_class, callbacks, quantization_config, peft_config
        )


class PreferenceTrainer(BaseTrainer):
    def __init__(
        self,
        model: Any,
        ref_model: Any = None,
        args: Any = None,
        data_collator: Any = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        processing_class: Any = None,
        compute_metrics: Any = None,
        callbacks: Iterable[Any] | None = None,
        optimizers: tuple[Any, Any] = (None, None),
        quantization_config: Any = None,
        peft_config: Any = None,
    ) -> None:
        refuse(data_collator=data_collator, compute_metrics=compute_metrics, optimizers=optimizers)
        super().__init__(
            model, args, train_dataset, eval_dataset, processing_class, callbacks, quantization_config, peft_config
        )
        self.ref_model = ref_model

    def _own_options(self, scratch: Path) -> Json:
        if self.ref_model is None:
            return {}
        return {"ref_model_name_or_path": self._name_of(self.ref_model, "ref_model", scratch)}


class DPOTrainer(PreferenceTrainer):
    """DPO and its family. Without `ref_model`, the reference is the model as it starts."""

    config_class = _configs.DPOConfig


class KTOTrainer(PreferenceTrainer):
    """KTO. Without `ref_model`, the reference is the model as it starts."""

    config_class = _configs.KTOConfig


class GroupTrainer(BaseTrainer):
    def __init__(
        self,
        model: Any,
        reward_funcs: Any = None,
        args: Any = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        processing_class: Any = None,
        reward_processing_classes: Any = None,
        callbacks: Iterable[Any] | None = None,
        optimizers: tuple[Any, Any] = (None, None),
        quantization_config: Any = None,
        peft_config: Any = None,
        tools: Iterable[Callable[..., Any]] | None = None,
        rollout_func: Callable[..., Any] | None = None,
        environment_factory: Any = None,
    ) -> None:
        refuse(optimizers=optimizers)
        super().__init__(
            model, args, train_dataset, eval_dataset, processing_class, callbacks, quantization_config, peft_config
        )
        self.reward_funcs, self._reward_tokenizers = as_list(reward_funcs), as_list(reward_processing_classes)
        if self._reward_tokenizers and len(self._reward_tokenizers) != len(self.reward_funcs):
            raise InputError("reward_processing_classes must have an item, or None, for each of reward_funcs.")
        self._agent = {"tools": tools, "rollout_func": rollout_func, "environment_factory": environment_factory}

    def _own_options(self, scratch: Path) -> Json:
        rewards = []
        for number, reward in enumerate(self.reward_funcs):
            tokenizer = self._reward_tokenizers[number] if self._reward_tokenizers else None
            if tokenizer is not None:
                rewards.append(_models.with_tokenizer(reward, tokenizer, scratch / f"rewards-{number}"))
            elif hasattr(reward, "save_pretrained"):
                rewards.append(self._name_of(reward, f"reward_model_{number}", scratch))
            else:
                rewards.append(reward)
        return {name: value for name, value in ({"reward_funcs": rewards} | self._agent).items() if value}


class GRPOTrainer(GroupTrainer):
    """GRPO. A reward is a function, a reward model or its name, or the name of one that is built in."""

    config_class = _configs.GRPOConfig


class RLOOTrainer(GroupTrainer):
    """RLOO, with rewards as for GRPO."""

    config_class = _configs.RLOOConfig


class DistillationTrainer(BaseTrainer):
    """On-policy distillation from `teacher_model`."""

    config_class = _configs.DistillationConfig

    def __init__(
        self,
        model: Any,
        teacher_model: Any = None,
        args: Any = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        processing_class: Any = None,
        callbacks: Iterable[Any] | None = None,
        optimizers: tuple[Any, Any] = (None, None),
        quantization_config: Any = None,
        peft_config: Any = None,
        tools: Iterable[Callable[..., Any]] | None = None,
        environment_factory: Any = None,
    ) -> None:
        refuse(optimizers=optimizers)
        super().__init__(
            model, args, train_dataset, eval_dataset, processing_class, callbacks, quantization_config, peft_config
        )
        if tools or environment_factory:
            raise InputError("distillation takes no tools or environments. Use GRPOTrainer for those.")
        self.teacher_model = teacher_model

    def _own_options(self, scratch: Path) -> Json:
        if self.teacher_model is None:
            return {}
        return {"teacher_model_name_or_path": self._name_of(self.teacher_model, "teacher_model", scratch)}
