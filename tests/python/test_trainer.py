import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys

from jobs import ROOT, ROWS, SHORT, Jobs, eventually, lines, processes_naming

import burnish


def by_length(completions):
    return [len(text) for text in completions]


class OpenLoop(Jobs):
    def test_it_equals_the_command(self):
        for method, options, batch in [("ppo", {}, 4), ("grpo", {"num_generations": 2}, 8), ("rloo", {"beta": 0}, 8)]:
            job = SHORT | options | {"overwrite_output_dir": True}
            closed = self.folder / "closed"
            getattr(burnish, method)(
                self.base,
                ROWS,
                reward_funcs=by_length,
                batch_size=batch,
                shuffle_dataset=False,
                output_dir=closed,
                **job,
            )
            with burnish.Trainer(method, self.base, output_dir=self.out, **job) as trainer:
                for expected in lines(closed / "metrics.jsonl"):
                    rollouts = trainer.generate(ROWS)
                    metrics = trainer.step(rollouts, by_length(one.completion for one in rollouts))
                    self.assertEqual((metrics["step"], metrics["grad_norm"]), (expected["step"], expected["grad_norm"]))
            self.assertEqual((self.out / "model.safetensors").read_bytes(), (closed / "model.safetensors").read_bytes())

    def test_a_wrong_call_changes_nothing(self):
        (self.folder / "taken").mkdir()
        (self.folder / "taken/config.json").write_text("{}")
        job = SHORT | {"num_generations": 2, "num_processes": 2, "max_length": 9, "reward_funcs": by_length}
        with burnish.Trainer("grpo", self.base, output_dir=self.out, **job) as trainer:
            rollouts = trainer.generate(["ab", [{"role": "user", "content": "c"}]])
            self.assertNotEqual(trainer.generate(["ab"]), rollouts[:2])
            wrong = {
                "prompt 2: it leaves no room": lambda: trainer.generate(["a", "a" * 9]),
                "Put a single one in a list": lambda: trainer.generate("ab"),
                "gave 1 rewards for 4": lambda: trainer.step(rollouts, [1]),
                "not groups of num_generations": lambda: trainer.step(rollouts[1:3], [1, 2]),
                "rollout 1: completion_ids": lambda: trainer.step([burnish.Rollout({"prompt": "a"}, [53])] * 2, [1, 2]),
                "already holds config.json": lambda: trainer.save(self.folder / "taken"),
                "marks the trainer's own": lambda: trainer.log({"loss": 1}),
            }
            for words, call in wrong.items():
                self.assertRaisesRegex(burnish.InputError, words, call)
            # After a chat, a function gets a list of one message.
            self.assertEqual(trainer.score(rollouts), [*by_length(one.completion for one in rollouts[:2]), 1, 1])
            trainer.log(trainer.step(rollouts) | {"mine": 5})
            for _ in range(2):
                saved = trainer.save(self.folder / "saved")
        self.assertEqual(lines(self.out / "metrics.jsonl")[1:], [{"step": 1, "mine": 5}])
        self.assertEqual((saved / "model.safetensors").read_bytes(), (self.out / "model.safetensors").read_bytes())
        self.assertRaisesRegex(burnish.BurnishError, "has ended", trainer.generate, ["a"])

    def test_an_exception_leaves_a_checkpoint(self):
        job = SHORT | {"output_dir": self.out, "reward_funcs": "length"}
        with self.assertRaises(LookupError), burnish.Trainer("ppo", self.base, **job) as trainer:
            trainer.step(trainer.generate(ROWS))
            following = trainer.generate(ROWS)
            raise LookupError
        with burnish.Trainer("ppo", self.base, resume_from_checkpoint=True, **job) as trainer:
            self.assertEqual((trainer.steps, trainer.generate(ROWS)), (1, following))

    def test_the_recipes_loop_equals_one_rank(self):
        rows = self.folder / "rows.jsonl"
        rows.write_text("".join(json.dumps(row) + "\n" for row in ROWS * 9))
        for model, layout in [(self.base, ["device=sim", "device_map=auto"]), (self.model("bart"), ["device=cpu"])]:
            found = []
            for name, options in [("many", layout), ("one", ["device=cpu", "num_processes=1"])]:
                out = self.folder / f"{model.name}-{name}"
                subprocess.run(
                    [sys.executable, ROOT / "examples/ppo-ranks/loop.py", model, rows, out, *options],
                    check=True,
                    capture_output=True,
                )
                self.assertTrue((out / "final/value_head.safetensors").exists())
                found.append([line.get("loss", line.get("best_reward")) for line in lines(out / "metrics.jsonl")])
            self.assertEqual(len(found[0]), 4)
            for many, one in zip(*found, strict=True):
                self.assertAlmostEqual(many, one, 4)


