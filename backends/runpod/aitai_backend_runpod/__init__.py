"""Runs workers on Runpod pods, through the `runpod` SDK and REST v2."""

from collections.abc import Callable

from aitai import Backend, hookimpl
from aitai_backend_runpod.backend import RunpodBackend


@hookimpl
def register_backends(register: Callable[[type[Backend]], None]) -> None:
    register(RunpodBackend)
