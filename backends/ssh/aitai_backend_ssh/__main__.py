"""Checks this machine: it reads a `Claim`, and the last line of its output is a `Verdict`."""

import os
import sys

from aitai_backend_ssh.proof import Claim, prove

if __name__ == "__main__":
    # Libraries print. Only the verdict may reach the real output.
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    verdict = prove(Claim.model_validate_json(sys.stdin.buffer.read()))
    print("\n" + verdict.model_dump_json(), file=output, flush=True)
