"""Starts a job's process, with the host that its family needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aitai import AitaiError, Family, JobLimits, Sandbox
from aitai_verifiers_jobs.host import Host, HostDied
from aitai_verifiers_jobs.hosted import HostedHost
from aitai_verifiers_jobs.scratch import scratch_copy

_PROGRAM = "aitai_verifiers_jobs.process.__main__"


def expect(sandbox: Sandbox) -> None:
    sandbox.expect_module(_PROGRAM)


@contextmanager
def start(
    folder: Path,
    limits: JobLimits,
    sandbox: Sandbox,
    log: Path | None,
    family: Family | None = None,
) -> Iterator[Host]:
    """A process on a copy of the job, so that the job can't change what a run has stored."""
    with scratch_copy(folder) as copy:
        log = log or copy.with_name("log")
        with log.open("ab") as file, sandbox.spawn_module(_PROGRAM, copy, limits, file) as process:
            if family and family.hosted:
                host: Host = HostedHost(process, limits, family)
            else:
                host = Host(process, limits)
            try:
                host.wait_until_ready()
            except HostDied as error:
                # No job code has run yet, so this isn't the job's fault.
                last = log.read_text(errors="replace").strip().rpartition("\n")[2]
                cause = last or error.problems[0].message
                raise AitaiError(f"The process for job code doesn't start: {cause}") from None
            yield host
