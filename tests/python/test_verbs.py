"""burnish.Trainer for the methods that take rows, and losses of the user's own."""

import importlib.util
import math

from jobs import ROWS, SHORT, Jobs, lines

import burnish
from burnish._trainer import as_batch

PAIRS = [
    {"prompt": row["prompt"], "chosen": row["completion"], "rejected": "no" * (i + 1)} for i, row in enumerate(ROWS)
]
LABELLED = [row | {"label": i % 2 == 0} for i, row in enumerate(ROWS)]
JOB = {name: value for name, value in SHORT.items() if name != "max_new_tokens"} | {"overwrite_output_dir": True}
BATCHES = {"sft": ROWS, "reward": PAIRS, "dpo": PAIRS, "kto": LABELLED}


def follow_slopes(trainer, batch, loss, slopes):
    """What forward_backward sends once torch has differentiated a loss. `./dev parity scripts` has that part."""
    return trainer._ask(
        {"forward_backward": True, "loss": loss, "slopes": slopes, "metrics": {"own": 2}} | as_batch(batch)
    )


class Verbs(Jobs):
    def test_steps_on_rows_equal_the_command(self):
        teacher = {"teacher_model_name_or_path": self.model("qwen3"), "max_completion_length": 5}
        for method, rows in (BATCHES | {"distill": ROWS}).items():
            job, closed = JOB | (teacher if method == "distill" else {}), self.folder / "closed"
            getattr(burnish, method)(
                self.base,
                rows,
                batch_size=4,
                max_steps=2,
                train_sampling_strategy="sequential",
                output_dir=closed,
                **job,
            )
            with burnish.Trainer(method, self.base, output_dir=self.out, **job) as trainer:
                trainer.step(rows)
                trainer.forward_backward(rows)
                self.assertEqual(trainer.step()["grad_norm"], lines(closed / "metrics.jsonl")[1]["grad_norm"], method)
                evaluated = trainer.evaluate(rows)
            self.assertEqual((self.out / "model.safetensors").read_bytes(), (closed / "model.safetensors").read_bytes())
            options = teacher if method == "distill" else {}
            self.assertEqual(evaluated["eval_loss"], burnish.evaluate(method, self.out, rows, **options)["eval_loss"])

    def test_slopes_give_the_gradient_of_the_loss_that_has_them_on_any_layout(self):
        with burnish.Trainer("dpo", self.base, output_dir=self.out, **JOB) as trainer:
            expected = [trainer.step(PAIRS) for _ in range(2)]
        layout = {"num_processes": 2, "zero_stage": 3, "micro_batch_tokens": 12}
        with burnish.Trainer("dpo", self.base, output_dir=self.out, **JOB | layout) as trainer:
            for wanted in expected:
                own, reference = trainer.forward(PAIRS), trainer.forward(PAIRS, reference=True)
                self.assertEqual(own.rows, [0, 0, 1, 1, 2, 2, 3, 3])
                ratios = [a - b for a, b in zip(own.sums, reference.sums, strict=True)]
                margins = [0.1 * (ratios[i] - ratios[i + 1]) for i in range(0, 8, 2)]
                slopes = [
                    (-1) ** (i + 1) * 0.1 / (1 + math.exp(margins[i // 2])) / 4
                    for i, tokens in enumerate(own.tokens)
                    for _ in tokens
                ]
                follow_slopes(trainer, PAIRS, sum(math.log1p(math.exp(-margin)) for margin in margins) / 4, slopes)
                found = trainer.step()
                for name in ("loss", "grad_norm"):
                    self.assertAlmostEqual(found[name] / wanted[name], 1, places=4)
                self.assertEqual(found["own"], 2)

    def test_gradients_add_up_and_rollouts_take_slopes_too(self):
        for method in ("grpo", "ppo"):
            with burnish.Trainer(method, self.base, output_dir=self.out, **SHORT | JOB) as trainer:
                rollouts = trainer.generate(["ab"], 2)
                before = trainer.forward(rollouts)
                self.assertAlmostEqual(before.sums[0], sum(rollouts[0].logprobs), places=4)
                for rollout in rollouts:
                    follow_slopes(trainer, [rollout], 1, [-0.1] * len(rollout.completion_ids))
                self.assertRaisesRegex(burnish.InputError, "no step yet", trainer.step, rollouts, [0, 1])
                self.assertEqual(trainer.step()["step"], 1)
                self.assertGreater(sum(trainer.forward(rollouts).sums), sum(before.sums))

    def test_a_wrong_call_changes_nothing(self):
        with burnish.Trainer("sft", self.base, output_dir=self.out, max_steps=1, **JOB) as trainer:
            [answer] = trainer.generate(["ab"], max_new_tokens=4)
            self.assertEqual(
                answer.completion,
                burnish.generate(self.base, prompt="ab", max_new_tokens=4, use_chat_template=False)[0]["completion"],
            )
            wrong = {
                "rows:2: ": lambda: trainer.step([ROWS[0], {"prompt": "a", "completion": None}]),
                "no gradient to step on": trainer.step,
                "no reference model": lambda: trainer.forward(ROWS, reference=True),
                "take rollouts": lambda: trainer.step([answer], [1]),
                "go with rollouts": lambda: trainer.step(ROWS, [1] * 4),
                "a batch is a list": lambda: trainer.step(ROWS[0]),
            }
            for words, call in wrong.items():
                self.assertRaisesRegex(burnish.InputError, words, call)
            self.assertEqual(trainer.step(ROWS)["step"], 1)
            self.assertRaisesRegex(burnish.InputError, "Raise max_steps", trainer.forward_backward, ROWS)

    def test_the_package_needs_no_torch(self):
        self.assertIsNone(importlib.util.find_spec("torch"))
        self.assertTrue(importlib.import_module("burnish.trl").SFTTrainer)
