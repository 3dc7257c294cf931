import random
import time


def echo(text: str) -> str:
    """Says the end of a text back.

    Args:
        text: What to say.
    """
    # No result may depend on the order in which calls finish.
    time.sleep(random.random() / 200)
    if text.startswith("q"):
        raise ValueError("q")
    return text[-3:] + "<|end|>"
