"""Runs workers on other machines, over OpenSSH.

`RemoteBackend` is for any backend that can come up with a machine to log in to. It makes that
machine a replica, keeps the bill, and leaves nothing behind. The names here are its public API.
"""

from collections.abc import Callable

import click

from aitai import Backend, hookimpl
from aitai_backend_ssh.cloud import CloudBackend, CloudSettings
from aitai_backend_ssh.connection import Host, last_words, run_program
from aitai_backend_ssh.machines import Machine, Offer, Rental, is_ours
from aitai_backend_ssh.own import SshBackend
from aitai_backend_ssh.pods import pods
from aitai_backend_ssh.remote import WAIT_FOR_SILENCE, RemoteBackend, RemoteSettings

__all__ = [
    "WAIT_FOR_SILENCE",
    "CloudBackend",
    "CloudSettings",
    "Host",
    "Machine",
    "Offer",
    "RemoteBackend",
    "RemoteSettings",
    "Rental",
    "is_ours",
    "last_words",
    "run_program",
]


@hookimpl
def register_backends(register: Callable[[type[Backend]], None]) -> None:
    register(SshBackend)


@hookimpl
def register_commands(register: Callable[[click.Command], None]) -> None:
    register(pods)
