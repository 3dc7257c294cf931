"""Chat templates as transformers renders them, for the golden values and the live comparison."""

from functools import cache
from typing import Any

from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

Objects = list[dict[str, Any]]

SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}


@cache
def tokenizer() -> Any:
    return PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), **SPECIAL_TOKENS)


def render(
    source: str, messages: Objects, tools: Objects | None, variables: dict[str, Any], prompt: bool
) -> str | None:
    """None when transformers fails, for whatever reason."""
    apply = tokenizer().apply_chat_template
    try:
        return apply(messages, tools, chat_template=source, add_generation_prompt=prompt, tokenize=False, **variables)
    except Exception:
        return None


def generation_spans(
    source: str, messages: Objects, tools: Objects | None, variables: dict[str, Any], prompt: bool
) -> list[tuple[int, int]]:
    """The characters that `{% generation %}` marks, from which transformers makes its assistant mask."""
    _, spans = chat_template_utils.render_jinja_template(
        [chat_template_utils._normalize_chat_messages(messages)],
        tools,
        chat_template=source,
        return_assistant_tokens_mask=True,
        add_generation_prompt=prompt,
        **SPECIAL_TOKENS,
        **variables,
    )
    return spans[0]
