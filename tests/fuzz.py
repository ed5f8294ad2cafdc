"""Mutates a run's files for as long as asked: `python -m tests.fuzz FOLDER --seconds 600`.

Each input that raises anything but `InspectorError`, or takes too long, is saved under FOLDER/findings.
"""

import faulthandler
import random
import time
import traceback
from pathlib import Path

import click

from tests.support.damage import damaged
from tests.support.fuzzing import ROLES, open_everything, read_inputs, with_junk_field

SLOW_SECONDS = 10


def mutate(files, chooser):
    role = chooser.choice([*files, "record", "record"])
    if role == "record" and chooser.random() < 0.8:
        return role, with_junk_field(files[role], *(chooser.getrandbits(32) for _ in range(3)))
    damage = [
        (chooser.getrandbits(32), chooser.randbytes(chooser.choice([1, 1, 4])))
        for _ in range(chooser.randint(1, 6))
    ]
    content = damaged(files[role], damage)
    return role, content[: chooser.randrange(len(content))] if chooser.random() < 0.1 else content


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--seconds", default=60.0)
@click.option("--seed", default=0)
def fuzz(folder, seconds, seed):
    faulthandler.enable()
    names = ROLES | {"inputs": "inputs.pt"}
    files = {role: (folder / name).read_bytes() for role, name in names.items()}
    intact = {role: files[role] for role in ROLES}
    chooser, end, tried, found = random.Random(seed), time.monotonic() + seconds, 0, 0
    while (start := time.monotonic()) < end:
        role, content = mutate(files, chooser)
        tried += 1
        try:
            read_inputs(content) if role == "inputs" else open_everything(intact | {role: content})
            if time.monotonic() - start > SLOW_SECONDS:
                raise TimeoutError
        except Exception:
            found += 1
            (folder / "findings").mkdir(exist_ok=True)
            (folder / "findings" / f"{seed}-{tried}-{names[role]}").write_bytes(content)
            traceback.print_exc(limit=-2)
    click.echo(f"{tried} inputs, {found} findings")
    raise SystemExit(bool(found))


if __name__ == "__main__":
    fuzz()
