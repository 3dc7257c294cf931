"""burnish.trl without transformers. `./dev parity scripts` runs it with that library's objects, and beside TRL."""

import json

from jobs import ROWS, Jobs, lines

import burnish
from burnish import trl

JOB = {"optim": "sgd", "learning_rate": 0.05, "per_device_train_batch_size": 2, "logging_steps": 1}
PAIRS = [{"prompt": row["prompt"], "chosen": row["completion"], "rejected": "no"} for row in ROWS]


class Listener(trl.TrainerCallback):
    def __init__(self, **actions):
        self.heard, self.actions = [], actions

    def __getattr__(self, event):
        def hear(args, state, control, **keywords):
            self.heard.append(f"{event[3:]} {state.global_step}")
            self.actions.get(event, lambda *_, **__: None)(state, control, **keywords)

        return hear


class Scripts(Jobs):
    def trainer(self, *callbacks, evaluation=None, **options):
        config = trl.SFTConfig(self.out, **JOB | options)
        return trl.SFTTrainer(self.base, config, train_dataset=ROWS, eval_dataset=evaluation, callbacks=callbacks)

    def test_a_trainer_equals_the_command(self):
        config = trl.DPOConfig(self.out, **JOB)
        adapter = trl.LoraConfig(r=2, target_modules="all-linear", task_type="CAUSAL_LM")
        trainer = trl.DPOTrainer(self.base, args=config, train_dataset=PAIRS, peft_config=adapter)
        before = trainer.evaluate(PAIRS, metric_key_prefix="before")
        output = trainer.train()
        lora = {"use_peft": True, "lora_r": 2, "lora_alpha": 8, "lora_dropout": 0, "lora_target_modules": "all-linear"}
        closed = burnish.dpo(self.base, PAIRS, eval_dataset=PAIRS, output_dir=self.folder / "closed", **JOB | lora)
        losses = [line["loss"] for line in lines(self.folder / "closed/metrics.jsonl") if "loss" in line]
        self.assertEqual([line["loss"] for line in trainer.state.log_history if "loss" in line], losses)
        self.assertEqual((output.global_step, output.training_loss), (6, sum(losses) / 6))
        self.assertAlmostEqual(before["before_loss"], 0.693147, places=5)
        self.assertAlmostEqual(trainer.evaluate(PAIRS)["eval_loss"], closed["eval_loss"], places=6)
        self.assertEqual((config.learning_rate, config.beta, config.max_steps), (0.05, 0.1, -1))

        for _ in range(2):
            trainer.save_model(self.folder / "final")
        self.assertEqual(burnish.evaluate("dpo", self.folder / "final", PAIRS)["eval_loss"], closed["eval_loss"])
        self.assertRaisesRegex(burnish.InputError, "already holds a model", trainer.save_model, self.folder / "closed")
        self.assertRaisesRegex(burnish.InputError, "did not write", trainer.save_model, self.base)

    def test_callbacks_hear_of_events_in_transformers_order(self):
        listener = Listener()
        self.trainer(
            listener, evaluation=ROWS, num_train_epochs=1, eval_strategy="epoch", save_strategy="epoch"
        ).train()
        self.assertEqual(
            ", ".join(listener.heard),
            "init_end 0, train_begin 0, epoch_begin 0, step_begin 0, step_end 1, log 1, step_begin 1, step_end 2, "
            "epoch_end 2, log 2, log 2, evaluate 2, save 2, log 2, train_end 2",
        )

    def test_callbacks_log_evaluate_save_and_stop_on_several_ranks(self):
        def steer(state, control, model, **_):
            control.should_log = state.global_step == 2
            control.should_evaluate = control.should_save = state.global_step == 1
            control.should_training_stop = state.global_step == 3
            if state.global_step == 2:
                model.save_pretrained(self.folder / "second")
                trainer.log({"answer": len(model.generate(["a"], max_new_tokens=3)[0].completion_ids)})
                seen.update(trainer.evaluate("short"))

        seen, sets = {}, {"short": ROWS[:1], "long": ROWS[1:]}
        trainer = self.trainer(
            Listener(on_step_end=steer), evaluation=sets, num_processes=2, max_steps=9, save_strategy="no"
        )
        self.assertEqual(trainer.train().global_step, 3)
        steps = {
            key: [line["step"] for line in lines(self.out / "metrics.jsonl") if key in line]
            for key in ("loss", "eval_long_loss", "answer")
        }
        self.assertEqual(steps, {"loss": [2], "eval_long_loss": [1], "answer": [2]})
        self.assertEqual([path.name for path in self.out.glob("checkpoint-*")], ["checkpoint-1"])
        second = burnish.evaluate("sft", self.folder / "second", ROWS[:1])
        self.assertAlmostEqual(seen["eval_loss"], second["eval_loss"], places=5)

    def test_an_exception_in_a_callback_leaves_a_checkpoint_that_resumes_exactly(self):
        def fail(state, control, **_):
            if state.global_step == 2:
                raise LookupError

        trainer = self.trainer(listener := Listener(on_log=fail), max_steps=5000, lr_scheduler_type="constant")
        self.assertRaises(LookupError, trainer.train)
        [saved] = [int(path.name.removeprefix("checkpoint-")) for path in self.out.glob("checkpoint-*")]
        trainer.remove_callback(listener)
        trainer.args.max_steps = saved + 2
        trainer.train(resume_from_checkpoint=True)
        self.assertEqual([line["step"] for line in trainer.state.log_history if "loss" in line], [*range(1, saved + 3)])
        whole = self.folder / "whole"
        burnish.sft(self.base, ROWS, output_dir=whole, max_steps=saved + 2, lr_scheduler_type="constant", **JOB)
        self.assertEqual((self.out / "model.safetensors").read_bytes(), (whole / "model.safetensors").read_bytes())

    def test_formatting_func_and_rewards_run_in_the_script(self):
        config = trl.SFTConfig(self.out, max_steps=1, **JOB | {"per_device_train_batch_size": 4})
        trainer = trl.SFTTrainer(
            self.base, config, train_dataset=ROWS, formatting_func=lambda row: row["completion"] * 2
        )
        texts = [{"text": row["completion"] * 2} for row in ROWS]
        self.assertAlmostEqual(
            trainer.train().training_loss, burnish.evaluate("sft", self.base, texts)["eval_loss"], places=5
        )

        def seven(completions, **_):
            return [7] * len(completions)

        config = trl.GRPOConfig(self.folder / "grpo", max_steps=1, num_generations=2, max_completion_length=4, **JOB)
        trainer = trl.GRPOTrainer(self.base, seven, config, ROWS)
        trainer.train()
        self.assertEqual(trainer.state.log_history[0]["rewards/seven/mean"], 7)
        self.assertEqual(trainer.evaluate(ROWS)["eval_reward"], 7)
        trainer.save_metrics("eval", {"a": 1})
        self.assertEqual(json.loads((self.folder / "grpo/all_results.json").read_text()), {"a": 1})

    def test_what_cannot_work_is_refused_with_the_way_to_do_it(self):
        class Weighted(trl.SFTTrainer):
            def compute_loss(self, *_):
                pass

        class Clipper(trl.TrainerCallback):
            def on_pre_optimizer_step(self, *_):
                pass

        class Measuring(trl.SFTTrainer):
            def evaluate(self, *_):
                pass

        config = trl.SFTConfig(self.out)
        evaluating = trl.SFTConfig(self.out, eval_strategy="steps")
        wrong = {
            "Set optim": lambda: setattr(self.trainer(), "optimizer", print),
            "Pass eval_dataset": lambda: trl.SFTTrainer(self.base, evaluating, train_dataset=ROWS).train(),
            "on_evaluate": lambda: Measuring(self.base, evaluating, train_dataset=ROWS, eval_dataset=ROWS).train(),
            "forward_backward": lambda: Weighted(self.base),
            "Nothing is padded": lambda: trl.SFTTrainer(self.base, data_collator=print),
            "Use on_step_end": lambda: self.trainer(Clipper),
            "bias='all'": lambda: trl.SFTTrainer(self.base, peft_config=trl.LoraConfig(bias="all")),
            "has no length": lambda: trl.SFTTrainer(self.base, config, train_dataset=iter(ROWS)).train(),
            "the splits train": lambda: trl.SFTTrainer(self.base, config, train_dataset={"train": ROWS}).train(),
            "Did you mean.*learning_rate": lambda: self.trainer(learning_rat=1).train(),
            "Call train first": lambda: self.trainer().save_model(),
        }
        for words, call in wrong.items():
            self.assertRaisesRegex(burnish.InputError, "(?s)" + words, call)
