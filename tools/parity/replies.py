"""Replies as we read them, against transformers' parser, and the turns that follow, against its chat templates."""

import json
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import tokenizers
import trl
from transformers import PreTrainedTokenizerFast
from transformers.utils.chat_parsing import parse_response
from trl.chat_template_utils import add_response_schema

from common.paths import BIN

Json = dict[str, Any]

# Those of TRL's collection that are for a family that Burnish loads.
FAMILIES = re.compile(r"(deepseekv3|gemma4|glm4|gptoss|lfm2|llama3|mistral|olmo3|qwen)(?!.*_training)")
MARKERS = re.compile(r"<[|｜][^<>\s]+>|<[a-z_]+\|>|</?(?:think|tool_call|tool_response)>|\[/?[A-Z_]{4,}\]")
STOPS = "<|im_end|> <|eot_id|> <turn|> <|tool_response> <|observation|> <|user|> <|call|> <|return|>"
STOPS += " <｜end▁of▁sentence｜> </s>"
PROPERTIES = {"place": {"type": "string"}, "count": {"type": "integer"}, "flags": {"type": "array"}}
PARAMETERS = {
    "type": "object",
    "properties": {key: value | {"description": key} for key, value in PROPERTIES.items()},
    "required": [],
}
TOOLS = [{"type": "function", "function": {"name": "look", "description": "Looks.", "parameters": PARAMETERS}}]
ARGUMENTS = [{"place": "North, by the (old) mill", "count": 2, "flags": [1, 2]}, {"place": "7"}]
QUESTION = [{"role": "user", "content": "Where is the mill?"}]
MUTATIONS = 60


def probe(requests: list[Json]) -> list[Json]:
    text = "".join(json.dumps(request) + "\n" for request in requests)
    found = subprocess.run([BIN / "reply_probe"], input=text.encode(), capture_output=True, check=True).stdout
    return [json.loads(line) for line in found.splitlines()]


def tokenizer_for(source: str) -> Any:
    """One for bytes, with the template's markers as its control tokens."""
    letters = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({letter: i for i, letter in enumerate(sorted(letters))}, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.add_tokens(sorted(set(MARKERS.findall(source))))
    end = "<|im_end|>" if "<|im_end|>" in source else "</s>"
    return PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token=end, chat_template=source)


def exchange(tokenizer: Any, calls: int, thinks: bool) -> Json | None:
    """A turn with calls as the template writes it, and what follows. None if the template cannot write that."""

    def render(messages: list[Json], cue: bool) -> str:
        return str(tokenizer.apply_chat_template(messages, TOOLS, add_generation_prompt=cue, tokenize=False))

    made = [
        {"id": f"call0000{i + 1}", "type": "function", "function": {"name": "look", "arguments": ARGUMENTS[i]}}
        for i in range(calls)
    ]
    answer = {"role": "assistant", "content": "", "tool_calls": made} | (
        {"reasoning_content": "Let me see."} if thinks else {}
    )
    results = [{"role": "tool", "name": "look", "tool_call_id": call["id"], "content": "Upstream."} for call in made]
    for as_text in (False, True):
        if as_text:
            answer["tool_calls"] = [
                call | {"function": {"name": "look", "arguments": json.dumps(one)}}
                for call, one in zip(made, ARGUMENTS, strict=False)
            ]
        try:
            prompt, whole = render(QUESTION, True), render([*QUESTION, answer, *results], True)
        except Exception:
            continue
        after = whole.find("Upstream.")
        ends = [
            whole.rfind(stop, len(prompt), after) + len(stop)
            for stop in STOPS.split()
            if stop in whole[len(prompt) : after]
        ]
        if (
            ends
            and whole.startswith(prompt)
            and whole.count("North") == 1
            and whole[:after].count("look", len(prompt)) >= calls
        ):
            reply = whole[len(prompt) : max(ends)]
            if reply.count("look") >= calls:
                return {"prompt": prompt, "reply": reply, "results": results, "whole": whole, "calls": calls}
    return None


def mutated(reply: str, chance: random.Random) -> str:
    pieces = re.findall(MARKERS.pattern + r"|\w+|.", reply, re.DOTALL)
    at = chance.randrange(len(pieces))
    return "".join(
        chance.choice(
            [pieces[:at], pieces[:at] + pieces[at + 1 :], [*pieces[:at], chance.choice(pieces), *pieces[at:]]]
        )
    )


def parser_differences(template: Json, case: Json) -> list[str]:
    chance = random.Random(0)
    replies = [case["reply"], *(mutated(case["reply"], chance) for _ in range(MUTATIONS))]
    requests = [
        {"response_template": template, "prompt": case["prompt"], "reply": reply, "tools": TOOLS} for reply in replies
    ]
    found = []
    for reply, ours in zip(replies, probe(requests), strict=True):
        try:
            theirs = parse_response(reply, template, prefix=case["prompt"], tools=TOOLS)
        except (ValueError, KeyError, TypeError):
            theirs = None
        if ours.get("message") != theirs:
            found.append(f"{reply!r} gives {ours} here, and {theirs} there")
    return found


def turn_differences(tokenizer: Any, case: Json, folder: str) -> list[str]:
    tokenizer.save_pretrained(folder)
    stops = [tokenizer.get_vocab()[stop] for stop in STOPS.split() if stop in tokenizer.get_vocab()]
    [ours] = probe([case | {"folder": folder, "stops": stops, "messages": QUESTION, "tools": TOOLS}])
    arguments = [call["function"]["arguments"] for call in ours.get("message", {}).get("tool_calls", [])]
    thought = "Let me see." if "Let me see." in case["reply"] else None
    is_right = arguments == ARGUMENTS[: case["calls"]] and ours["message"].get("reasoning_content") == thought
    return (
        []
        if is_right and ours["next"] == case["whole"]
        else [f"{ours}, but the chat is {case['whole'][len(case['prompt']) :]!r}"]
    )


def main() -> None:
    failures, templates, parsed = [], 0, 0
    for file in sorted((Path(trl.__file__).parent / "chat_templates").glob("*.jinja")):
        if not FAMILIES.match(file.stem):
            continue
        source = file.read_text()
        # DeepSeek's templates write calls but list no tools. Burnish refuses them, so users must add a list.
        tokenizer = tokenizer_for(source if re.search(r"\btools\b", source) else "{{ tools | tojson }}" + source)
        cases = [case for calls in (1, 2) for thinks in (False, True) if (case := exchange(tokenizer, calls, thinks))]
        templates += bool(cases)
        with tempfile.TemporaryDirectory() as folder:
            found = [text for case in cases for text in turn_differences(tokenizer, case, folder)]
        try:
            template = add_response_schema(tokenizer_for(source)).response_template
        except ValueError:
            template = None
        for case in cases if template else []:
            found += parser_differences(template, case)
            parsed += 1 + MUTATIONS
        failures += [f"{file.stem}: {text}" for text in found[:2]]
    print(f"{templates} chat templates that write calls, and {parsed} replies by a response template")
    if failures or templates < 40:
        sys.exit("\n".join(failures))
