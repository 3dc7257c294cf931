"""Right answers from transformers and PEFT: a job run one row at a time, with nothing of Burnish's in it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from peft import PeftModel, get_peft_model_state_dict
from transformers import AutoModelForSequenceClassification

from peers.new_adapter import language_model_class
from peers.tiny_models import has_stacks, is_in_tower

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

# BART's configs turn these on, and Burnish reads none of them.
NO_SEARCH_RULES = {"num_beams": 1, "no_repeat_ngram_size": 0, "forced_bos_token_id": None, "forced_eos_token_id": None}


@dataclass(frozen=True)
class Example:
    ids: list[int]
    mask: list[int]
    # What the encoder reads, if there is one.
    source: list[int] | None = None


def inspected_example(row: dict[str, Any]) -> Example:
    """From a line of `burnish inspect sft`."""
    return Example(row["input_ids"], row["loss_mask"], row.get("encoder_input_ids"))


def completion_example(tokenizer: Any, row: dict[str, str]) -> Example:
    ids = [*tokenizer(row["prompt"] + row["completion"]).input_ids, tokenizer.eos_token_id]
    prompt_length = len(tokenizer(row["prompt"]).input_ids)
    return Example(ids, [int(index >= prompt_length) for index in range(len(ids))])


def source_example(tokenizer: Any, row: dict[str, str], decoder_start: int) -> Example:
    labels = tokenizer(text_target=row["completion"]).input_ids
    if labels[-1:] != [tokenizer.eos_token_id]:
        labels.append(tokenizer.eos_token_id)
    return Example([decoder_start, *labels], [0] + [1] * len(labels), tokenizer(row["prompt"]).input_ids)


def round_experts(model: Any, kind: str, nested: bool) -> None:
    """Takes each expert's matrices through 4 bits, as transformers 4 did. Version 5 leaves its fused experts dense."""
    from bitsandbytes.functional import dequantize_4bit, quantize_4bit

    for name, fused in model.named_parameters():
        if fused.dim() != 3 or ".experts." not in name:
            continue
        if has_stacks(model.config):
            # All of a stack is one matrix, of outputs by inputs.
            matrices = [fused.data.mT if model.config.model_type == "gpt_oss" else fused.data]
        else:
            matrices = [part for expert in fused.data for part in expert.chunk(2 if name.endswith("up_proj") else 1)]
        for matrix in matrices:
            packed = quantize_4bit(matrix.flatten(0, -2).contiguous(), quant_type=kind, compress_statistics=nested)
            matrix.copy_(dequantize_4bit(*packed).view(matrix.shape))


def keep_gates_and_ups_apart(model: Any) -> None:
    """PEFT loads two adapters of an expert as the diagonal blocks of one. With the rest frozen, they train as two."""
    for name, weight in model.named_parameters():
        if "experts.base_layer.lora_B" in name:
            weight.register_hook(lambda gradient, blocks=weight != 0: gradient * blocks)


def load(base: Path | str, adapter: Path | None = None, job: dict[str, Any] | None = None, reward: bool = False) -> Any:
    """In evaluation mode, since dropout could not be compared, and in 4 bits if the job says so."""
    settings: dict[str, Any] = {"dtype": torch.float32, "output_loading_info": True, "experts_implementation": "eager"}
    if getattr(transformers.AutoConfig.from_pretrained(base), "attn_logit_softcapping", None):
        # The default attention leaves the cap out.
        settings["attn_implementation"] = "eager"
    if job and job.get("load_in_4bit"):
        # Importing bitsandbytes is slow, and most comparisons do not need it.
        from peers import portable_bitsandbytes  # noqa: F401

        settings["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_compute_dtype=torch.float32,
            bnb_4bit_quant_type=job.get("bnb_4bit_quant_type", "nf4"),
            bnb_4bit_use_double_quant=job.get("use_bnb_nested_quant", False),
        )
    if reward and adapter:
        settings["num_labels"] = 1
    kind = AutoModelForSequenceClassification if reward else language_model_class(base)
    model, report = kind.from_pretrained(base, **settings)
    if reward and adapter:
        # The base may be a language model, since the adapter brings the head.
        report = {problem: set(names) - {"score.weight", "lm_head.weight"} for problem, names in report.items()}
    for module in model.modules():
        # Outside training, bitsandbytes would repack its weights for a bf16 kernel that has no backward pass.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    if any(report.values()):
        raise ValueError(f"{base} does not load cleanly: {report}")
    if bits := settings.get("quantization_config"):
        round_experts(model, bits.bnb_4bit_quant_type, bits.bnb_4bit_use_double_quant)
    if adapter:
        model = PeftModel.from_pretrained(model, adapter, is_trainable=True)
        if not json.loads((adapter / "adapter_config.json").read_text()).get("target_parameters"):
            keep_gates_and_ups_apart(model)
    return model.eval()


