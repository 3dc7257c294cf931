import os
from unittest import mock

from hub import TOKEN, Hub
from jobs import ROWS, Jobs

import burnish

JOB = {"max_steps": 2, "save_steps": 1, "per_device_train_batch_size": 2}


class Uploads(Jobs):
    def setUp(self):
        super().setUp()
        self.hub = self.enterContext(Hub())
        variables = {"HF_ENDPOINT": self.hub.url, "HF_TOKEN": TOKEN, "HF_HUB_CACHE": str(self.folder / "cache")}
        self.enterContext(mock.patch.dict(os.environ, variables | {"HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}))

    def train(self, **options):
        return burnish.sft(self.base, ROWS, **{"output_dir": self.out} | JOB | options)

    def assert_uploaded(self, branch="main"):
        files = self.hub.branches["me/out", branch]
        self.assertEqual(files, {name: (self.out / name).read_bytes() for name in files})
        self.assertIn("tokenizer.json", files)
        return files

    def parts_sent(self):
        return [path for method, path in self.hub.requests if method == "PUT"]

    def test_sends_the_model_alone_in_one_private_commit_and_only_once(self):
        self.train()
        for name in ("rows.jsonl", "completions.jsonl", ".env"):
            (self.out / name).write_text("secret")
        result = burnish.upload(self.out)
        files = self.assert_uploaded()
        self.assertLessEqual({"model.safetensors", "config.json", "README.md"}, set(files))
        self.assertFalse([name for name in files if "/" in name or files[name] == b"secret" or name == "options.yaml"])
        self.assertEqual((self.hub.private, result["url"]), ({"me/out": True}, f"{self.hub.url}/me/out"))
        self.assertGreater(len(self.parts_sent()), 2)
        self.assertIsNone(burnish.upload(self.out)["commit"])
        self.assertEqual(len(self.hub.commits), 1)
        self.assertNotIn(".env", burnish.upload(self.out, include="*", hub_revision="a/b")["files"])
        self.assertIn("checkpoint-1/optimizer.safetensors", self.assert_uploaded("a/b"))

    def test_outlasts_faults_and_commits_once_when_an_answer_is_lost(self):
        self.train()
        faults = {"/2": [500], "/3": ["lost", "lost"], "/commit/main": ["lost"], "/batch": [429]}
        self.hub.fault = lambda path: next(
            (left.pop() for end, left in faults.items() if path.endswith(end) and left), None
        )
        burnish.upload(self.out)
        self.assertFalse(any(faults.values()))
        self.assert_uploaded()
        self.assertEqual(len(self.hub.commits), 1)

    def test_goes_on_after_a_cut_or_starts_again_if_that_has_expired(self):
        self.train()
        for name, expires in (("out", False), ("other", True)):
            self.hub.blobs.clear()
            self.hub.fault = lambda path: 400 if path.endswith("/3") else None
            with self.assertRaisesRegex(burnish.BurnishError, "status 400 while uploading model.safetensors"):
                burnish.upload(self.out, hub_model_id=name)
            self.assertEqual(self.hub.branches[f"me/{name}", "main"], {})
            self.hub.fault, self.hub.requests = lambda _: None, []
            if expires:
                self.hub.parts = dict.fromkeys(self.hub.parts)
            burnish.upload(self.out, hub_model_id=name)
            self.assertEqual(any(path.endswith("/1") for path in self.parts_sent()), expires)
            self.assertEqual(self.hub.branches[f"me/{name}", "main"], self.assert_uploaded())

    def test_replaces_the_files_of_an_earlier_model_and_no_others(self):
        self.hub.private["me/out"] = False
        self.hub.branches["me/out", "main"] = {"adapter_config.json": b"{}", "notes.txt": b"mine"}
        with self.assertRaisesRegex(burnish.InputError, "is public, but should be private"):
            burnish.upload(self.base, hub_model_id="out", hub_private_repo=True)
        self.assertEqual(burnish.upload(self.base, hub_model_id="out")["deleted"], ["adapter_config.json"])
        self.assertIn("notes.txt", self.hub.branches["me/out", "main"])

    def test_a_job_pushes_its_saves_on_any_layout_and_keeps_its_token(self):
        os.environ["HF_TOKEN"] = "wrong"
        with self.assertRaisesRegex(burnish.InputError, "status 401"):
            self.train(push_to_hub=True)
        result = self.train(push_to_hub=True, hub_token=TOKEN, num_processes=2)
        self.assertEqual(result["hub_url"], f"{self.hub.url}/me/out")
        self.assertEqual([title[-1] for title in self.hub.commits], ["1", "2", "g"])
        self.assertFalse([name for name in self.assert_uploaded() if "optimizer" in name])
        self.assertFalse([file for file in self.out.rglob("*.*") if TOKEN.encode() in file.read_bytes()])

    def test_a_job_pushes_a_whole_checkpoint_when_asked(self):
        self.train(push_to_hub=True, hub_strategy="checkpoint", hub_private_repo=False)
        whole = self.hub.branches["me/out", "main"]["last-checkpoint/optimizer.safetensors"]
        self.assertEqual(whole, (self.out / "checkpoint-2/optimizer.safetensors").read_bytes())
        self.assertEqual(self.hub.private, {"me/out": False})

    def test_a_failed_push_loses_nothing(self):
        self.hub.fault = lambda path: 400 if "/commit/" in path else None
        with self.assertRaisesRegex(burnish.BurnishError, r"saved, but not uploaded[\s\S]*burnish upload"):
            self.train(push_to_hub=True, use_peft=True)
        self.assertIn("by the local path", self.said.getvalue())
        self.hub.fault = lambda _: None
        burnish.upload(self.out)
        self.assertIn("adapter_model.safetensors", self.assert_uploaded())

    def test_bad_input_and_a_dry_run_send_nothing(self):
        self.assertIn("model.safetensors", burnish.upload(self.base, dry_run=True)["files"])
        for folder, options, words in (
            (self.folder, {}, "no weights"),
            (self.base, {"hub_model_id": "a/b/c"}, "no name for a repository"),
            (self.base, {"hub_model_id": "a b", "dry_run": True}, "no name for a repository"),
            (self.base, {"include": "nothing*"}, "matches no file"),
        ):
            with self.assertRaisesRegex(burnish.InputError, words):
                burnish.upload(folder, **options)
        self.assertEqual(self.hub.requests, [])
