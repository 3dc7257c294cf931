"""What all of TRL's trainers have in common."""

import importlib
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from .. import _commands
from .._errors import InputError
from .._process import Program
from .._trainer import LiveModel
from .._values import Json
from . import _inputs, _models, _results
from ._callbacks import Callbacks, TrainerControl, TrainerState
from ._configs import Config
from ._translation import of_config, of_peft_config, of_quantization
from ._unused import IN_THE_LOOP, UNUSED, unused

# An evaluation of the result leaves these out: it has its own model, tokenizer and rows.
OF_THE_START = (
    "model_name_or_path",
    "adapter_name_or_path",
    "model_revision",
    "tokenizer_name_or_path",
    "use_peft",
    "use_rslora",
    "use_dora",
    "init_lora_weights",
    "create_new_adapter",
    "trainable_token_indices",
    "resume_from_checkpoint",
    "dataset_name",
    "eval_dataset_name",
    "eval_datasets",
    "eval_names",
)


class RunningModel(LiveModel):
    """What a callback gets for the model. It has `generate`, `forward`, `evaluate` and `save`."""

    def save_pretrained(self, save_directory: str | os.PathLike[str]) -> None:
        """Writes the model, or its adapter, with the tokenizer."""
        self.save(save_directory)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"the model trains in another process, and has no {name} here. "
            "In a callback it has generate(prompts), forward(rows), evaluate(rows) and save_pretrained(folder)."
        )


