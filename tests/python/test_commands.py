import asyncio
import functools
import json
import subprocess
import time

from jobs import ROWS, SHORT, Jobs, lines

import burnish


def by_length(completions, **_):
    return [len(text) for text in completions]


class Commands(Jobs):
    def grpo(self, reward_funcs, **options):
        job = SHORT | {"output_dir": self.out, "max_steps": 3, "num_generations": 4, "overwrite_output_dir": True}
        return burnish.grpo(self.base, ROWS, reward_funcs=reward_funcs, **job | options)

    def test_a_plan_and_the_doctor_answer(self):
        self.assertTrue(burnish.plan("sft", self.base, ROWS)["fits"])
        self.assertFalse(burnish.plan("dpo", self.base, device_memory="1KB")["fits"])
        self.assertTrue(burnish.doctor()["collective"]["ok"])

    def test_stages_chain_from_rows_in_memory(self):
        pairs = [{"prompt": row["prompt"], "chosen": row["completion"], "rejected": "no"} for row in ROWS]
        sft = burnish.sft(
            self.base,
            {"train": ROWS, "test": iter(ROWS)},
            output_dir=self.out,
            use_peft=True,
            do_eval=True,
            lora_target_modules=["q_proj", "v_proj"],
            max_length=None,
        )
        self.assertEqual(sft["step"], 3)
        self.assertEqual(burnish.evaluate("sft", self.out, ROWS)["eval_loss"], sft["eval_loss"])
        dpo = burnish.dpo(sft["output_dir"], train_dataset=pairs, output_dir=self.folder / "dpo")
        self.assertIn("rewards/margins", dpo)
        self.assertIn("kl", burnish.kto(self.out, pairs, output_dir=self.folder / "kto"))
        judge = burnish.reward(self.base, pairs, output_dir=self.folder / "judge")["output_dir"]
        self.assertEqual([list(line) for line in burnish.score(judge, pairs[:1])], [["chosen_score", "rejected_score"]])
        for method in (burnish.ppo, burnish.rloo):
            result = method(
                self.out, ["ab", "cd"], reward_model_path=judge, output_dir=self.folder / method.__name__, **SHORT
            )
            self.assertIn("rewards/judge/mean", result)
        merged = burnish.merge(self.out, dtype="float32", output_dir=self.folder / "merged")["output_dir"]
        self.assertEqual(
            burnish.generate(merged, ROWS, max_new_tokens=5), burnish.generate(self.out, ROWS, max_new_tokens=5)
        )
        self.assertEqual(
            burnish.inspect("sft", self.base, ROWS[:1]), [{"input_ids": [6, 29, 13, 2], "loss_mask": [0, 0, 1, 1]}]
        )

    def test_a_job_of_llama_factory_names_its_data_sets(self):
        rows = [{"instruction": row["prompt"], "output": row["completion"]} for row in ROWS]
        (self.folder / "rows.json").write_text(json.dumps(rows))
        (self.folder / "dataset_info.json").write_text('{"a": {"file_name": "rows.json"}}')
        job = self.folder / "job.yaml"
        job.write_text("stage: sft\ndo_train: true\ntemplate: default\nmax_steps: 5\n")
        keys = {"dataset_dir": self.folder, "dataset": ["a", "a"]}
        self.assertEqual(len(burnish.inspect("train", self.base, config=job, **keys)), 2 * len(ROWS))
        result = burnish.train(job, model_name_or_path=self.base, max_steps=2, output_dir=self.out, **keys)
        self.assertEqual(result["step"], 2)

    def test_an_empty_list_overrides_a_file(self):
        job = self.folder / "job.yaml"
        job.write_text("report_to: [tensorboard]\nmax_steps: 1\n")
        burnish.sft(self.base, ROWS, config=job, output_dir=self.folder / "watched")
        self.assertTrue((self.folder / "watched/runs").exists())
        burnish.sft(self.base, ROWS, config=job, output_dir=self.out, report_to=[])
        self.assertFalse((self.out / "runs").exists())

        # The items of this list are kept as they are, so no spelling of an empty one may become an item.
        job.write_text("stop_strings: ['']\n")
        with self.assertRaisesRegex(burnish.InputError, "stop_strings has an empty text"):
            burnish.generate(self.base, ROWS, config=job)
        freely = burnish.generate(self.base, ROWS, max_new_tokens=5)
        self.assertEqual(burnish.generate(self.base, ROWS, config=job, max_new_tokens=5, stop_strings=()), freely)

    def test_text_stays_text(self):
        prompt = "--seed 1; $(a) 'b' =c"
        as_row = burnish.generate(self.base, [{"question": prompt}], max_new_tokens=5)
        self.assertEqual(burnish.generate(self.base, prompt=prompt, max_new_tokens=5), as_row)

    def test_chat_remembers_and_streams(self):
        first, second = burnish.chat(self.base, ["ab", "cd"], max_new_tokens=9, system_prompt="e", num_processes=2)
        roles = [("system", "e"), ("user", "ab"), ("assistant", first["completion"]), ("user", "cd")]
        messages = [{"role": role, "content": content} for role, content in roles]
        self.assertEqual(burnish.generate(self.base, [messages], max_new_tokens=9), [second | {"prompt": messages}])
        words = [
            burnish._finding.find_program(),
            "chat",
            "--model_name_or_path",
            self.base,
            "--max_new_tokens=9",
            "--system_prompt=e",
        ]
        shown = subprocess.run(words, input=b"\xef\xbb\xbfab\r\n\n/clear\nab", capture_output=True, check=True).stdout
        self.assertEqual(shown.decode(), (first["completion"] + "\n") * 2)

    def test_callables_are_rewards_on_any_ranks(self):
        async def later(completion, scale):
            await asyncio.sleep(0)
            return [scale] * len(completion)

        async def constant(completions, scale):
            return await later(completions, scale)

        (self.folder / "r.py").write_text("def by_length(completions): return [len(text) for text in completions]")
        rewards = [
            by_length,
            functools.partial(constant, scale=2),
            lambda prompts: [None] * len(prompts),
            "length",
            f"{self.folder}/r.py:by_length",
        ]
        result = self.grpo(rewards, num_processes=2)
        self.assertEqual(result["rewards/constant/mean"], 2)
        self.assertEqual(result["rewards/by_length/mean"], result["rewards/by_length_2/mean"])

    def test_errors_arrive_as_exceptions(self):
        with self.assertRaisesRegex(burnish.InputError, "Did you mean learning_rate") as caught:
            burnish.sft(self.base, ROWS, lerning_rate=1)
        self.assertEqual(caught.exception.status, 2)
        with self.assertRaisesRegex(burnish.InputError, 'jsonl:2: "completion" is null'):
            burnish.sft(self.base, [ROWS[0], {"prompt": "a", "completion": None}], output_dir=self.out)

        def fails(completions, trainer_state):
            return [1 / (2 - trainer_state.global_step)] * len(completions)

        with self.assertRaisesRegex(burnish.BurnishError, "(?s)ZeroDivisionError.*checkpoint-2 is saved") as caught:
            self.grpo(fails)
        self.assertIsInstance(caught.exception.__cause__, ZeroDivisionError)
        with self.assertRaisesRegex(burnish.BurnishError, "has not returned after 0.5 seconds"):
            self.grpo(lambda: time.sleep(600), reward_timeout=0.5)
        self.assertEqual(lines(self.out / "metrics.jsonl"), [])
