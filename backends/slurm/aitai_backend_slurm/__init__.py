"""Runs workers as allocations on a Slurm cluster, whose nodes share the run's file system."""

from collections.abc import Callable

from aitai import Backend, hookimpl
from aitai_backend_slurm.backend import SlurmBackend


@hookimpl
def register_backends(register: Callable[[type[Backend]], None]) -> None:
    register(SlurmBackend)