class InterruptAt:
    """Raises KeyboardInterrupt at one of the lines that the package runs between the rewards of two steps."""

    def __init__(self, line):
        self.lines_left, self.step, self.has_come = line, 0, False

    def reward(self, completions, trainer_state):
        self.step = trainer_state.global_step
        return by_length(completions)

    def trace(self, frame, event, _):
        if frame.f_globals["__name__"] != "burnish._process":
            return None
        if event == "line" and self.step == 1:
            self.lines_left -= 1
            if self.lines_left < 0:
                self.has_come = True
                raise KeyboardInterrupt
        return self.trace


class Signals(Jobs):
    def test_no_process_is_left_behind(self):
        job = repr(
            SHORT | {"output_dir": str(self.out), "num_processes": 2, "overwrite_output_dir": True, "save_steps": 0}
        )
        start = f"import burnish\nmodel, job = {str(self.base)!r}, {job}\n"
        start += "reward = lambda completions: list(map(len, completions))\n"
        scripts = [
            "burnish.rloo(model, ['a', 'b'], reward_funcs=reward, max_steps=10**9, **job)",
            "trainer = burnish.Trainer('rloo', model, reward_funcs='length', **job)\n"
            "while True: trainer.step(trainer.generate(['a']))",
        ]
        for script in scripts:
            for number in (signal.SIGINT, signal.SIGKILL):
                log = self.out / "metrics.jsonl"
                log.unlink(missing_ok=True)
                with subprocess.Popen(
                    [sys.executable, "-c", start + script], stderr=subprocess.DEVNULL, env=self.environment()
                ) as user:
                    try:
                        self.assertTrue(eventually(lambda log=log: log.exists() and log.read_text().count("\n") > 2))
                        user.send_signal(number)
                        self.assertEqual(user.wait(60), -number)
                    finally:
                        user.kill()
                self.assertTrue(
                    eventually(lambda: not processes_naming(self.folder), 0 if number == signal.SIGINT else 30)
                )
                self.assertTrue(list(self.out.glob("checkpoint-*")), (script, number))

    def test_ctrl_c_may_come_at_any_line(self):
        """Between reading a request and answering it, for instance, while the program waits."""
        job = SHORT | {"output_dir": self.out, "overwrite_output_dir": True, "save_steps": 0, "max_steps": 4}
        self.addCleanup(sys.settrace, sys.gettrace())
        for line in itertools.count():
            interrupt = InterruptAt(line)
            sys.settrace(interrupt.trace)
            with contextlib.suppress(KeyboardInterrupt):
                burnish.rloo(self.base, ["a", "b"], reward_funcs=interrupt.reward, **job)
            sys.settrace(None)
            if not interrupt.has_come:
                break
            self.assertEqual(processes_naming(self.folder), [], line)
            self.assertTrue(list(self.out.glob("checkpoint-*")), line)
        self.assertGreater(line, 5)

    def test_half_a_request_loses_no_step(self):
        job = SHORT | {"output_dir": self.out, "reward_funcs": "length", "save_steps": 0}
        with self.assertRaises(KeyboardInterrupt), burnish.Trainer("rloo", self.base, **job) as trainer:
            trainer.step(trainer.generate(ROWS))
            trainer._program._socket.sendall(b'{"generate": [')
            raise KeyboardInterrupt
        self.assertTrue((self.out / "checkpoint-1").exists())

    def environment(self):
        """A killed script cannot remove its scratch files."""
        return os.environ | {"TMPDIR": str(self.folder)}
