"""Makes a conda environment on a machine that has no conda client, with conda's own py-rattler.

./dev runs this with whatever python3 there is, from 3.9 on, so it relies on the standard library alone.
"""

from __future__ import annotations

import argparse
import asyncio
import importlib
import os
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

# The last release that runs on Python 3.9.
RATTLER = "py-rattler==0.25.0"

CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE")
SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


def read_lists(file: Path) -> dict[str, list[str]]:
    """The top-level lists of an environment file, by key. It may use no other part of YAML."""
    lists: dict[str, list[str]] = {}
    items = None
    for number, written in enumerate(file.read_text().splitlines(), start=1):
        line = re.sub(r"(^|\s)#.*", "", written).rstrip()
        if key := re.fullmatch(r"(\w+):(\s+[\w.-]+)?", line):
            items = lists.setdefault(key[1], [])
        elif items is not None and (item := re.fullmatch(r"\s*-\s+(.*[^:])", line)):
            items.append(item[1].strip("'\""))
        elif line:
            sys.exit(f"{file}:{number}: expected `key:` or `- item`. For other YAML, install micromamba.")
    return lists


def trust_system_certificates() -> None:
    """pip and rattler bring their own authorities, which lack those that a site adds to the system's."""
    candidates = [*(os.environ.get(name, "") for name in CERTIFICATE_VARIABLES), *SYSTEM_BUNDLES]
    if bundle := next(filter(os.path.isfile, candidates), None):
        os.environ["SSL_CERT_FILE"] = bundle
        os.environ.setdefault("REQUESTS_CA_BUNDLE", bundle)


def pip_command(scratch: Path) -> list[str]:
    """This Python's pip, or else the one that it can put into a virtual environment."""
    if find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if subprocess.run([sys.executable, "-m", "venv", scratch / "venv"], capture_output=True).returncode != 0:
        sys.exit(f"{sys.executable} has neither pip nor venv. Install one of them, or micromamba, and try again.")
    return [str(scratch / "venv" / "bin" / "python"), "-m", "pip"]


def install_rattler(tool_cache: Path) -> Path:
    """The folder to import rattler from. Being outside the system's, it suits an externally managed Python too."""
    folder = tool_cache / f"{RATTLER.replace('==', '-')}-{sys.implementation.cache_tag}"
    if folder.is_dir():
        return folder
    tool_cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=tool_cache) as scratch:
        staging = Path(scratch) / "packages"
        install = ["install", "--quiet", "--disable-pip-version-check", "--only-binary", ":all:", "--no-user"]
        environment = {**os.environ, "PIP_REQUIRE_VIRTUALENV": "0", "PIP_ROOT_USER_ACTION": "ignore"}
        command = [*pip_command(Path(scratch)), *install, "--target", str(staging), RATTLER]
        if subprocess.run(command, env=environment).returncode != 0:
            sys.exit(f"pip could not install {RATTLER}. Check the network, or install micromamba, and try again.")
        try:
            staging.rename(folder)
        except OSError:
            # Another ./dev may have got there first.
            if not folder.is_dir():
                raise
    return folder


async def create(prefix: Path, channels: list[str], dependencies: list[str], tool_cache: Path) -> None:
    rattler = importlib.import_module("rattler")
    records = await rattler.solve(
        channels,
        [rattler.MatchSpec(dependency, strict=False) for dependency in dependencies],
        gateway=rattler.Gateway(cache_dir=tool_cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    print(f"installing {len(records)} packages", flush=True)
    await rattler.install(records, prefix, cache_dir=tool_cache / "packages", show_progress=sys.stderr.isatty())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where the environment goes")
    parser.add_argument("file", type=Path, help="an environment.yml")
    parser.add_argument("tool_cache", type=Path, help="where rattler and its downloads are kept")
    arguments = parser.parse_args()

    lists = read_lists(arguments.file)
    trust_system_certificates()
    sys.path.insert(0, str(install_rattler(arguments.tool_cache)))
    asyncio.run(create(arguments.prefix.absolute(), lists["channels"], lists["dependencies"], arguments.tool_cache))


if __name__ == "__main__":
    main()
