import contextlib
import dataclasses
import http.client
import json
import os
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from jobs import MODELS, ROWS, SHORT, Jobs, eventually, lines

import burnish

TEXT = {"type": "string", "description": "What to say."}
TOOLS = [{"type": "function", "function": {"name": "echo", "parameters": {"properties": {"text": TEXT}}}}]
ASKED = [{"role": "user", "content": "abc"}]
ENDLESS = {"prompt": "a", "max_tokens": 300, "ignore_eos": True, "n": 1000}


def call(url, body=None, headers=None):
    """The status, and the answer or its chunks."""
    place = urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(place.netloc, timeout=60)) as connection:
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request("GET" if body is None else "POST", place.path, data, headers or {})
        response = connection.getresponse()
        text = response.read().decode()
    if not text.startswith("data: "):
        return response.status, json.loads(text)
    *events, last = [event.removeprefix("data: ") for event in text.split("\n\n") if event]
    assert last == "[DONE]"
    return response.status, [json.loads(event) for event in events]


def post(url, **body):
    status, answer = call(url + ("/chat" if "messages" in body else "") + "/completions", body)
    assert status == 200, answer
    return answer


class Serve(Jobs):
    def command(self, *options, model=None):
        return [
            os.environ["BURNISH_PROGRAM"],
            "serve",
            "--model_name_or_path",
            model or self.base,
            "--port",
            "0",
            "--json",
            *options,
        ]

    def serve(self, *options, model=None):
        self.server = self.enterContext(
            subprocess.Popen(self.command(*options, model=model), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        )
        self.addCleanup(self.server.terminate)
        return json.loads(self.server.stdout.readline())["base_url"]

    def tearDown(self):
        self.doCleanups()
        super().tearDown()

    def test_it_answers_as_generate_does(self):
        url = self.serve()
        self.assertEqual([model["id"] for model in call(url + "/models")[1]["data"]], [str(self.base)])
        for prompt, field in (("abc", "prompt"), (ASKED, "messages")):
            [expected] = burnish.generate(self.base, [{"prompt": prompt}], max_new_tokens=12)
            answer = post(url, **{field: prompt}, temperature=0, max_tokens=12, return_token_ids=True)
            [choice] = answer["choices"]
            self.assertEqual(choice["token_ids"], expected["completion_ids"])
            self.assertEqual(
                choice["text"] if field == "prompt" else choice["message"]["content"], expected["completion"]
            )
            self.assertEqual(answer["usage"]["completion_tokens"], len(expected["completion_ids"]))
        self.server.send_signal(signal.SIGTERM)
        self.assertEqual(self.server.wait(), 128 + signal.SIGTERM)

    def test_an_echo_scores_the_tokens_that_were_drawn(self):
        url = self.serve()
        [drawn] = post(url, prompt="abc", seed=1, max_tokens=70, ignore_eos=True, logprobs=0, return_token_ids=True)[
            "choices"
        ]
        whole = drawn["prompt_token_ids"] + drawn["token_ids"]
        [echo] = post(url, prompt=[whole], echo=True, max_tokens=0, logprobs=2)["choices"]
        scores = echo["logprobs"]["token_logprobs"]
        self.assertEqual((len(scores), scores[0], echo["text"]), (len(whole), None, "abc" + drawn["text"]))
        for found, expected in zip(scores[-70:], drawn["logprobs"]["token_logprobs"], strict=True):
            self.assertAlmostEqual(found, expected, 4)

    def test_a_stream_adds_up_to_the_whole_answer(self):
        url = self.serve(model=self.agent())
        request = {
            "messages": ASKED,
            "tools": TOOLS,
            "n": 40,
            "seed": 3,
            "max_tokens": 20,
            "stop": ["st", "b"],
            "logprobs": True,
        }
        whole = post(url, **request)
        *chunks, last = post(url, **request, stream=True, stream_options={"include_usage": True})
        self.assertEqual(last["usage"], whole["usage"])
        self.assertEqual({choice["finish_reason"] for choice in whole["choices"]}, {"stop", "length", "tool_calls"})
        self.assertTrue(any("reasoning_content" in choice["message"] for choice in whole["choices"]))
        for choice in whole["choices"]:
            parts = [part for chunk in chunks for part in chunk["choices"] if part["index"] == choice["index"]]
            self.assertEqual(
                [part["finish_reason"] for part in parts if part["finish_reason"]], [choice["finish_reason"]]
            )
            self.assertEqual(
                [one for part in parts for one in part["logprobs"]["content"]], choice["logprobs"]["content"]
            )
            for field in ("content", "reasoning_content"):
                text = choice["message"].get(field) or ""
                self.assertEqual("".join(part["delta"].get(field) or "" for part in parts), text)
                self.assertNotIn("b", text)
            calls = [one["function"] for part in parts for one in part["delta"].get("tool_calls", [])]
            self.assertEqual(calls, [one["function"] for one in choice["message"].get("tool_calls", [])])

    def test_clients_at_once_get_what_they_get_alone_on_any_layout(self):
        def ask(url, i):
            prompt = "some start that all share. " * (i % 7) + "abc"[i % 3] * (i + 1)
            return post(url, prompt=prompt, seed=i, temperature=i % 2, max_tokens=5 + i % 9, logprobs=1)["choices"]

        url = self.serve("--kv_cache_memory", "200KiB")
        with ThreadPoolExecutor(64) as pool:
            together = list(pool.map(ask, [url] * 64, range(64)))
            self.assertEqual(together, [ask(url, i) for i in range(64)])
            for layout in (("--zero_stage", "3"), ("--pipeline_stages", "2")):
                found = pool.map(ask, [self.serve("--num_processes", "2", *layout)] * 16, range(16))
                self.assertEqual([one[0]["text"] for one in found], [one[0]["text"] for one in together[:16]])

    def test_several_adapters_share_a_base(self):
        adapter = MODELS / "llama2/adapter"
        url = self.serve("--served_model_name", "base", "--lora_modules", f"tuned={adapter}")
        expected = [
            burnish.generate(self.base, prompt="abc", use_chat_template=False, max_new_tokens=16, **more)[0][
                "completion"
            ]
            for more in ({}, {"adapter_name_or_path": adapter})
        ]
        self.assertNotEqual(*expected)
        self.assertEqual(
            [post(url, model=name, prompt="abc", temperature=0)["choices"][0]["text"] for name in ("base", "tuned")],
            expected,
        )

    def test_bad_requests_are_refused_and_it_goes_on(self):
        url = self.serve("--max_request_size", "20KiB", "--max_model_len", "64")
        for body, status, words in (
            (b"{", 400, "the request:1"),
            (b'{"prompt": "\xff"}', 400, "the request:1"),
            ({"prompt": "a" * 30_000}, 413, "max_request_size"),
            ({"prompt": "a" * 10_000}, 400, "maximum context length is 64"),
            ({"prompt": "a", "max_tokens": 64}, 400, "maximum context length is 64"),
            ({"prompt": [1, 999]}, 400, "no token"),
            ({"prompt": []}, 400, "empty"),
            ({"prompt": "a", "n": 0}, 400, '"n"'),
            ({"prompt": "a", "temperature": "hot"}, 400, "temperature"),
            ({"prompt": "a", "logit_bias": {"x": 1}}, 400, "logit_bias"),
            ({"prompt": "a", "guided_json": {}}, 400, "not supported"),
            ({"prompt": "a", "model": "other"}, 404, "not served"),
        ):
            found, answer = call(url + "/completions", body)
            self.assertEqual(found, status, body)
            self.assertIn(words, answer["error"]["message"])
        for headers in ({"Host": "example.org"}, {"Origin": "http://example.org"}):
            self.assertEqual(call(url + "/models", headers=headers)[0], 403)
        self.assertEqual(call(url + "/completions", b"", {"Content-Length": str(10**10)})[0], 413)
        self.assertEqual(call(url + "/nothing")[0], 404)
        self.assertEqual(len(post(url, prompt=["a", "b"], n=2)["choices"]), 4)

    def test_a_key_guards_it_and_any_other_address_needs_one(self):
        url = self.serve("--api_key", "secret")
        for key, status in (("", 401), ("Bearer secre", 401), ("Bearer secret", 200)):
            self.assertEqual(call(url + "/models", headers={"Authorization": key})[0], status)
        for options, words in ((("--host", "0.0.0.0"), "no api_key"), (("--port", str(urlsplit(url).port)), "in use")):
            refused = subprocess.run(self.command(*options), capture_output=True, text=True, timeout=60)
            self.assertEqual(refused.returncode, 2)
            self.assertIn(words, refused.stderr)

    def test_a_full_queue_refuses_and_a_client_that_leaves_frees_its_place(self):
        url = self.serve("--max_requests", "1", "--max_num_seqs", "1")
        for stream in (False, True):
            with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as client:
                body = json.dumps(ENDLESS | {"stream": stream})
                client.sendall(f"POST /v1/completions HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
                time.sleep(0.3)
                self.assertEqual(call(url + "/completions", {"prompt": "a"})[0], 429)
            # Its 300,000 tokens would have come first.
            start = time.monotonic()
            self.assertTrue(eventually(lambda: call(url + "/completions", {"prompt": "a"})[0] == 200, 10))
            self.assertLess(time.monotonic() - start, 10)

    def test_a_trainer_records_what_a_harness_asks(self):
        def agent(url):
            messages, drawn = list(ASKED), []
            for _ in range(3):
                [choice] = post(url, messages=messages, tools=TOOLS, max_tokens=30, return_token_ids=True)["choices"]
                drawn += choice["token_ids"]
                calls = choice["message"].get("tool_calls", [])
                results = [{"role": "tool", "tool_call_id": one["id"], "content": "ok<|end|>"} for one in calls]
                messages += [choice["message"], *(results or [{"role": "user", "content": "more"}])]
            return drawn

        def drawn_in(rollout):
            branches = [*rollout.earlier_branches, vars(rollout)]
            masks = [one["env_mask"] or [1] * len(one["completion_ids"]) for one in branches]
            return [
                token
                for one, mask in zip(branches, masks, strict=True)
                for token, bit in zip(one["completion_ids"], mask, strict=True)
                if bit
            ]

        for ranks in (1, 2):
            job = SHORT | {"num_generations": 8, "num_processes": ranks, "output_dir": self.folder / f"on{ranks}"}
            with (
                burnish.Trainer("grpo", self.agent(), **job) as trainer,
                trainer.serve() as server,
                ThreadPoolExecutor(8) as pool,
            ):
                for step in range(2):
                    drawn = list(pool.map(agent, map(server.episode_url, range(8))))
                    rollouts = server.take(range(8))
                    self.assertEqual([drawn_in(one) for one in rollouts], drawn)
                    self.assertEqual({one.policy_version for one in rollouts}, {step})
                    self.assertTrue(any(one.env_mask and not one.earlier_branches for one in rollouts))
                    metrics = trainer.step(
                        [dataclasses.replace(one, policy_version=None) for one in rollouts], range(8)
                    )
                    self.assertLess(metrics["sampling/sampling_logp_difference/max"], 1e-4)
                drawn = list(pool.map(agent, [server.base_url] * 4))
                self.assertCountEqual([drawn_in(one) for one in server.take()], drawn)
                with self.assertRaisesRegex(burnish.InputError, "was taken before"):
                    server.take([0])


class Generate(Jobs):
    def test_its_output_is_a_data_set(self):
        rows, file = [row | {"id": i} for i, row in enumerate(ROWS)], self.folder / "new/rows.jsonl"
        job = {"num_return_sequences": 3, "temperature": 1, "max_new_tokens": 6, "logprobs": True, "output_file": file}
        found = burnish.generate(self.base, rows, **job)
        self.assertEqual(lines(file), found)
        self.assertEqual(
            [(one["id"], one["reference_completion"]) for one in found[::3]],
            [(row["id"], row["completion"]) for row in rows],
        )
        self.assertEqual([len(one["logprobs"]) for one in found], [len(one["completion_ids"]) for one in found])
        self.assertEqual(len({tuple(one["completion_ids"]) for one in found}), 12)
        self.assertEqual(len(burnish.inspect("sft", self.base, file)), 12)
        self.assertEqual({one["finish_reason"] for one in found if len(one["completion_ids"]) < 6} - {"stop"}, set())
        cut = burnish.generate(self.base, rows, min_new_tokens=2, max_new_tokens=2)
        self.assertEqual({one["finish_reason"] for one in cut}, {"length"})
        with self.assertRaisesRegex(burnish.InputError, "is there already"):
            burnish.generate(self.base, rows, **job)