def target_log_probs(model: Any, example: Example) -> Any:
    ids = torch.tensor(example.ids)
    inputs = {"input_ids": ids[None]}
    if example.source:
        inputs = {"input_ids": torch.tensor([example.source]), "decoder_input_ids": ids[None]}
    log_probs = model(**inputs).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])[:, 0]
    return log_probs[torch.tensor(example.mask[1:]).bool()]


def balance_loss(model: Any, example: Example) -> Any:
    return model(input_ids=torch.tensor([example.ids]), output_router_logits=True).aux_loss


def train(model: Any, examples: list[Example], job: dict[str, Any]) -> list[dict[str, float]]:
    """SGD at a constant rate over the rows in order. Returns each step's loss and gradient norm."""
    trained = [weight for name, weight in model.named_parameters() if weight.requires_grad and not is_in_tower(name)]
    names = set(transformers.Trainer.get_decay_parameter_names(None, model))
    decaying = {id(weight) for name, weight in model.named_parameters() if name in names}
    groups = [
        {
            "params": [weight for weight in trained if id(weight) in decaying],
            "weight_decay": job.get("weight_decay", 0.0),
        },
        {"params": [weight for weight in trained if id(weight) not in decaying]},
    ]
    optimizer = torch.optim.SGD(groups, lr=job["learning_rate"])
    size = job["per_device_train_batch_size"]
    batches = [examples[start : start + size] for start in range(0, len(examples), size)]
    balance_weight = job.get(
        "router_aux_loss_coef", getattr(model.config.get_text_config(), "router_aux_loss_coef", 0.0)
    )
    steps = []
    for step in range(job["max_steps"]):
        batch = batches[step % len(batches)]
        targets = sum(sum(example.mask[1:]) for example in batch)
        loss = balance = 0.0
        for example in batch:
            log_probs = target_log_probs(model, example)
            weights = log_probs.detach().exp() if job.get("loss_type") == "dft" else 1.0
            share = -(weights * log_probs).sum() / targets
            if balance_weight:
                balance_share = balance_loss(model, example) / len(batch)
                share = share + balance_weight * balance_share
                balance += balance_share.item()
            share.backward()
            loss += share.item()
        # PyTorch's own norm sums in fp32, and is off in the fourth digit on a large model.
        norm = sum(weight.grad.double().square().sum() for weight in trained) ** 0.5
        torch.nn.utils.clip_grads_with_norm_(trained, job["max_grad_norm"], norm.float())
        optimizer.step()
        optimizer.zero_grad()
        steps.append({"loss": loss, "grad_norm": norm.item()} | ({"aux_loss": balance} if balance_weight else {}))
    return steps


def trained_weights(model: Any) -> dict[str, Any]:
    """Under the names by which they are saved."""
    is_adapter = isinstance(model, PeftModel)
    weights = get_peft_model_state_dict(model, save_embedding_layers=False) if is_adapter else model.named_parameters()
    weights = {name: weight for name, weight in dict(weights).items() if not is_in_tower(name)}
    if model.config.is_encoder_decoder:
        # Without rotary positions a key's bias cancels in the softmax, so that its update is only rounding.
        weights = {name: weight for name, weight in weights.items() if not name.endswith("k_proj.bias")}
    return {name: weight.detach().clone().contiguous() for name, weight in weights.items()}


def greedy(model: Any, prompt: list[int], count: int, stop: list[int], **rules: Any) -> list[int]:
    ids = torch.tensor([prompt])
    settings = {"do_sample": False, "max_new_tokens": count, "eos_token_id": stop, "pad_token_id": 0}
    output = model.generate(input_ids=ids, attention_mask=torch.ones_like(ids), **settings | NO_SEARCH_RULES | rules)
    return output[0, 1 if model.config.is_encoder_decoder else len(prompt) :].tolist()