class BaseTrainer:
    """Each of `train` and `evaluate` runs the program once, so no device memory is held between them."""

    config_class: ClassVar[type[Config]]

    def __init__(
        self,
        model: Any,
        args: Any,
        train_dataset: Any,
        eval_dataset: Any,
        processing_class: Any,
        callbacks: Iterable[Any] | None,
        quantization_config: Any,
        peft_config: Any,
    ) -> None:
        for name in UNUSED:
            if getattr(type(self), name, None) is not None:
                raise unused(self, name)
        if peft_config is not None and _models.has_adapter(model):
            raise InputError("the model has an adapter, and peft_config makes another. Call merge_and_unload first.")
        self.args = self.config_class() if args is None else args
        self.train_dataset, self.eval_dataset = train_dataset, eval_dataset
        self.state = TrainerState()
        self._model, self._peft_config, self._tokenizer = model, peft_config, processing_class
        self._quantization = {} if quantization_config is None else of_quantization(quantization_config)
        self._formatting: _inputs.Format = None
        self._callbacks = Callbacks(callbacks or ())
        self._running: RunningModel | None = None
        self._begins_epoch = True
        # Once it has trained: the output folder, and the options that gave it.
        self._result: Path | None = None
        self._trained_with: Json = {}
        self._copies: set[Path] = set()
        self._edits = 0
        # A mistake in these should show where the script has made it.
        of_config(self.args)
        if peft_config is not None:
            of_peft_config(peft_config)
        self._tell("on_init_end")

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "model":
            raise InputError("a trainer keeps its model. Make another trainer, or call the model's save_pretrained.")
        if name in UNUSED and value is not None:
            raise unused(self, name)
        super().__setattr__(name, value)

    @property
    def model(self) -> Any:
        """A model of transformers or PEFT with the present weights. One that was given by name is loaded for this."""
        if self._running is not None:
            return self._running
        if _models.is_name(self._model):
            self._model = _models.load(
                os.fspath(self._model), self.config_class.method == "reward", of_config(self.args)
            )
            self._edits = _models.edits_of(self._model)
        if self._peft_config is not None:
            self._model, self._peft_config = _models.with_new_adapter(self._model, self._peft_config), None
        return self._model

    @property
    def processing_class(self) -> Any:
        """The tokenizer that was given, or else the model's as transformers loads it."""
        if self._tokenizer is None:
            name = self._result or (self._model if _models.is_name(self._model) else self._model.name_or_path)
            self._tokenizer = importlib.import_module("transformers").AutoTokenizer.from_pretrained(name)
        return self._tokenizer

    @property
    def control(self) -> TrainerControl:
        """What callbacks are given."""
        return self._callbacks.control

    def train(self, resume_from_checkpoint: str | os.PathLike[str] | bool | None = None) -> _results.TrainOutput:
        """Trains, and saves the result in `output_dir`. After an exception or Ctrl-C, it has saved a checkpoint."""
        if self._result is not None:
            raise InputError("this trainer has trained. Make another from trainer.model, with a new output_dir.")
        self._check_schedule()
        started = time.monotonic()
        # A later evaluation reads the other models in it again.
        scratch = Path(tempfile.mkdtemp(prefix="burnish-"))
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        options = self._options(scratch) | self._evaluation_rows(self.eval_dataset, scratch)
        if self.train_dataset is not None:
            options["dataset_name"] = _inputs.file_of(
                self.train_dataset, scratch / "train_dataset.jsonl", self._formatting, self._text_column()
            )
        if resume_from_checkpoint is not None:
            options["resume_from_checkpoint"] = resume_from_checkpoint
        summary = self._follow(Program(self.config_class.method, options, role="follows"))
        self._result, self._trained_with = Path(summary["output_dir"]).resolve(), options
        self._model = self._result if _models.is_name(self._model) else _models.take_result(self._model, self._result)
        self._peft_config, self._edits = None, _models.edits_of(self._model)
        if "best_step" in summary:
            self._take_state({"best_metric": summary["best_metric"], "best_global_step": summary["best_step"]})
        loss = _results.mean_loss(self.state.log_history)
        metrics = {"train_runtime": time.monotonic() - started, "train_loss": loss, "epoch": self.state.epoch}
        self.log(metrics)
        self._tell("on_train_end")
        return _results.TrainOutput(self.state.global_step, loss, metrics)

    def evaluate(
        self, eval_dataset: Any = None, ignore_keys: list[str] | None = None, metric_key_prefix: str = "eval"
    ) -> dict[str, float]:
        """The method's metrics on these rows, on each set of a dictionary, or on the trainer's own."""
        del ignore_keys  # They name outputs of a model, and none is gathered.
        if isinstance(eval_dataset, str) and isinstance(self.eval_dataset, Mapping):
            eval_dataset = self.eval_dataset[eval_dataset]
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        if dataset is None:
            raise InputError("there are no rows to evaluate on. Pass eval_dataset.")
        if self._running is not None:
            found = self._evaluate_running(self._running, dataset)
        else:
            with tempfile.TemporaryDirectory(prefix="burnish-") as name:
                options = (
                    self._options_of_result(self._trained()) if self._result else self._options_untrained(Path(name))
                )
                options = {key: value for key, value in options.items() if key not in ("report_to", "push_to_hub")}
                found = _commands.evaluate(
                    self.config_class.method, **options | self._evaluation_rows(dataset, Path(name))
                )
        metrics = {metric_key_prefix + key.removeprefix("eval"): value for key, value in found.items()}
        self.log(metrics)
        self._tell("on_evaluate", metrics=metrics)
        return metrics

    def save_model(self, output_dir: str | os.PathLike[str] | None = None) -> None:
        """Writes the model, or its adapter, with the tokenizer. `output_dir` has it already once `train` returns."""
        target = Path(self.args.output_dir if output_dir is None else output_dir).resolve()
        if self._running is not None:
            self._running.save(target)
        elif target != self._trained():
            overwrites = target in self._copies or self._trained_with.get("overwrite_output_dir", False)
            _results.copy_result(self._trained(), target, overwrites)
            self._copies.add(target)

    def push_to_hub(
        self,
        commit_message: str | None = "End of training",
        blocking: bool = True,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
        **card: Any,
    ) -> str:
        """Uploads the result, and returns its address. A new repository is private unless that is turned off."""
        del blocking, card  # It always waits, and the model card is written from the job.
        given = {
            "commit_message": commit_message,
            "hub_token": token,
            "hub_revision": revision,
            "hub_private_repo": private,
        }
        names = ("hub_model_id", "hub_token", "hub_revision", "hub_private_repo")
        options = {name: value for name, value in of_config(self.args).items() if name in names}
        return str(
            _commands.upload(self._trained(), **options | {k: v for k, v in given.items() if v is not None})["url"]
        )

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """Adds a line to `state.log_history`, and tells the callbacks. In training, metrics.jsonl gets it too."""
        del start_time
        if self._running is not None:
            self._running.log({name: value for name, value in logs.items() if name != "epoch"})
        self._record(logs)

    def log_metrics(self, split: str, metrics: Mapping[str, float]) -> None:
        """Prints them."""
        print("\n".join([f"{split} metrics", *(f"  {name} = {value}" for name, value in sorted(metrics.items()))]))

    def save_metrics(self, split: str, metrics: Mapping[str, float], combined: bool = True) -> None:
        """Writes SPLIT_results.json in `output_dir`, and adds them to all_results.json."""
        _results.write_metrics(Path(self.args.output_dir, f"{split}_results.json"), dict(metrics))
        if combined:
            _results.write_metrics(Path(self.args.output_dir, "all_results.json"), dict(metrics), adds=True)

    def save_state(self) -> None:
        """`train` has written trainer_state.json already."""
        self._trained()

    def is_world_process_zero(self) -> bool:
        """The script runs once, however many ranks the program starts."""
        return True

    def add_callback(self, callback: Any) -> None:
        """Takes a callback or its class."""
        self._callbacks.add(callback)

    def pop_callback(self, callback: Any) -> Any:
        """Takes out that callback, or the first of that class, and returns it."""
        return self._callbacks.pop(callback)

    remove_callback = pop_callback

    def _check_schedule(self) -> None:
        options = of_config(self.args)
        evaluates = options.get("eval_strategy", options.get("evaluation_strategy", "no")) != "no"
        has_rows = any(options.get(name) for name in ("val_size", "eval_dataset_name", "eval_datasets", "dataset_name"))
        if evaluates and self.eval_dataset is None and not has_rows:
            raise InputError("eval_strategy is set, but there are no rows to evaluate on. Pass eval_dataset.")
        for name, is_due in {"evaluate": evaluates, "save_model": options.get("save_strategy") != "no"}.items():
            if is_due and getattr(getattr(self, name), "__func__", None) is not getattr(BaseTrainer, name):
                raise InputError(f"{type(self).__name__} has its own {name}, which training never calls. {IN_THE_LOOP}")

    def _own_options(self, scratch: Path) -> Json:
        """Those of a method's other models and functions."""
        del scratch
        return {}

    def _name_of(self, model: Any, role: str, scratch: Path) -> str:
        saved = _models.hand_over(model, role, scratch, Path(self.args.output_dir))
        return str(saved.adapter or saved.base)

    def _options(self, scratch: Path) -> Json:
        options = of_config(self.args) | self._quantization
        trains = self._peft_config is None and "freeze_trainable_layers" not in options
        saved = _models.hand_over(self._model, "model", scratch, Path(self.args.output_dir), trains=trains)
        options["model_name_or_path"] = saved.base
        if saved.adapter is not None:
            options["adapter_name_or_path"] = saved.adapter
        if not _models.is_name(self._model):
            options.pop("model_revision", None)
            base = _models.base_of(self._model)
            if getattr(base, "is_loaded_in_4bit", False) or getattr(base, "is_loaded_in_8bit", False):
                options |= of_quantization(base.config.quantization_config)
            elif base.dtype.itemsize == 2:
                options.setdefault("dtype", str(base.dtype).removeprefix("torch."))
        if self._peft_config is not None:
            options |= of_peft_config(self._peft_config)
        if self._tokenizer is not None:
            getattr(self._tokenizer, "tokenizer", self._tokenizer).save_pretrained(scratch / "tokenizer")
            options["tokenizer_name_or_path"] = scratch / "tokenizer"
        return options | self._own_options(scratch)

    def _options_untrained(self, scratch: Path) -> Json:
        """Before training, the model is its own reference."""
        options, method = self._options(scratch), self.config_class.method
        if method in ("dpo", "kto", "rloo") or (method == "grpo" and options.get("beta")):
            model = options.get("adapter_name_or_path", options["model_name_or_path"])
            options.setdefault("ref_model_name_or_path", model)
        return options

    def _options_of_result(self, result: Path) -> Json:
        kept = {name: value for name, value in self._trained_with.items() if name not in OF_THE_START}
        return {name: value for name, value in kept.items() if not name.startswith("lora")} | {
            "model_name_or_path": result
        }

    def _text_column(self) -> str:
        return str(of_config(self.args).get("dataset_text_field", "text"))

    def _evaluation_rows(self, dataset: Any, scratch: Path) -> Json:
        return _inputs.of_evaluation(dataset, scratch, self._formatting, self._text_column())

    def _evaluate_running(self, model: RunningModel, dataset: Any) -> Json:
        parts = (
            {f"eval_{name}": part for name, part in dataset.items()}
            if isinstance(dataset, Mapping)
            else {"eval": dataset}
        )
        return {
            prefix + name.removeprefix("eval"): value
            for prefix, part in parts.items()
            for name, value in model.evaluate(
                _inputs.rows_of(part, "eval_dataset", self._formatting, self._text_column())
            ).items()
        }

    def _trained(self) -> Path:
        if self._result is None:
            raise InputError("there is no result yet. Call train first.")
        if _models.edits_of(self._model) != self._edits:
            raise InputError(
                "the model's weights have changed since training, and this trainer has only the result. "
                "Call the model's save_pretrained, or give it to a new trainer."
            )
        return self._result

    def _follow(self, program: Program) -> Json:
        self._running = RunningModel(program)
        try:
            reply = None
            while (answer := program.exchange(reply)) is not None:
                self._hear(answer["result"])
                reply = {"go_on": self._callbacks.flags()}
            return program.finish()[0]
        finally:
            self._running = None
            program.stop()

    def _hear(self, event: Json) -> None:
        name, metrics = event["event"], event["metrics"]
        self._take_state(event["state"])
        self._callbacks.control = TrainerControl(**event["control"])
        if name == "on_train_begin":
            self.state.log_history = _results.history_in(Path(self.args.output_dir))
            self._begins_epoch = True
        if name == "on_step_begin" and self._begins_epoch:
            self._tell("on_epoch_begin")
        if name in ("on_log", "on_evaluate"):
            self._record(metrics)
        if name != "on_log":
            self._tell(name, **({"metrics": metrics} if name == "on_evaluate" else {}))
        if name == "on_step_end":
            self._begins_epoch = event["ends_epoch"]
            if (
                self._begins_epoch
                or self.control.should_training_stop
                or self.state.global_step == self.state.max_steps
            ):
                self._tell("on_epoch_end")
        if self.control.should_evaluate and self.eval_dataset is None and not event["control"]["should_evaluate"]:
            raise InputError("a callback set should_evaluate, but the trainer has no eval_dataset.")

    def _take_state(self, fields: Json) -> None:
        vars(self.state).update(fields)
        folder = Path(self.args.output_dir, f"checkpoint-{self.state.best_global_step}")
        self.state.best_model_checkpoint = str(folder) if folder.exists() else None

    def _record(self, metrics: Json) -> None:
        logs = metrics | {"epoch": self.state.epoch}
        self.state.log_history.append(logs | {"step": self.state.global_step})
        self._tell("on_log", logs=logs)

    def _tell(self, event: str, **keywords: Any) -> None:
        model = self._running or (None if _models.is_name(self._model) else self._model)
        self._callbacks.call(event, self.args, self.state, model=model, processing_class=self._tokenizer, **keywords)
