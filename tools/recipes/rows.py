"""Token ids and masks for each of Axolotl's types of data set, beside those that Axolotl itself prepares."""

import json
import logging
import shutil
import tempfile
from pathlib import Path
from typing import Any

import datasets
from axolotl.loaders import load_tokenizer
from axolotl.utils.config import normalize_cfg_datasets, normalize_config, validate_config
from axolotl.utils.data import prepare_datasets
from axolotl.utils.dict import DictDefault

from common.bounds import Verdict
from common.paths import SAMPLES
from common.program import burnish
from recipes._stand_ins import Keys

CONFIGS = {"llama2": "Llama-2-7B", "qwen2.5": "Qwen2.5-0.5B-Instruct", "qwen3": "Qwen3-0.6B"}
UNSCORED = -100

# Each format's control tokens, the last of which ends a turn. The samples have tokenizers for only a few of them.
FORMATS = {
    "alpaca": ["</s>"],
    "chatml": ["<|im_start|>", "<|im_end|>"],
    "cohere": [f"<|{name}_TOKEN|>" for name in ("START_OF_TURN", "SYSTEM", "USER", "CHATBOT", "END_OF_TURN")],
    "deepseek_v2": ["<｜User｜>", "<｜Assistant｜>", "</s>"],  # noqa: RUF001
    "deepseek_v3": ["<｜User｜>", "<｜Assistant｜>", "<｜end▁of▁sentence｜>"],  # noqa: RUF001
    "falcon_h1": ["<|im_start|>", "<|im_end|>"],
    "gemma3": ["<start_of_turn>", "<end_of_turn>"],
    "gemma3n": ["<start_of_turn>", "<end_of_turn>"],
    "gemma4": ["<|turn>", "<turn|>"],
    "gemma4_unified": ["<|turn>", "<turn|>"],
    "llama3": ["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"],
    "llama4": ["<|header_start|>", "<|header_end|>", "<|eot|>"],
    "phi_3": ["<|system|>", "<|user|>", "<|assistant|>", "<|end|>"],
    "phi_35": ["<|system|>", "<|user|>", "<|assistant|>", "<|end|>"],
    "qwen_25": ["<|im_start|>", "<|im_end|>"],
    "qwen3": ["<think>", "</think>", "<|im_start|>", "<|im_end|>"],
    "qwen3_5": ["<think>", "</think>", "<|im_start|>", "<|im_end|>"],
}


def sample(name: str, count: int = 40) -> list[Keys]:
    rows: list[Keys] = json.loads((SAMPLES / "datasets" / "llamafactory" / name).read_text())
    return rows[:count]


def sets() -> dict[str, list[Keys]]:
    """Real rows of text, in the forms that the types read."""
    chats = [row["messages"] for row in sample("kto_en_demo.json")]
    turns = [(chat[0]["content"], chat[1]["content"]) for chat in chats]
    system = [{"role": "system", "content": "Answer with care."}]
    speakers = {"system": "system", "user": "human", "assistant": "gpt"}
    chats = [system * (at % 2) + chat for at, chat in enumerate(chats)]
    said = [[{"who": speakers[turn["role"]].upper(), "says": turn["content"]} for turn in chat] for chat in chats]
    for chat in said:
        chat[-1]["learn"] = len(chat) <= 3
    call = {"type": "function", "function": {"name": "look_up", "arguments": {"topic": "tides"}}}
    tool = {"name": "look_up", "description": "Finds a page.", "parameters": {"type": "object"}}
    return {
        "messages": [{"messages": chat} for chat in chats],
        "sharegpt": [
            {"conversations": [{"from": speakers[turn["role"]], "value": turn["content"]} for turn in chat]}
            for chat in chats
        ],
        "renamed": [{"talk": chat} for chat in said],
        "thoughts": [
            {"messages": [{"role": "user", "content": q}, {"role": "assistant", "content": a, "why": "Let me see."}]}
            for q, a in turns
        ],
        "tools": [
            {
                "tools": json.dumps([{"type": "function", "function": tool}]),
                "messages": json.dumps(
                    [
                        {"role": "user", "content": question},
                        {"role": "assistant", "content": "", "tool_calls": [call]},
                        {"role": "tool", "content": "Nothing was found."},
                        {"role": "assistant", "content": answer},
                    ]
                ),
            }
            for question, answer in turns
        ],
        "alpaca": [
            {"instruction": q, "input": "Be {brief}." * (at % 2), "output": a} for at, (q, a) in enumerate(turns)
        ],
        "text": [{"chapter": question + answer} for question, answer in turns],
        "tokens": [
            {"input_ids": [5, 9, 20 + at, 7, 2], "attention_mask": [1] * 5, "labels": [-100, -100, 20 + at, -100, 2]}
            for at in range(8)
        ],
    }


