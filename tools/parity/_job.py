"""One SGD job in Burnish and in transformers with PEFT, and what each makes of the folders that Burnish saves."""

from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedTokenizerFast

from common.bounds import step_errors, weight_error
from common.program import burnish, logged
from peers import reference


def mean_loss(model: Any, examples: list[reference.Example]) -> float:
    with torch.no_grad():
        return -torch.cat([reference.target_log_probs(model, example) for example in examples]).mean().item()


def compare_job(
    base: Path | str, adapter: Path | None, rows: Path, job: dict[str, Any], scratch: Path
) -> dict[str, float]:
    bits = {name: value for name, value in job.items() if "4bit" in name or "bnb" in name}
    output, merged = scratch / "output", scratch / "merged"
    source = {"model_name_or_path": base, "dataset_name": rows} | ({"adapter_name_or_path": adapter} if adapter else {})
    saving = {"output_dir": output, "overwrite_output_dir": True, "save_strategy": "no", "disable_dropout": True}
    burnish("sft", source | job | saving)
    examples = [reference.inspected_example(row) for row in burnish("inspect sft", source | job)]

    model = reference.load(base, adapter, job)
    before = reference.trained_weights(model)
    steps = reference.train(model, examples, job)
    errors = step_errors(logged(output), steps, steps[0].keys())
    loss = mean_loss(model, examples)

    saved = reference.load(base, output, job) if adapter else reference.load(output)
    errors["weights"] = weight_error(reference.trained_weights(saved), reference.trained_weights(model), before)
    errors["reloaded"] = abs(mean_loss(saved, examples) / loss - 1)
    if adapter:
        exact = {"output_dir": merged, "overwrite_output_dir": True, "dtype": "float32"}
        burnish("merge", {"adapter_name_or_path": output} | exact | bits)
        errors["merged"] = abs(mean_loss(reference.load(merged), examples) / loss - 1)

    # The saved tokenizer and stop tokens, through transformers' own generate.
    prompt = "name a colour."
    tokenizer = PreTrainedTokenizerFast.from_pretrained(output)
    turn = [{"role": "user", "content": prompt}]
    encoded = (
        tokenizer.apply_chat_template(turn, add_generation_prompt=True)
        if tokenizer.chat_template
        else tokenizer(prompt)
    )
    stop = saved.generation_config.from_pretrained(output).eos_token_id
    expected = reference.greedy(saved, encoded["input_ids"], 16, stop)
    # The rows were plain text, after which `generate` would leave the template out.
    asked = {"prompt": prompt, "max_new_tokens": 16, "use_chat_template": bool(tokenizer.chat_template)}
    [answer] = burnish("generate", {"model_name_or_path": output} | asked | bits)
    errors["greedy"] = float(answer["completion_ids"] != expected)
    return errors
