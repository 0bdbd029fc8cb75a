"""Runs on a new machine, which takes no job unless this finds nothing wrong."""

import os
import sys
from importlib import metadata

from aitai import AitaiError, Frozen, MachineBroken, RunSettings, Setup, installed


class Claim(Frozen):
    settings: RunSettings
    versions: dict[str, str]
    confined: bool
    """Whether jobs will hold code that only a sandbox may run."""


class Verdict(Frozen):
    fault: str | None = None
    everywhere: bool = False
    """Whether any other machine of its kind would have the fault too."""


def prove(claim: Claim) -> None:
    for name, wanted in claim.versions.items():
        found = next((d.version for d in metadata.distributions(name=name)), "not installed")
        if found.partition("+")[0] != wanted:
            raise AitaiError(f"{name} is {found} there, and {wanted} here.")
    for fault in installed().faults:
        if fault.plugin in claim.versions:
            raise AitaiError(str(fault))
    setup = Setup(claim.settings)
    if claim.confined:
        try:
            setup.require_confinement("The agent writes its own code")
        except AitaiError as error:
            raise MachineBroken(str(error)) from None
    _ = setup.families  # One that came as a file may need a library that isn't there.
    setup.inner_trainer.prove(setup.limits.models)


if __name__ == "__main__":
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    verdict = Verdict()
    try:
        prove(Claim.model_validate_json(sys.stdin.buffer.read()))
    except AitaiError as error:
        verdict = Verdict(fault=str(error), everywhere=not isinstance(error, MachineBroken))
    print("\n" + verdict.model_dump_json(), file=output, flush=True)
