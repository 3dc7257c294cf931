"""huggingface_hub and `burnish upload` against the tests' hub, where both must leave the same."""

import os
import runpy
import sys
import tempfile
from pathlib import Path
from unittest import mock

from huggingface_hub import HfApi, constants

import burnish
from common.paths import ROOT


def main() -> None:
    server = runpy.run_path(str(ROOT / "tests/python/hub.py"))
    folder, token = ROOT / "tests/golden/models/llama2/model", server["TOKEN"]
    with server["Hub"]() as theirs, server["Hub"]() as ours, tempfile.TemporaryDirectory() as cache:
        variables = {"HF_ENDPOINT": ours.url, "HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}
        with mock.patch.dict(os.environ, variables), mock.patch.object(constants, "HF_HUB_DISABLE_XET", True):
            api = HfApi(theirs.url, token=token)
            name = api.create_repo("tiny", private=True).repo_id
            api.create_branch(name, branch="a/b")
            for _ in range(2):
                api.upload_folder(repo_id=name, folder_path=folder, revision="a/b")
                burnish.upload(Path(folder), hub_model_id="tiny", hub_revision="a/b", hub_token=token)
        for part in ("private", "branches", "blobs", "parts"):
            if not getattr(theirs, part) or getattr(ours, part) != getattr(theirs, part):
                sys.exit(f"the hubs differ in their {part}")
        if len(ours.commits) != 1 or len(theirs.commits) != 1:
            sys.exit(f"the commits are {ours.commits} here, and {theirs.commits} there")
    print("ok   the same repository, branch, files and parts, in one commit")
