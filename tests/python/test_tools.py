import asyncio
import dataclasses
import math
import signal
import threading
import time

from jobs import AGENTS, ROWS, SHORT, Jobs, lines

import burnish

END, USER, ASSISTANT = 5, 3, 4
JOB = SHORT | {"max_new_tokens": 80, "stop_token_ids": [6, 7, 8], "num_generations": 4, "save_strategy": "no"}
PROMPTS = [{"prompt": row["prompt"]} for row in ROWS]


def echo(text: str) -> str:
    """Says the end of a text back.

    Args:
        text: What to say.
    """
    return text[-3:] + "<|end|>"


def echoing(work):
    """A tool like that one, with another body."""

    def tool(text: str):
        return work(text)

    tool.__name__, tool.__doc__ = echo.__name__, echo.__doc__
    return tool


def token_sum(completion_ids):
    return [sum(ids) % 7 for ids in completion_ids]


def results_of(rollouts):
    return [message["content"] for one in rollouts for message in one.messages if message["role"] == "tool"]


def timeless(output):
    return [
        {key: value for key, value in line.items() if key != "step_time"} for line in lines(output / "metrics.jsonl")
    ]


class Counter:
    made = 0

    def __init__(self):
        Counter.made += 1
        self.thread = threading.current_thread()

    def reset(self, **row):
        self.count = 0
        return " count"

    def echo(self, text: str) -> int:
        """Counts.

        Args:
            text: Anything.
        """
        assert threading.current_thread() is self.thread
        self.count += 1
        return self.count

    def get_reward(self):
        return self.count


