"""Trains small tokenizers, and records how the `tokenizers` library and transformers run them."""

import json
import tempfile
from pathlib import Path

from tokenizers import Tokenizer

from common.paths import GOLDEN
from peers import tokenizer_cases as cases
from peers.tokenizer_cases import Json

PROSE = """\
The smith turns the wheel, and the wheel turns the stone. They say it's slow work, and they'll say so again.
A rough blade comes in grey and goes out bright. Between the two lie three hundred passes and a pail of water.
In 2024 the shop finished 1234 spoons, 567 hinges and one brass telescope, at $3.50 an hour.
When the wheels are still, the apprentice sweeps the floor, counts the files and writes the totals in a book.
Nothing is added in burnishing and nothing is taken away: the high places are only pressed into the low ones.
Le café est chaud, l'atelier est froid.  Über die Brücke kommt der nächste Kunde.
    def polish(surface):  return surface.smooth()    # twice, if there is time
""".splitlines()


def expectations(reference: Tokenizer) -> Json:
    """For each text its ids with special tokens, and their decoding with and without those. A repeat is left out."""
    rows = []
    for text in cases.AWKWARD:
        ids = reference.encode(text).ids
        row = {"ids": ids}
        if (decoded := reference.decode(ids, skip_special_tokens=False)) != text:
            row["decoded"] = decoded
        if (plain := reference.decode(ids, skip_special_tokens=True)) != decoded:
            row["plain"] = plain
        rows.append(row)
    return {"size": max(reference.get_vocab().values()) + 1, "rows": rows}


def write(path: Path, entries: Json) -> None:
    """One line for each key, so that a change shows as a change of that case."""
    lines = (
        f'"{key}":{json.dumps(value, ensure_ascii=False, separators=(",", ":"))}' for key, value in entries.items()
    )
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def main() -> None:
    out = GOLDEN / "tokens"
    out.mkdir(parents=True, exist_ok=True)
    texts = PROSE * 3 + cases.AWKWARD[:5]
    bases = cases.train_models(texts, 500)
    files = cases.train_files(texts, 500)
    for name, content in files.items():
        (out / name).write_bytes(content)

    pipelines = {
        name: {"pipeline": pipeline, **expectations(Tokenizer.from_str(cases.assemble(pipeline, bases)))}
        for name, pipeline in cases.pipelines().items()
    }
    with tempfile.TemporaryDirectory() as scratch:
        folders = {
            name: {**case, **expectations(cases.reference_for(cases.write_folder(Path(scratch) / name, case, files)))}
            for name, case in cases.folders().items()
        }
    write(out / "inputs.json", {"texts": cases.AWKWARD, **bases})
    write(out / "pipelines.json", pipelines)
    write(out / "folders.json", folders)
