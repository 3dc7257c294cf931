"""What can be told of installing without a download. tools/installs.py tries the packages themselves."""

import os
import re
import subprocess
import sys
import unittest
from pathlib import Path
from unittest import mock

from jobs import MODELS, ROOT, Jobs

import burnish
from burnish import _bundled, _finding

RECIPE = (ROOT / "packaging/recipe.yaml").read_text()


class Declarations(unittest.TestCase):
    def test_the_program_the_package_and_the_recipe_have_one_version(self):
        said = subprocess.check_output([_finding.find_program(), "--version"], text=True)
        self.assertEqual(said, f"burnish {burnish.__version__}\n")
        self.assertEqual(re.findall(r"^  version: (.*)", RECIPE, re.MULTILINE), [burnish.__version__])

    def test_the_recipe_has_the_libraries_that_are_tested(self):
        environment = (ROOT / "environment.yml").read_text()
        tested = dict(re.findall(r"- ([\w-]+)=([\d.]+)", environment))
        packaged = dict(re.findall(r"- ([\w-]+) ([\d.]+)\.\*", RECIPE))
        libraries = re.findall(r"- ([\w-]+)=", environment.split("# Libraries")[1].split("#")[0])
        self.assertIn("libtorch", libraries)
        for name in {*libraries, *(packaged.keys() & tested.keys())}:
            self.assertEqual(packaged.get(name), tested[name], name)

    def test_the_builds_for_cpus_and_gpus_have_the_same_pins(self):
        cpu, gpu = (
            dict(re.findall(r"- ([\w-]+)=([\d.]+)", (ROOT / name).read_text()))
            for name in ("environment.yml", "environment-cuda.yml")
        )
        self.assertEqual(cpu.keys() - gpu.keys(), {"compiler-rt", "libtorch", "libarrow", "libparquet"})
        for name in cpu.keys() & gpu.keys():
            self.assertEqual(gpu[name], cpu[name], name)


class Finding(Jobs):
    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.dict(os.environ, PATH=str(self.folder / "path/bin"), BURNISH_PROGRAM=""))
        self.enterContext(mock.patch.object(sys, "prefix", str(self.folder / "prefix")))
        self.enterContext(mock.patch.object(_finding, "__file__", str(self.folder / "python/burnish/_finding.py")))

    def program(self, prefix, script=f"echo burnish {burnish.__version__}"):
        path = self.folder / prefix / "bin/burnish"
        path.parent.mkdir(parents=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return str(path)

    def test_it_says_how_to_get_the_program_and_takes_the_nearest(self):
        self.assertRaisesRegex(burnish.BurnishError, r"not found.*\./dev install", burnish.doctor)
        for prefix in ("path", "prefix", "build"):
            self.assertEqual(self.program(prefix), _finding.find_program())
        os.environ["BURNISH_PROGRAM"] = str(self.folder / "named/bin/burnish")
        self.assertRaisesRegex(burnish.BurnishError, r"\$BURNISH_PROGRAM is .*named", burnish.doctor)
        self.assertEqual(self.program("named"), _finding.find_program())

    def test_a_program_of_another_release_or_without_its_libraries_is_refused(self):
        self.program("path", "echo burnish 0.0.1")
        self.assertRaisesRegex(burnish.BurnishError, "0.0.1.*one release", burnish.doctor)
        self.program("prefix", "echo libc10.so is missing >&2; exit 127")
        self.assertRaisesRegex(burnish.BurnishError, "does not start: libc10.so is missing", burnish.doctor)


class Bundled(Jobs):
    """A wheel's own program, in the site folder `site`."""

    def setUp(self):
        super().setUp()
        native = self.folder.resolve() / "site/burnish/_native"
        (native / "bin").mkdir(parents=True)
        (native / "bin/burnish").touch()
        (native / "torch.json").write_text('{"version": "2.11", "cuda": "13"}')
        self.enterContext(mock.patch.multiple(_bundled, FOLDER=native, PROGRAM=native / "bin/burnish"))
        self.enterContext(mock.patch.dict(os.environ, BURNISH_PROGRAM="", LD_LIBRARY_PATH="/own"))

    def torch(self, site, version, cuda):
        folder = self.folder.resolve() / site / "torch"
        (folder / "lib").mkdir(parents=True, exist_ok=True)
        (folder / "version.py").write_text(f"__version__ = {version!r}\ncuda = {cuda!r}\n")
        self.enterContext(mock.patch.object(_bundled, "package_folder", {"torch": folder}.get))
        _bundled.check_torch.cache_clear()
        return folder

    def test_another_build_of_torch_is_refused_by_name(self):
        for version, cuda, words in (
            ("2.11.0+cpu", None, "for CPUs"),
            ("2.11.0+cu126", "12.6", "for CUDA 12.6"),
            ("2.110.0", "13.0", "has torch 2.110.0"),
        ):
            self.torch("site", version, cuda)
            self.assertRaisesRegex(burnish.BurnishError, f"(?s){words}.*'torch==2.11.\\*'", _finding.find_program)
        self.torch("site", "2.11.1+cu130", "13.0")
        self.assertEqual(_finding.find_program(), str(_bundled.PROGRAM))

    def test_only_a_torch_in_another_site_folder_is_named_to_the_loader(self):
        self.torch("site", "2.11.0", "13.0")
        self.assertEqual(_bundled.library_variables(), {})
        folder = self.torch("system", "2.11.0", "13.0")
        self.assertEqual(_bundled.library_variables(), {"LD_LIBRARY_PATH": f"{folder}/lib:/own"})

    def test_the_command_puts_its_own_python_first(self):
        self.torch("site", "2.11.0", "13.0")
        with mock.patch.dict(os.environ, PATH="/other"), mock.patch("signal.signal"), mock.patch("os.execve") as execve:
            _bundled.main()
        self.assertEqual(execve.call_args.args[2]["PATH"], f"{Path(sys.executable).parent}:/other")


class Prefix(Jobs):
    def test_the_installed_program_finds_its_reader_of_parquet(self):
        built, prefix = Path(_finding.find_program()).parent, self.folder / "a prefix"
        if not (built / "burnish-arrow").exists() or not (built.parent / "cmake_install.cmake").exists():
            self.skipTest("needs a build folder with burnish-arrow")
        cmake = re.search("^CMAKE_COMMAND:INTERNAL=(.*)", (built.parent / "CMakeCache.txt").read_text(), re.MULTILINE)
        subprocess.check_output([cmake[1], "--install", built.parent, "--prefix", prefix])
        self.assertEqual(os.listdir(prefix / "bin"), ["burnish"])
        self.assertFalse(list(prefix.rglob("*.h")))
        self.assertIn("complete -F", (prefix / "share/bash-completion/completions/burnish").read_text())
        with mock.patch.dict(os.environ, BURNISH_PROGRAM=str(prefix / "bin/burnish")):
            table, lines = (
                burnish.inspect("sft", MODELS / "tokenizer", ROOT / "tests/golden/tables" / name, skip_bad_rows=True)
                for name in ("pyarrow.parquet", "rows.jsonl")
            )
        self.assertTrue(table)
        self.assertEqual(table, lines)
