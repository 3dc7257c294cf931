import json
import os
import sys
from unittest import mock

from jobs import SHORT, Jobs
from test_worker import MATH_VERIFY

import burnish


class Rewards(Jobs):
    def setUp(self):
        super().setUp()
        file = self.base / "tokenizer.json"
        tokenizer = json.loads(file.read_text())
        self.ids = tokenizer["model"]["vocab"]
        for letter, tag in [("y", "<think>"), ("z", "</think>")]:
            self.ids[tag] = self.ids.pop(letter)
            added = {"id": self.ids[tag], "content": tag, "special": False}
            tokenizer["added_tokens"].append(tokenizer["added_tokens"][0] | added)
        file.write_text(json.dumps(tokenizer))
        with (self.base / "chat_template.jinja").open("a") as template:
            template.write("{% if add_generation_prompt %}<think>{{ '\\n' }}{% endif %}")

    def scores(self, reward, row, completions, **options):
        """In a completion, [ and ] stand for the tags of a thought."""
        tags = {"[": "<think>", "]": "</think>"}
        rollouts = [
            burnish.Rollout(row, [self.ids[tags.get(letter, letter)] for letter in text] + [self.ids["</s>"]])
            for text in completions
        ]
        job = SHORT | {"output_dir": self.out, "overwrite_output_dir": True} | options
        with burnish.Trainer("grpo", self.base, reward_funcs=reward, **job) as trainer:
            return trainer.score(rollouts)

    def test_a_thought_that_the_template_opened_is_seen(self):
        chat = {"prompt": [{"role": "user", "content": "3+4"}], "solution": "7"}
        text = {"prompt": "3+4", "solution": "7"}
        completions = ["a]7", "7", "[a]7", "7]8"]
        self.assertEqual(self.scores("think_format_reward", chat, completions), [1, 0, 0, 1])
        self.assertEqual(self.scores("think_format_reward", text, completions), [0, 0, 1, 0])
        self.assertEqual(self.scores("accuracy", chat, completions), [1, 0, 1, 0])
        self.assertEqual(self.scores("accuracy", text, completions), [1, 1, 1, 0])

    def test_trls_names_run_math_verify_on_the_answer_column(self):
        (self.folder / "math_verify.py").write_text(MATH_VERIFY)
        self.enterContext(mock.patch.dict(os.environ, {"PYTHONPATH": str(self.folder)}))
        row, completions = {"prompt": "3+4", "sum": 7}, ["a 7", "a] 7", "7.0"]
        self.assertEqual(self.scores("accuracy_reward", row, completions, answer_column="sum"), [1, 1, 0])
        self.assertEqual(self.scores("reasoning_accuracy_reward", row, completions, answer_column="sum"), [0, 1, 0])

    def test_they_are_refused_without_it(self):
        (self.folder / "math_verify.py").write_text("raise ImportError('it is not here')")
        self.enterContext(mock.patch.dict(os.environ, {"PYTHONPATH": str(self.folder)}))
        job = {"reward_funcs": "accuracy_reward", "output_dir": self.out}
        with self.assertRaises(burnish.InputError) as caught:
            burnish.grpo(self.base, [{"prompt": "3+4", "solution": "7"}], **job)
        self.assertIn(f"{sys.executable} -m pip install math-verify", str(caught.exception))
        with self.assertRaisesRegex(burnish.InputError, "(?s)the reward accuracy_reward needs.*--answer_column"):
            burnish.grpo(self.base, [{"prompt": "3+4"}], **job)
