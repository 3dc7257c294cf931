import contextlib
import json
import math
import statistics

from jobs import ROWS, Jobs, lines

import burnish

PROMPTS = [{"prompt": f"{word} {i}"} for i in range(6) for word in ("say", "why")]
CHATS = [{"prompt": [{"role": "user", "content": row["prompt"]}]} for row in PROMPTS]
TOOLS = [{"type": "function", "function": {"name": "echo", "parameters": {"properties": {"text": {"type": "string"}}}}}]
TUNE = {"use_peft": True, "learning_rate": 0.02, "max_steps": 6, "lora_target_modules": "all-linear"}


def token_sum(completion_ids):
    return [sum(ids) % 7 for ids in completion_ids]


def echo(text: str) -> str:
    """Says a text back.

    Args:
        text: What to say.
    """
    return text[:2]


class Comparisons(Jobs):
    def setUp(self):
        super().setUp()
        self.enterContext(contextlib.chdir(self.folder))

    def compare(self, *models, **options):
        usual = {"dataset": PROMPTS, "reward_funcs": token_sum, "max_new_tokens": 8}
        summary = burnish.compare(*models, **usual | options)
        return summary, lines(self.folder / summary["output_dir"] / "answers.jsonl")

    def test_pairs_the_scores_of_what_each_model_generates_alone(self):
        burnish.sft(self.base, ROWS, output_dir=self.out, **TUNE)
        models = (self.base, self.model("gpt2"), self.out)
        summary, answers = self.compare(*models)
        scores = [
            token_sum([row["completion_ids"] for row in burnish.generate(model, PROMPTS, max_new_tokens=8)])
            for model in models
        ]
        self.assertEqual([[row["models"][i]["score"] for row in answers] for i in range(3)], scores)
        self.assertNotEqual(scores[0], scores[2])
        gains = [second - first for first, second in zip(scores[0], scores[2], strict=True)]
        tuned = summary["models"][2]
        self.assertAlmostEqual(tuned["standard_error"], statistics.stdev(scores[2]) / math.sqrt(12))
        self.assertAlmostEqual(
            tuned["difference"]["high"], statistics.mean(gains) + 2.201 * statistics.stdev(gains) / math.sqrt(12), 3
        )
        sharded = self.compare(*models, num_processes=2, zero_stage=3)[1]
        self.assertEqual([row["models"] for row in sharded], [row["models"] for row in answers])

    def test_gives_each_model_the_same_draws_and_says_when_rows_are_too_few(self):
        summary, answers = self.compare(self.base, self.base, dataset=PROMPTS[:3], pass_at_k=[1, 4], pass_threshold=5)
        rewards = [[sample["reward"] for sample in row["models"][1]["samples"]] for row in answers]
        self.assertTrue(all(row["models"][0] == row["models"][1] for row in answers) and len(set(rewards[0])) > 1)
        second = summary["models"][1]
        self.assertAlmostEqual(second["metrics"]["pass@4"], statistics.mean(max(row) >= 5 for row in rewards))
        self.assertAlmostEqual(second["metrics"]["pass@1"], sum(one >= 5 for row in rewards for one in row) / 12)
        self.assertIn("3 rows are too few to tell", second["difference"]["verdict"])

    def test_judges_text_and_keeps_it_text_in_the_report(self):
        prompts = [{"prompt": "<b>" + row["prompt"]} for row in PROMPTS[:4]]
        said = [row["models"][0]["samples"][0]["completion"] for row in self.compare(self.base, dataset=prompts)[1]]
        rows = [row | {"completion": text} for row, text in zip(prompts, [*said[:3], "other"], strict=True)]
        summary, _ = self.compare(self.base, dataset=rows, reward_funcs="exact_match")
        self.assertEqual((summary["models"][0]["mean"], summary["output_dir"]), (0.75, "comparison-2"))
        self.assertNotIn("<b>say", (self.folder / "comparison-2/report.html").read_text())
        with self.assertRaisesRegex(burnish.InputError, "is there already"):
            self.compare(self.base, output_dir="comparison")
        with self.assertRaisesRegex(burnish.InputError, "no row has an answer"):
            self.compare(self.base, reward_funcs="rouge_l")

    def test_judges_calls(self):
        agent, draws = self.agent(), {"temperature": 1, "max_new_tokens": 60, "stop_token_ids": [5, 6, 7, 8]}
        answers = self.compare(agent, dataset=CHATS, tools=[echo], max_tool_calling_iterations=0, **draws)[1]
        calls = [row["models"][0]["samples"][0]["messages"][0].get("tool_calls", []) for row in answers]
        wrong = [{"type": "function", "function": {"name": "echo", "arguments": {"text": "no"}}}]
        changed = next(i for i, made in enumerate(calls) if len(made) == 1)
        rows = [
            chat | {"tools": TOOLS, "tool_calls": wrong if i == changed else calls[i]} for i, chat in enumerate(CHATS)
        ]
        judges = ["tool_call_valid", "tool_call_name", "tool_call_arguments"]
        metrics = self.compare(agent, dataset=rows, reward_funcs=judges, **draws)[0]["models"][0]["metrics"]
        self.assertEqual([metrics[f"rewards/{name}/mean"] for name in judges], [1, 1, 11 / 12])

    def test_a_call_is_no_right_answer(self):
        agent, draws = self.agent(), {"temperature": 1, "max_new_tokens": 60, "stop_token_ids": [5, 6, 7, 8]}
        job = draws | {"tools": [echo], "max_tool_calling_iterations": 0, "num_generations": 8}
        # The digits with which this model opens a call.
        rows = [chat | {"answer": i % 5} for i, chat in enumerate(CHATS)]
        answers = self.compare(agent, dataset=rows, reward_funcs="accuracy", **job)[1]
        samples = [sample for row in answers for sample in row["models"][0]["samples"]]
        self.assertEqual({sample["reward"] for sample in samples if sample["messages"][-1].get("tool_calls")}, {0})

    def test_a_reward_model_judges_adapters_alike(self):
        pairs = [{"prompt": row["prompt"], "chosen": "a", "rejected": "b"} for row in ROWS]
        burnish.reward(self.base, pairs, output_dir="judge", **TUNE)
        burnish.sft(self.base, ROWS, output_dir=self.out, **TUNE)
        alone = self.compare(self.out, reward_funcs="judge")[0]["models"][0]["mean"]
        first, second = self.compare(self.base, self.out, reward_funcs="judge")[0]["models"]
        self.assertEqual(second["mean"], alone)
        self.assertNotEqual(first["mean"], alone)

    def test_a_job_picks_its_best_checkpoint_by_a_task_and_trains_as_without(self):
        rows = [row | {"completion": "hello"} for row in PROMPTS]
        asked = []

        def by_step(prompts, trainer_state):
            asked.append(prompts)
            return [-abs(trainer_state.global_step - 4)] * len(prompts)

        job = TUNE | {"val_size": 3, "eval_steps": 2, "logging_steps": 1, "lora_dropout": 0.1}
        task = {"eval_reward_funcs": by_step, "eval_max_new_tokens": 4, "load_best_model_at_end": True}
        result = burnish.sft(self.base, rows, output_dir=self.out, **job | task)
        self.assertEqual((result["best_step"], [len(prompts) for prompts in asked]), (4, [3, 3, 3]))
        trained = [json.dumps(row) for row in burnish.inspect("sft", self.base, rows, val_size=3)]
        others = [
            json.dumps(row["input_ids"])
            for row in burnish.inspect("sft", self.base, [row for row in rows if row["prompt"] in asked[0]])
        ]
        self.assertFalse([ids for ids in others if any(ids in row for row in trained)])
        burnish.sft(self.base, rows, output_dir="plain", **job)
        losses = [
            [line.get("loss") for line in lines(path / "metrics.jsonl")] for path in (self.out, self.folder / "plain")
        ]
        self.assertEqual(losses[0], losses[1])

    def test_an_online_job_runs_a_task_on_rows_of_its_own(self):
        (self.folder / "task.jsonl").write_text("".join(json.dumps(row) + "\n" for row in CHATS))
        code = {"tools": [echo], "reward_funcs": token_sum, "max_new_tokens": 30}
        task = {"eval_reward_funcs": token_sum, "eval_task_dataset": "task.jsonl", "eval_max_new_tokens": 30}
        result = burnish.grpo(self.agent(), CHATS, output_dir=self.out, max_steps=2, eval_steps=1, **code | task)
        compared = self.compare(self.out, dataset=CHATS, **code)[0]
        self.assertAlmostEqual(result["eval_task_reward"], compared["models"][0]["mean"])

    def test_predict_with_generate_is_a_task_judged_by_rouge(self):
        said = [row["completion"] for row in burnish.generate(self.base, CHATS, max_new_tokens=8)]
        rows = [
            {"messages": [*chat["prompt"], {"role": "assistant", "content": text if i % 2 else "0"}]}
            for i, (chat, text) in enumerate(zip(CHATS, said, strict=True))
        ]
        (self.folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        job = {"model_name_or_path": self.base, "stage": "sft", "do_train": True, "max_steps": 1, "learning_rate": 0}
        job |= {"dataset_name": "rows.jsonl", "eval_dataset_name": "rows.jsonl", "eval_max_new_tokens": 8}
        result = burnish.train(output_dir=self.out, predict_with_generate=True, **job)
        mean = self.compare(self.base, dataset=rows, reward_funcs="rouge_l")[0]["models"][0]["mean"]
        self.assertTrue(0 < mean < 1)
        self.assertAlmostEqual(result["eval_task_reward"], mean)
        (self.folder / "judge.py").write_text("def two(prompts): return [2] * len(prompts)")
        self.assertEqual(
            burnish.train(output_dir="own", eval_reward_funcs="judge.py:two", **job)["eval_task_reward"], 2
        )
