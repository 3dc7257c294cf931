"""Every key of LLaMA-Factory must be known under every stage, if only to be refused with a remedy."""

from llamafactory import hparams

from common.bounds import Verdict
from common.known_options import names_of, unknown_to


def main() -> None:
    groups = ["Model", "Data", "Training", "Finetuning", "Generating"]
    names = [name for group in groups for name in names_of(getattr(hparams, f"{group}Arguments"))]
    names = [name for name in dict.fromkeys(names) if name != "stage"]
    verdict = Verdict()
    for stage in ("pt", "sft", "rm", "dpo", "kto", "ppo"):
        unknown = unknown_to(f"train stage={stage}", names)
        verdict.add(f"{len(names)} keys under {stage}", {"unknown": float(len(unknown))} | dict.fromkeys(unknown, 1.0))
    verdict.close()