def cases() -> dict[str, tuple[str, str, Keys, Keys]]:
    """Each has a tokenizer, a set, the keys of its entry, and those of the job."""
    chat: Keys = {"type": "chat_template"}
    sharegpt = chat | {
        "field_messages": "conversations",
        "message_property_mappings": {"role": "from", "content": "value"},
    }
    renamed = chat | {
        "field_messages": "talk",
        "message_field_role": "who",
        "message_field_content": "says",
        "message_field_training": "learn",
        "roles": {"system": ["SYSTEM"], "user": ["HUMAN"], "assistant": ["GPT"]},
    }
    thoughts = chat | {"message_property_mappings": {"role": "role", "content": "content", "reasoning_content": "why"}}
    own: Keys = {"system_prompt": "Rules.", "system_format": "[{system}] ", "format": "{{Q}} {instruction} | {input}\n"}
    own |= {"no_input_format": "Q: {instruction}\n"}
    found: dict[str, tuple[str, str, Keys, Keys]] = {
        "own template": ("qwen2.5", "messages", chat, {}),
        "own template, short": ("qwen2.5", "messages", chat, {"sequence_len": 300}),
        "own template, cut": ("qwen2.5", "messages", chat, {"sequence_len": 500, "excess_length_strategy": "truncate"}),
        "ShareGPT": ("qwen3", "sharegpt", sharegpt, {}),
        "no system": ("qwen3", "sharegpt", sharegpt | {"drop_system_message": True}, {}),
        "renamed": ("qwen2.5", "renamed", renamed, {}),
        "thoughts": ("qwen3", "thoughts", thoughts, {"chat_template": "qwen3"}),
        "tools": ("qwen2.5", "tools", chat, {}),
        "tools of Qwen3": ("qwen3", "tools", chat, {}),
        "new tokens": ("qwen2.5", "alpaca", {"type": "alpaca"}, {"tokens": ["Be {", "### Response:"]}),
        "alpaca, all trained": ("llama2", "alpaca", {"type": "alpaca"}, {"train_on_inputs": True}),
        "own format": ("llama2", "alpaca", {"type": own}, {}),
        "input_ids": ("llama2", "tokens", {"type": None}, {}),
    }
    for tokenizer in ("llama2", "qwen2.5"):
        for style in ("alpaca", "alpaca:chat", "alpaca:chatml", "alpaca:phi"):
            found[f"{style}, {tokenizer}"] = (tokenizer, "alpaca", {"type": style}, {"sequence_len": 400})
        completion = {"type": "completion", "field": "chapter"}
        found[f"completion, {tokenizer}"] = (tokenizer, "text", completion, {"sequence_len": 128})
    for name, tokens in FORMATS.items():
        special = {"bos_token": "<|endoftext|>", "eos_token": tokens[-1], "additional_special_tokens": tokens}
        found[f"format {name}"] = ("qwen2.5", "messages", chat, {"chat_template": name, "special_tokens": special})
    return found


def model_folder(tokenizer: str, scratch: Path) -> str:
    folder = scratch / tokenizer
    if not folder.exists():
        shutil.copytree(SAMPLES / "tokenizers" / tokenizer, folder)
        shutil.copy(SAMPLES / "configs" / CONFIGS[tokenizer] / "config.json", folder)
    return str(folder)


def their_rows(job: Keys) -> list[Keys]:
    """In the form of `burnish inspect`, which leaves out a row that truncation has left without a target."""
    config = validate_config(DictDefault(json.loads(json.dumps(job))))
    normalize_config(config)
    normalize_cfg_datasets(config)
    rows = prepare_datasets(config, load_tokenizer(config))[0]
    return [
        {
            "input_ids": row["input_ids"],
            "loss_mask": [int(at > 0 and label != UNSCORED) for at, label in enumerate(row["labels"])],
        }
        for row in rows
        if any(label != UNSCORED for label in row["labels"][1:])
    ]


def compare(job: Keys, scratch: Path) -> dict[str, Any]:
    (scratch / "job.yaml").write_text(json.dumps(job, indent=1, ensure_ascii=False))
    ours, theirs = burnish("inspect train", {"config": scratch / "job.yaml"}), their_rows(job)
    unequal = [(a, b) for a, b in zip(ours, theirs, strict=False) if a != b]
    for a, b in unequal[:1]:
        mine, other = (list(zip(row["input_ids"], row["loss_mask"], strict=True)) for row in (a, b))
        at = next(at for at in range(len(mine) + 1) if mine[at : at + 1] != other[at : at + 1])
        print(f"at token {at} of {len(mine)}: ours {mine[at : at + 6]}, theirs {other[at : at + 6]}")
    return {"unequal": float(len(unequal)), "missing": float(abs(len(ours) - len(theirs))), "empty": float(not theirs)}


def main() -> None:
    logging.disable(logging.WARNING)
    datasets.disable_progress_bars()
    verdict = Verdict()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name, rows in sets().items():
            (scratch / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        for number, (name, (tokenizer, rows_name, entry, keys)) in enumerate(cases().items()):
            job: Keys = {
                "base_model": model_folder(tokenizer, scratch),
                "datasets": [{"path": str(scratch / f"{rows_name}.jsonl")} | entry],
                "dataset_prepared_path": str(scratch / f"prepared-{number}"),
                "output_dir": str(scratch / "out"),
                "sequence_len": 4096,
                "learning_rate": 1e-4,
                "micro_batch_size": 1,
                "gradient_accumulation_steps": 1,
                "dataset_num_proc": 1,
                "shuffle_merged_datasets": False,
            }
            verdict.add(name, compare(job | keys, scratch))
    verdict.close()
