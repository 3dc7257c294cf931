"""What TRL's online trainers and PPO's formulas give on fixed rollouts: the logged lines, and digests of the updates.

The jobs start from the set `models`. `./dev parity online` runs these and more, and compares whole tensors.
"""

import shutil

from common.json_lines import read_rows, write_rows
from common.paths import GOLDEN
from golden.preferences import compact, digest
from peers import trl_trainers
from peers.online import peer
from peers.online.cases import GROUPS, write_inputs, write_rollouts


def main() -> None:
    trl_trainers.silence()
    root = GOLDEN / "online"
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    lines = []
    for case in (case for group in GROUPS.values() for case in group if case.golden):
        job, rollouts = write_inputs(case, root), write_rollouts(case, root)
        run = peer.run(case.method, job, read_rows(rollouts))
        updates = [digest(run.after[name] - run.before[name]) for name in sorted(run.after)]
        inputs = {"name": case.name, "method": case.method, "options": job, "rollouts": rollouts}
        lines.append(compact(inputs | {"steps": run.steps, "updates": updates}))
    write_rows(root / "expected.jsonl", lines)
