"""The same chats as JSON Lines, and as `datasets` and pyarrow store them."""

import shutil

import datasets
import pyarrow as pa
from pyarrow import feather, parquet

from common.json_lines import write_rows
from common.paths import GOLDEN

CALL = {"type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
CHATS = [
    [{"role": "user", "content": 'Say "größe",\nplease.'}, {"role": "assistant", "content": "größe"}],
    [{"role": "user", "content": "Add."}, {"role": "assistant", "content": None, "tool_calls": [CALL]}],
    [{"role": "system", "content": ""}, {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}],
]


def main() -> None:
    folder = GOLDEN / "tables"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    rows = [
        {"messages": chat, "label": i != 1, "margin": [0.5, None, 2.0][i], "id": i, "source": "made up"}
        for i, chat in enumerate(CHATS)
    ]
    write_rows(folder / "rows.jsonl", rows)

    data = datasets.Dataset.from_list(rows)
    data.to_parquet(folder / "datasets.parquet")
    datasets.DatasetDict(train=data, test=data.select([2])).save_to_disk(
        folder / "saved", num_shards={"train": 2, "test": 1}
    )
    table = pa.Table.from_pylist(rows)
    table = table.set_column(4, "source", table["source"].cast(pa.large_string()).dictionary_encode())
    parquet.write_table(table, folder / "pyarrow.parquet", compression="zstd", row_group_size=2)
    feather.write_feather(table, folder / "feather.arrow")
