"""Makes random data set folders, in which every row's text is different."""

import csv
import gzip
import io
import json
import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import yaml
from pyarrow import parquet

WORDS = ["train", "train", "training", "test", "testing", "eval", "validation", "valid", "dev", "val"]
# Some only look like the word of a split.
NEUTRAL = ["chats", "part", "latest", "pretrain", "trainer", "Train", "devices", "data"]
FORMATS = {"json": [".jsonl", ".json", ".ndjson"], "csv": [".csv"], "parquet": [".parquet"], "text": [".txt"]}


@dataclass
class Folder:
    path: Path
    chance: random.Random
    # The keyword arguments of `load_dataset`, which are also keys of an entry of `datasets`.
    arguments: dict[str, Any] = field(default_factory=dict)
    # The file of each row.
    files: dict[str, str] = field(default_factory=dict)
    # Samples and metadata, which Burnish must leave out and name where `datasets` would read them.
    extras: set[str] = field(default_factory=set)

    def write(self, stem: str, kind: str) -> None:
        extension = self.chance.choice(FORMATS[kind])
        packer = self.chance.choice(["", "", ".gz"]) if kind != "parquet" else ""
        name = stem + extension + packer
        if (self.path / name).exists():
            return
        texts = [f"row {len(self.files) + i}" for i in range(self.chance.choice([1, 2, 3, 7, 60]))]
        self.files |= dict.fromkeys(texts, name)
        content = encoded(texts, extension)
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(gzip.compress(content) if packer else content)


def encoded(texts: list[str], extension: str) -> bytes:
    rows = [{"text": text} for text in texts]
    if extension == ".parquet":
        buffer = io.BytesIO()
        parquet.write_table(pa.Table.from_pylist(rows), buffer)
        return buffer.getvalue()
    if extension == ".csv":
        table = io.StringIO()
        csv.writer(table).writerows([["text"], *([text] for text in texts)])
        return table.getvalue().encode()
    if extension == ".json":
        return json.dumps(rows).encode()
    return "".join(f"{line}\n" for line in (texts if extension == ".txt" else map(json.dumps, rows))).encode()


def name_with(word: str, chance: random.Random) -> str:
    before = chance.choice(["", "", "chats_", "v2", "my-", "a b "])
    after = chance.choice(["", "", f"-{chance.randrange(12)}", f"{chance.randrange(3)}", "_sft", ".part"])
    return before + word + after


def stems(chance: random.Random) -> list[str]:
    """The files of one configuration, without their extensions."""
    style = chance.choice(["pushed", "folders", "names", "names", "unnamed"])
    found = [name_with(chance.choice(NEUTRAL), chance) for _ in range(chance.randrange(3) + (style == "unnamed"))]
    if style == "pushed":
        for split in chance.sample(["train", "test", "validation", "train_sft", "extra"], chance.randint(1, 3)):
            count = chance.randint(1, 3)
            found += [f"data/{split}-{i:05}-of-{count:05}{chance.choice(['', '-9f3a'])}" for i in range(count)]
    elif style != "unnamed":
        for word in chance.choices(WORDS, k=chance.randint(1, 6)):
            inside = f"/{chance.choice(['', 'deep/'])}{chance.choice(NEUTRAL + WORDS)}" if style == "folders" else ""
            found.append(chance.choice(["", "", "data/", "a/b/c/d/"]) + name_with(word, chance) + inside)
    return found + chance.sample([".hidden/train", "__pycache__/train", ".train"], chance.randrange(2))


def add_readme(folder: Folder, kind: str) -> None:
    chance = folder.chance
    configs: list[dict[str, Any]] = []
    for name in chance.sample(["default", "en", "v1.1"], chance.randint(1, 3)):
        for stem in [*stems(chance), "first", "second"]:
            folder.write(f"{name}/{stem}", kind)
        listed = [{"split": "train", "path": [f"{name}/s*", f"{name}/f*"]}, {"split": "hard", "path": f"{name}/**/*"}]
        ways: list[dict[str, Any]] = [
            {"data_dir": name},
            {"data_files": f"{name}/*"},
            {"data_files": listed},
            {"data_dir": name, "data_files": "**"},
        ]
        configs.append({"config_name": name} | chance.choice(ways))
    if all(config["config_name"] != "default" for config in configs) and chance.random() < 0.5:
        chance.choice(configs)["default"] = True
    (folder.path / "README.md").write_text(
        f"---\n{yaml.safe_dump({'license': 'mit', 'configs': configs})}---\n# Rows\n"
    )
    if chance.random() < 0.6:
        folder.arguments["name"] = chance.choice(configs)["config_name"]


def make_folder(path: Path, seed: int) -> Folder:
    chance = random.Random(seed)
    folder = Folder(path, chance)
    kind = chance.choice(["json", *FORMATS])
    if chance.random() < 0.3:
        add_readme(folder, kind)
        return folder
    base = chance.choice(["", "", "", "inner/"])
    for stem in stems(chance):
        # A shard of another format would be a missing one, which Burnish refuses.
        folder.write(base + stem, kind if "-of-" in stem or chance.random() < 0.93 else chance.choice(list(FORMATS)))
    if base and chance.random() < 0.7:
        folder.arguments["data_dir"] = "inner"
    if chance.random() < 0.1:
        folder.arguments["data_files"] = chance.choice(["**/*a*", {"train": "**/t*", "test": ["**/c*", "**/d*"]}])
    elif chance.random() < 0.4 and len({Path(name).suffixes[-1] for name in folder.files.values()}) == 1:
        # They are named like a file that is there, so that they join its split and make no split of their own.
        before = set(folder.files.values())
        like = chance.choice(sorted(before))
        if "-of-" in like or ".part" in like:
            like = base + "rows"
        folder.write(f"{like.rsplit('.', 1 + like.endswith('.gz'))[0]}_{chance.choice(['sample', 'metadata'])}", kind)
        folder.extras = set(folder.files.values()) - before
    (path / "dataset_info.json").write_text("{}")
    return folder


def some_slice(split: str, chance: random.Random) -> str:
    unit, most = chance.choice([("%", 100), ("", 9)])
    start, end = (chance.choice(["", f"{chance.randint(-most, most)}{unit}"]) for _ in range(2))
    return f"{split}[{start}:{end}]"
