"""A real tool-calling set, as it is: in ShareGPT's form and in OpenAI's, on SmolLM2 with Qwen2.5's template.

Both forms must give transformers' tokens and the same targets. The tuned model must then write well-formed calls for
chats that it has not seen, and stop.
"""

import json
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerFast

from common.json_lines import write_rows
from common.paths import SAMPLES
from common.program import burnish

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATS = SAMPLES / "datasets" / "llamafactory" / "glaive_toolcall_en_demo.json"
TEMPLATE = SAMPLES / "templates" / "qwen2_5.jinja"
HELD_OUT, SHARDS = 50, 4
ROLES = {"human": "user", "gpt": "assistant", "observation": "tool"}
Row = dict[str, Any]


def as_openai(row: Row, arguments_as_text: bool = True) -> Row:
    def message(turn: Row) -> Row:
        if turn["from"] != "function_call":
            return {"role": ROLES[turn["from"]], "content": turn["value"]}
        call = json.loads(turn["value"])
        call["arguments"] = json.dumps(call["arguments"]) if arguments_as_text else call["arguments"]
        return {"role": "assistant", "content": None, "tool_calls": [{"type": "function", "function": call}]}

    tools = [{"type": "function", "function": tool} for tool in json.loads(row["tools"] or "[]")]
    return {"messages": [message(turn) for turn in row["conversations"]], "tools": tools}


def compare_forms(rows: list[Row], shards: Path, job: Row) -> None:
    sharegpt, openai = (burnish("inspect sft", job | {"dataset_name": name}) for name in (CHATS, shards))
    tokenizer, template = PreTrainedTokenizerFast.from_pretrained(MODEL), TEMPLATE.read_text()
    chats = [as_openai(row, arguments_as_text=False) for row in rows]
    theirs = [
        tokenizer.apply_chat_template(chat["messages"], chat["tools"], chat_template=template)["input_ids"]
        for chat in chats
    ]
    if sharegpt != openai or [row["input_ids"] for row in sharegpt] != theirs:
        sys.exit("the two forms differ from each other, or from transformers' tokens")
    print(f"{len(rows)} chats give the same {sum(sum(row['loss_mask']) for row in openai):,} targets in both forms")


def judge(answer: Row, prompt: Row, wanted: Row, end_of_turn: int) -> dict[str, bool]:
    found = re.fullmatch(r"<tool_call>\n(.*)\n</tool_call>", answer["completion"], re.DOTALL)
    try:
        call = json.loads(found[1] if found else "")
    except json.JSONDecodeError:
        call = {}
    names = [tool["function"]["name"] for tool in prompt["tools"]]
    is_well_formed = call.get("name") in names and isinstance(call.get("arguments"), dict)
    stops = answer["completion_ids"][-1] == end_of_turn
    return {"calls": found is not None, "well formed": is_well_formed, "exact": call == wanted, "stops": stops}


def main() -> None:
    rows = json.loads(CHATS.read_text())
    with tempfile.TemporaryDirectory() as scratch:
        shards, out, asked = (Path(scratch, name) for name in ("shards", "out", "asked.jsonl"))
        shards.mkdir()
        size = -(-len(rows) // SHARDS)
        for i in range(SHARDS):
            write_rows(shards / f"train-{i}.jsonl", [as_openai(row) for row in rows[i * size : (i + 1) * size]])
        job: Row = {"model_name_or_path": MODEL, "chat_template_path": TEMPLATE, "assistant_only_loss": True}
        compare_forms(rows, shards, job | {"max_length": 16384})

        job |= {"dataset_name": shards, "dataset_train_split": f"train[:-{HELD_OUT}]", "output_dir": out}
        job |= {"use_peft": True, "lora_target_modules": "all-linear", "lora_dropout": 0, "learning_rate": 1e-3}
        burnish("sft", job | {"per_device_train_batch_size": 4, "num_train_epochs": 1})

        prompts, wanted = [], []
        for chat in (as_openai(row, arguments_as_text=False) for row in rows[-HELD_OUT:]):
            for at, message in enumerate(chat["messages"]):
                if "tool_calls" in message:
                    prompts.append({"prompt": chat["messages"][:at], "tools": chat["tools"]})
                    wanted.append(message["tool_calls"][0]["function"])
        write_rows(asked, prompts)
        answers = burnish("generate", {"model_name_or_path": out, "dataset_name": asked, "max_new_tokens": 200})
        end_of_turn = PreTrainedTokenizerFast.from_pretrained(out).convert_tokens_to_ids("<|im_end|>")
    verdicts = [judge(*case, end_of_turn) for case in zip(answers, prompts, wanted, strict=True)]
    counts = {key: sum(verdict[key] for verdict in verdicts) for key in verdicts[0]}
    print(f"Of {len(prompts)} held-out places for a call: {counts}")
    if min(counts["well formed"], counts["stops"]) < 0.8 * len(prompts):
        sys.exit("too few answers are well-formed calls that stop")
