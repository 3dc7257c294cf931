"""Every key of Axolotl must be known, if only to be refused with a remedy."""

from axolotl.utils.schemas.config import AxolotlInputConfig

from common.bounds import Verdict
from common.known_options import unknown_to


def main() -> None:
    fields = AxolotlInputConfig.model_fields
    names = [field.alias or name for name, field in fields.items() if name not in ("base_model", "rl")]
    verdict = Verdict()
    for rl in ("", "--rl dpo", "--rl kto", "--rl grpo"):
        unknown = unknown_to(f"train --base_model none {rl}", names)
        verdict.add(f"{len(names)} keys {rl}", {"unknown": float(len(unknown))} | dict.fromkeys(unknown, 1.0))
    verdict.close()