class Tools(Jobs):
    def trainer(self, method="grpo", **options):
        job = {name: value for name, value in JOB.items() if method != "ppo" or name != "num_generations"}
        return burnish.Trainer(
            method, self.agent(), **job | {"output_dir": self.out, "overwrite_output_dir": True} | options
        )

    def rollouts(self, tool=echo, **options):
        with self.trainer(tools=[tool], **options) as trainer:
            return trainer.generate(PROMPTS, 8)

    def run_job(self, name, method=burnish.grpo, rows=PROMPTS, **options):
        job = JOB | {"max_steps": 2, "per_device_train_batch_size": 16, "reward_funcs": token_sum} | options
        method(self.agent(), rows, output_dir=self.folder / name, **job)
        return self.folder / name

    def test_results_are_context_and_their_control_tokens_stay_text(self):
        rollouts = self.rollouts(chat_template_kwargs={"keeps_thoughts": True})
        self.assertGreater(len(results_of(rollouts)), 20)
        for one in rollouts:
            self.assertFalse(one.earlier_branches)
            self.assertLessEqual(len(one.completion_ids), 80)
            mask = one.env_mask or [1] * len(one.completion_ids)
            context = [token for token, is_drawn in zip(one.completion_ids, mask, strict=True) if not is_drawn]
            results = len(results_of([one]))
            turns = len(one.messages) - results
            self.assertEqual((context.count(USER), context.count(ASSISTANT)), (results, turns - 1))
            # One closes each result, and one each turn that stopped at a letter.
            self.assertLessEqual(context.count(END), results + turns - 1)
            self.assertEqual([value == 0 for value in one.logprobs], [not is_drawn for is_drawn in mask])

    def test_the_trainer_scores_each_branch_as_it_was_sampled(self):
        with self.trainer(tools=[echo]) as trainer:
            rollouts = trainer.generate(PROMPTS * 3)
            self.assertTrue(any(one.earlier_branches for one in rollouts))
            foreign = [dataclasses.replace(one, policy_version=None) for one in rollouts]
            metrics = trainer.step(foreign, range(len(rollouts)))
        self.assertLess(metrics["sampling/sampling_logp_difference/max"], 1e-4)

    def test_the_command_the_open_loop_and_any_timing_train_alike(self):
        whole = self.run_job("whole", tools=f"{AGENTS}/tools.py:echo", shuffle_dataset=False)
        with self.trainer(tools=f"{AGENTS}/tools.py:echo", tool_threads=False, reward_funcs=token_sum) as trainer:
            steps = [trainer.step(trainer.generate(PROMPTS)) for _ in range(2)]
        for own, line in zip(steps, timeless(whole), strict=True):
            self.assertGreater(line["tools/call_frequency"], 0.5)
            for key in ("loss", "grad_norm", "reward", "num_tokens"):
                self.assertAlmostEqual(own[key], line[key], 6)

    def test_rloo_and_ppo_take_tools(self):
        for method in (burnish.rloo, burnish.ppo):
            job = {"max_steps": 1, "max_new_tokens": 60, "stop_token_ids": [6, 7, 8], "reward_funcs": token_sum}
            result = method(
                self.agent(), PROMPTS, tools=[echo], output_dir=self.folder / method.__name__, logging_steps=1, **job
            )
            self.assertGreater(result["tools/call_frequency"], 0)
            self.assertGreater(result["grad_norm"], 0)

    def test_a_tool_that_fails_gives_the_model_an_error(self):
        def fail(text):
            raise (SystemExit if len(text) % 2 else StopIteration)("no")

        self.assertEqual(set(results_of(self.rollouts(echoing(fail)))), {"{'error': 'no'}"})
        self.assertIn("a call of the tool echo has failed", self.said.getvalue())

    def test_a_tool_that_hangs_times_out(self):
        over = threading.Event()
        self.addCleanup(over.set)
        for hang in (lambda _: over.wait(), lambda _: asyncio.sleep(100)):
            rollouts = self.rollouts(
                echoing(hang), tool_timeout=0.05, max_new_tokens=200, max_tool_calling_iterations=1
            )
            self.assertEqual(set(results_of(rollouts)), {"{'error': 'The tool gave no result within 0.05 seconds.'}"})

    def test_tools_run_side_by_side(self):
        running = {"now": 0, "most": 0}

        def count(change):
            running["now"] += change
            running["most"] = max(running.values())

        async def waits(_):
            count(1)
            await asyncio.sleep(0.1)
            count(-1)

        for work in (waits, lambda _: (count(1), time.sleep(0.1), count(-1))[0]):
            running["most"] = 0
            self.rollouts(echoing(work), max_tool_calling_iterations=1)
            self.assertGreater(running["most"], 4)

    def test_an_overlong_result_ends_the_rollout(self):
        for size in (100, 10**7):
            rollouts = self.rollouts(echoing(lambda _, size=size: "a" * size))
            self.assertEqual(results_of(rollouts), [])
            self.assertTrue(any(one.messages[-1].get("tool_calls") and one.ended for one in rollouts))

    def test_a_tool_that_needs_the_main_thread_stops_the_job_or_gets_it(self):
        tool = echoing(lambda _: signal.signal(signal.SIGALRM, signal.SIG_DFL) and "done")
        with self.assertRaisesRegex(burnish.BurnishError, "set tool_threads to false"):
            self.rollouts(tool)
        self.assertFalse(any("error" in result for result in results_of(self.rollouts(tool, tool_threads=False))))

    def test_a_tool_that_cannot_be_described_is_refused(self):
        def bare(text: str):
            """No arguments."""

        for tools, words in (
            ([bare], 'the argument text of bare has no line under "Args:"'),
            ([echo, echoing(str)], "two tools"),
        ):
            with self.assertRaisesRegex(burnish.InputError, words):
                self.trainer(tools=tools)
        with self.assertRaisesRegex(burnish.InputError, "leaves out the tool"):
            burnish.grpo(self.base, PROMPTS, tools=[echo], reward_funcs="length", output_dir=self.out)

    def test_an_environment_gives_the_prompt_the_tools_and_the_reward(self):
        Counter.made, seen = 0, []

        def check(prompts, completions, environments):
            seen.extend(prompt[-1]["content"] for prompt in prompts)
            for messages, environment in zip(completions, environments, strict=True):
                results = [message["content"] for message in messages if message["role"] == "tool"]
                self.assertEqual(results, [str(i + 1) for i in range(environment.count)][: len(results)])
            return [0] * len(prompts)

        first, second = timeless(self.run_job("out", rows=None, environment_factory=Counter, reward_funcs=check))
        self.assertEqual((Counter.made, seen), (16, [" count"] * 32))
        self.assertEqual(first["rewards/Counter/mean"], first["tools/call_frequency"])
        self.assertGreater(second["grad_norm"], 0)

    def test_a_row_chooses_its_environment(self):
        class Silent:
            async def reset(self, prompt):
                return None

        rows = [row | {"environment": name} for row, name in zip(PROMPTS, ["count", "silent"] * 2, strict=True)]
        factories = {"count": Counter, "silent": Silent}
        output = self.run_job("out", rows=rows, environment_factory=factories, log_completions=True)
        for line in lines(output / "completions.jsonl"):
            is_counted = line["prompt"][-1]["content"].endswith(" count")
            self.assertEqual(line["rewards"]["Counter"] is not None, is_counted)
            self.assertTrue(is_counted or len(line["messages"]) == 1)
        with self.assertRaisesRegex(burnish.InputError, r':1: "environment" is missing, but must be one of "count"'):
            self.run_job("other", environment_factory=factories)
        with self.assertRaisesRegex(burnish.InputError, "needs the argument text.*name it in tools"):
            self.run_job("other", environment_factory=lambda text: text)

    def test_a_rollout_func_samples_from_the_live_policy(self):
        def two_turns(prompts, trainer):
            first = trainer.generate(prompts, max_new_tokens=4)
            between = trainer.encode("<|user|>ab")
            second = trainer.generate(
                [one.prompt_ids + one.completion_ids + between for one in first], max_new_tokens=3
            )
            pairs = list(zip(first, second, strict=True))
            return {
                "prompt_ids": [one.prompt_ids for one in first],
                "completion_ids": [a.completion_ids + between + b.completion_ids for a, b in pairs],
                "logprobs": [[*a.logprobs, 0, 0, 0, *b.logprobs] for a, b in pairs],
                "env_mask": [[1] * len(a.logprobs) + [0] * 3 + [1] * len(b.logprobs) for a, b in pairs],
                "bonus": [i % 3 for i in range(len(prompts))],
            }

        for ranks in (1, 2):
            job = {"num_processes": ranks, "per_device_train_batch_size": 16 // ranks}
            line = timeless(
                self.run_job(f"on{ranks}", rollout_func=two_turns, reward_funcs=lambda bonus: bonus, **job)
            )[1]
            self.assertEqual((line["reward"], line["completions/max_length"]), (15 / 16, 7))
            self.assertAlmostEqual(line["sampling/importance_sampling_ratio/min"], 1, 4)
        with self.assertRaisesRegex(burnish.BurnishError, "rollout_func must return a dictionary with prompt_ids"):
            self.run_job("bad", rollout_func=lambda *_: {})

    def norm_of(self, change, **options):
        """Of the first step's gradient, on the same four rollouts after some change."""
        with self.trainer(max_grad_norm=0, **options) as trainer:
            rollouts, advantages = change(trainer.generate(PROMPTS, 1))
            return trainer.step(rollouts, advantages=advantages)["grad_norm"]

    def test_brought_log_probs_weigh_a_rollout(self):
        def likelier(factors):
            def change(rollouts):
                shifted = [
                    [one.logprobs[0] - math.log(by), *one.logprobs[1:]]
                    for one, by in zip(rollouts, factors, strict=True)
                ]
                return [dataclasses.replace(one, logprobs=own) for one, own in zip(rollouts, shifted, strict=True)], [
                    1,
                    -1,
                    2,
                    1,
                ]

            return change

        def with_advantages(advantages):
            return self.norm_of(lambda rollouts: (rollouts, advantages))

        change = likelier([2, 0.5, 4, 1])
        self.assertAlmostEqual(self.norm_of(change), with_advantages([2, -0.5, 0, 1]), 4)
        self.assertAlmostEqual(
            self.norm_of(change, importance_sampling_mode="sequence_truncate"), with_advantages([2, -0.5, 6, 1]), 4
        )
        self.assertAlmostEqual(
            self.norm_of(change, vllm_importance_sampling_correction=False), with_advantages([1, -1, 2, 1]), 4
        )

        def by_token(rollouts):
            firsts = zip(rollouts, [2, -0.5, 0, 1], [1, -1, 2, 1], strict=True)
            return rollouts, [[first] + [rest] * (len(one.completion_ids) - 1) for one, first, rest in firsts]

        self.assertAlmostEqual(self.norm_of(change, importance_sampling_mode="token_mask"), self.norm_of(by_token), 4)

    def test_stale_rollouts_are_corrected_and_edited_ones_still_train(self):
        key = "sampling/importance_sampling_ratio/mean"
        with self.trainer() as trainer:
            rollouts = trainer.generate(PROMPTS[:1])
            self.assertNotIn(key, trainer.step(rollouts, [0, 1, 2, 3]))
            self.assertNotAlmostEqual(trainer.step(rollouts, [0, 1, 2, 3])[key], 1, 3)
            edited = [dataclasses.replace(one, completion_ids=[9, *one.completion_ids]) for one in rollouts]
            self.assertNotIn(key, trainer.step(edited, [0, 1, 2, 3]))
            for fields, words in (
                ({"env_mask": [1]}, "but 1 number in env_mask"),
                ({"logprobs": [0.5, -1]}, "no log-prob"),
            ):
                with self.assertRaisesRegex(burnish.InputError, words):
                    trainer.step([burnish.Rollout(PROMPTS[0], [9, 2], **fields)], advantages=[1])

    def test_groups_with_equal_rewards_are_drawn_again(self):
        def only_for_a(prompts, completion_ids, log_extra):
            log_extra("asked", prompts)
            return [i * prompt.startswith("ax") for i, prompt in enumerate(prompts)]

        job = {"reward_funcs": only_for_a, "dynamic_sample": True, "max_resample_times": 40, "log_completions": True}
        output = self.run_job("out", **job)
        self.assertEqual(
            [(line["frac_reward_zero_std"], line["frac_resampled"]) for line in timeless(output)], [(0, 0.75)] * 2
        )
        self.assertEqual(
            {(line["prompt"], line["extra"]["asked"]) for line in lines(output / "completions.jsonl")}, {("ax", "ax")}
        )

    def test_generation_kwargs_are_honoured_or_refused(self):
        settings = {"suppress_tokens": list(range(6, 50)), "min_new_tokens": 3, "max_new_tokens": 4, "do_sample": True}
        with self.trainer(generation_kwargs=settings) as trainer:
            for one in trainer.generate(PROMPTS):
                self.assertEqual(len(one.completion_ids), 4)
                self.assertFalse(set(one.completion_ids) & set(range(6, 50)))
        with self.assertRaisesRegex(burnish.InputError, "typical_p"):
            self.trainer(generation_kwargs={"typical_p": 0.5})

    def test_a_reference_that_takes_the_policys_adapter_has_no_divergence(self):
        job = {"beta": 0.1, "use_peft": True, "learning_rate": 1, "sync_ref_model": True, "ref_model_mixup_alpha": 1}
        steps = timeless(self.run_job("out", ref_model_sync_steps=2, max_steps=4, **job))
        self.assertEqual([line["kl"] > 1e-8 for line in steps], [False, True, False, True])
