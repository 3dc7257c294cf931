"""Each family's tokenizer and chat template together, against transformers: ids, targets and where a turn stops.

Three families' files are downloaded. The others get their published pipeline around a sample vocabulary, with the
template that TRL ships for them.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from jinja2 import TemplateError
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from common.json_lines import write_rows
from common.paths import SAMPLES
from common.program import burnish
from parity import tokens
from parity._chats import Chat, dataset_chats, written_chats
from peers import tokenizer_cases as cases

PLAIN = ("one turn", "system", "two turns", "system, three turns", "padded", "unicode", "copies", "mtbench101")
WITH_TOOLS = (*PLAIN, "tools", "call", "call and result", "two calls")


@dataclass(frozen=True)
class Family:
    model_type: str
    # The tokens that may end an answer. The first is the tokenizer's EOS.
    stops: tuple[str, ...]
    # A name on the hub, or else one of `family_pipelines` with the rest.
    source: str
    template: str = ""
    tokenizer_class: str = "GPT2Tokenizer"
    chats: tuple[str, ...] = PLAIN


END_OF_TEXT = "<|endoftext|>"
FAMILIES = {
    "Gemma 2": Family("gemma2", ("</s>", "<end_of_turn>"), "gemma", "gemma", "GemmaTokenizer"),
    "Gemma 3": Family("gemma3_text", ("</s>", "<end_of_turn>"), "gemma", "gemma3", "GemmaTokenizer"),
    "Phi-3": Family("phi3", (END_OF_TEXT, "<|end|>"), "phi3", "phi3", "LlamaTokenizer"),
    "Phi-3.5": Family("phi3", (END_OF_TEXT, "<|end|>"), "phi3", "phi3_5", "LlamaTokenizer"),
    "Phi-4": Family("phi3", ("<|im_end|>",), "phi4", "phi4"),
    "Phi-4-mini": Family("phi3", (END_OF_TEXT, "<|end|>"), "phi4 mini", "phi4_mini"),
    "SmolLM3": Family("smollm3", ("<|im_end|>",), "HuggingFaceTB/SmolLM3-3B"),
    "OLMo 2": Family("olmo2", (END_OF_TEXT,), "allenai/OLMo-2-0425-1B-Instruct"),
    "OLMo 3": Family("olmo3", (END_OF_TEXT, "<|im_end|>"), "olmo3", "olmo3_instruct", chats=WITH_TOOLS),
    "Granite 3.3": Family("granite", ("<|end_of_text|>",), "ibm-granite/granite-3.3-2b-instruct"),
    # TRL has no template of Ministral 3. This later one has the same format.
    "Ministral 3": Family("ministral3", ("</s>",), "ministral3", "mistral_medium_3_5", "TokenizersBackend", WITH_TOOLS),
}


def write_tokenizer(family: Family, folder: Path) -> None:
    if not family.template:
        files = ["tokenizer.json", "chat_template.jinja", *tokens.CONFIGS]
        for file in Path(snapshot_download(family.source, allow_patterns=files)).iterdir():
            if file.name in files:
                (folder / file.name).symlink_to(file)
        return
    pipeline = cases.family_pipelines()[family.source]
    sample = SAMPLES / "tokenizers" / ("llama2" if pipeline["base"] == "metaspace" else "gpt2") / "tokenizer.json"
    text = cases.assemble(pipeline, {pipeline["base"]: json.loads(sample.read_bytes())["model"]})
    Tokenizer.from_str(text).save(str(folder / "tokenizer.json"))
    bos = "<s>" if "<s>" in (token["content"] for token in pipeline["added_tokens"]) else END_OF_TEXT
    config = {"tokenizer_class": family.tokenizer_class, "bos_token": bos, "eos_token": family.stops[0]}
    (folder / "tokenizer_config.json").write_text(json.dumps(config | {"pad_token": family.stops[0]}))
    trl = find_spec("trl")
    template = Path(str(trl and trl.origin)).parent / "chat_templates" / f"{family.template}.jinja"
    (folder / "chat_template.jinja").symlink_to(template)


def write_model(family: Family, folder: Path, reference: Tokenizer) -> None:
    """It names only the tokenizer's EOS, so any other stop token is one that Burnish has found."""
    eos = reference.token_to_id(family.stops[0])
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    ids = {"vocab_size": reference.get_vocab_size(), "eos_token_id": eos, "bos_token_id": None, "pad_token_id": None}
    config = AutoConfig.for_model(family.model_type, **shape, **heads, **ids)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)


def ids_of(peer: Any, chat: Chat, length: int | None = None, **options: Any) -> Any:
    return peer.apply_chat_template(chat.messages[:length], chat.tools, return_dict=True, **options)


def expected_mask(peer: Any, chat: Chat, stops: set[int]) -> list[int]:
    """What the model draws for each answer: the tokens after its prompt, up to the first at which it stops."""
    if "endgeneration" in peer.chat_template:
        return ids_of(peer, chat, return_assistant_tokens_mask=True)["assistant_masks"]
    ids = ids_of(peer, chat)["input_ids"]
    mask = [0] * len(ids)
    for index, message in enumerate(chat.messages):
        if message["role"] != "assistant":
            continue
        prompt = ids_of(peer, chat, index, add_generation_prompt=True)["input_ids"]
        # The prompt's last token may join the answer's first characters.
        begin = next((at for at, token in enumerate(prompt) if token != ids[at]), len(prompt))
        end = next(at for at in range(begin, len(ids)) if ids[at] in stops) + 1
        mask[begin:end] = [1] * (end - begin)
    return mask


def is_rendered(peer: Any, chat: Chat) -> bool:
    """Gemma 2 has no system role, for example."""
    try:
        ids_of(peer, chat)
    except TemplateError:
        return False
    return True


def chat_faults(family: Family, folder: Path, chats: list[Chat], peer: Any) -> Iterator[str]:
    write_rows(folder / "rows.jsonl", [{"messages": chat.messages, "tools": chat.tools} for chat in chats])
    job = {"model_name_or_path": folder, "dataset_name": folder / "rows.jsonl", "assistant_only_loss": True}
    stops = set(peer.convert_tokens_to_ids(family.stops))
    ends = set()
    for chat, example in zip(chats, burnish("inspect sft", job | {"max_length": 100_000}), strict=True):
        ids, mask = example["input_ids"], example["loss_mask"]
        if ids != ids_of(peer, chat)["input_ids"]:
            yield f"{chat.name}: other ids, for {peer.decode(ids)!a}"
        elif mask != (expected := expected_mask(peer, chat, stops)):
            wrong = [peer.decode([token]) for token, a, b in zip(ids, mask, expected, strict=True) if a != b]
            yield f"{chat.name}: the mask differs at {wrong!a}"
        trained = [token for token, is_target in zip(ids, mask, strict=True) if is_target and token in stops]
        if len(trained) != sum(message["role"] == "assistant" for message in chat.messages):
            yield f"{chat.name}: {len(trained)} answers end with a stop token that is a target"
        ends.update(trained)

    burnish("sft", job | {"max_steps": 1, "per_device_train_batch_size": 1, "output_dir": folder / "out"})
    saved = json.loads((folder / "out/generation_config.json").read_bytes())["eos_token_id"]
    if missed := ends - set(saved if isinstance(saved, list) else [saved]):
        yield f"generation does not stop at {peer.convert_ids_to_tokens(list(missed))}"


def check(name: str, family: Family, folder: Path, texts: list[str]) -> Iterator[bool]:
    write_tokenizer(family, folder)
    reference = cases.reference_for(folder)
    write_model(family, folder, reference)
    yield tokens.compare(name, folder, reference, texts, spans=False)
    # The class may put its own pipeline around the vocabulary. Only ids are compared, since GemmaTokenizer makes <mask>
    # special, and so leaves it out of a decoded text.
    peer = AutoTokenizer.from_pretrained(folder)
    differences = [ascii(text) for text in texts if peer.encode(text) != reference.encode(text).ids]
    yield tokens.report(f"{name}, as {type(peer).__name__}", len(texts), differences)
    yield tokens.reloads(name, folder, texts[::10])
    chats = [chat for chat in written_chats() + dataset_chats() if chat.name in family.chats]
    chats = [chat for chat in chats if not chat.add_generation_prompt and is_rendered(peer, chat)]
    yield tokens.report(f"{name}, chats", len(chats), list(chat_faults(family, folder, chats, peer)))


def main() -> None:
    if not SAMPLES.is_dir():
        print(f"skipped: {SAMPLES} is absent")
        return
    logging.disable_progress_bar()
    texts = tokens.dataset_texts()[::40] + cases.AWKWARD + tokens.random_texts(2000)
    results: list[bool] = []
    for name, family in FAMILIES.items():
        with tempfile.TemporaryDirectory() as scratch:
            results += check(name, family, Path(scratch), texts)
    if not all(results):
        sys.exit(f"{results.count(False)} of {len(results)} comparisons differ")
