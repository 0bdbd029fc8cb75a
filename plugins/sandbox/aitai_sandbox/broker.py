"""Keeps job code to its files where there is no Landlock, no user namespace and no root.

seccomp stops each call that would open or change a file, and passes it to the warden. The warden
checks the path, makes the call itself, and hands back the result. The job's own call never goes
on, so it gains nothing by changing the path after the check. Nor can it change what a path leads
to: it can make no link, and its renames wait their turn here.
"""

import contextlib
import errno
import fcntl
import os
import select
import socket
import struct
import sys
from collections.abc import Sequence
from ctypes import c_int
from pathlib import Path

from aitai_sandbox.plan import Plan

CHANNEL = 3
"""The descriptor through which the job's process gives its calls to the warden."""

_CALLS = (
    *("open", "openat", "mkdir", "mkdirat", "rmdir", "unlink", "unlinkat"),
    *("rename", "renameat", "renameat2", "execve"),
)
# The requests and structures of seccomp_unotify(2).
_RECEIVE, _CALL = 0xC0502100, struct.Struct("QIIiIQ6Q")
_ANSWER, _RESULT = 0xC0182101, struct.Struct("QqiI")
_ADD_DESCRIPTOR, _DESCRIPTOR = 0x40182103, struct.Struct("QIIII")
_GO_ON = 1
_AT_FDCWD, _AT_REMOVEDIR, _PATH_MAX = -100, 0x200, 4096


def hand_calls_over() -> None:
    """Runs in the job's process. Of its two filters, the allow-list's refusals come first."""
    import pyseccomp

    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for number in _numbered():
        rules.add_rule(pyseccomp.NOTIFY, number)
    with socket.socket(fileno=CHANNEL) as channel:
        rules.load()
        listener = pyseccomp._libseccomp.seccomp_notify_fd(rules._filter)
        socket.send_fds(channel, [b"."], [listener])
        os.close(listener)


def _numbered() -> dict[int, str]:
    """Those of the calls that this architecture has."""
    import pyseccomp

    names = {pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name): name for name in _CALLS}
    return {number: name for number, name in names.items() if number >= 0}


class Broker:
    """Runs in the warden."""

    def __init__(self, plan: Plan) -> None:
        self._folder, self._hidden = plan.folder, set(plan.view.hidden)
        self._roots = {root.resolve() for root in plan.view.roots}
        self._searched = {Path(entry).resolve() for entry in sys.path}
        """Python has to list these, although it may not read all that is in them."""
        self._may_start_command = bool(plan.command)
        self._names = _numbered()

    def serve(self, channel: socket.socket) -> None:
        """Answers calls until the job's process has ended."""
        with channel:
            received = socket.recv_fds(channel, 1, 1)[1]
        if not received:
            return
        [self._listener] = received
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        while waiting.poll()[0][1] & select.POLLIN:
            with contextlib.suppress(FileNotFoundError):  # A signal has withdrawn the call.
                self._answer_one()

    def _answer_one(self) -> None:
        call = fcntl.ioctl(self._listener, _RECEIVE, bytes(_CALL.size))
        id_, thread, _, number, _, _, *arguments = _CALL.unpack(call)
        value = error = flags = 0
        if self._names[number] == "execve" and self._may_start_command:
            self._may_start_command, flags = False, _GO_ON  # No job code has run yet.
        else:
            try:
                value = self._carry_out(id_, thread, self._names[number], arguments)
            except OSError as failure:
                error = -(failure.errno or errno.EIO)
            except (ValueError, OverflowError):
                error = -errno.EINVAL
        fcntl.ioctl(self._listener, _ANSWER, _RESULT.pack(id_, value, error, flags))

    def _carry_out(self, id_: int, thread: int, name: str, arguments: Sequence[int]) -> int:
        # Each old call is its newer form, with the working folder as the place to start from.
        if name == "rename":
            name, arguments = "renameat", [_AT_FDCWD, arguments[0], _AT_FDCWD, arguments[1]]
        elif name == "rmdir":
            name, arguments = "unlinkat", [_AT_FDCWD, arguments[0], _AT_REMOVEDIR]
        elif name == "unlink":
            name, arguments = "unlinkat", [_AT_FDCWD, arguments[0], 0]
        elif name in ("open", "mkdir"):
            name, arguments = f"{name}at", [_AT_FDCWD, *arguments]
        elif name == "execve":
            raise _error(errno.EPERM)

        path = _path(thread, arguments[0], arguments[1])
        if name == "openat":
            return self._open(id_, path, c_int(arguments[2]).value, arguments[3] & 0o777)
        if name == "mkdirat":
            if path.exists():  # As the kernel says first, and as `makedirs` expects.
                raise _error(errno.EEXIST)
            self._own(path).mkdir(arguments[2] & 0o777)
        elif name == "unlinkat" and arguments[2] & _AT_REMOVEDIR:
            self._own(path).rmdir()
        elif name == "unlinkat":
            self._own(path).unlink()
        elif name == "renameat2" and c_int(arguments[4]).value:
            raise _error(errno.EINVAL)
        else:
            self._own(path).rename(self._own(_path(thread, arguments[2], arguments[3])))
        return 0

    def _open(self, id_: int, path: Path, flags: int, mode: int) -> int:
        if not flags & os.O_CREAT:
            path.lstat()  # Libraries tell a missing file from a forbidden one.
        writes = flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC)
        free = path.is_relative_to(self._folder) or path == Path(os.devnull)
        if not free and (writes or not self._shows(path)):
            raise _error(errno.EACCES)
        ours = os.open(path, flags | os.O_NOFOLLOW | os.O_NOCTTY, mode)
        try:
            request = bytearray(_DESCRIPTOR.pack(id_, 0, ours, 0, flags & os.O_CLOEXEC))
            return int(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, request))
        finally:
            os.close(ours)

    def _shows(self, path: Path) -> bool:
        line = {path, *path.parents}
        if not self._hidden.isdisjoint(line):
            return False
        return not self._roots.isdisjoint(line) or (path in self._searched and path.is_dir())

    def _own(self, path: Path) -> Path:
        if self._folder not in path.parents:
            raise _error(errno.EACCES)
        return path


def _path(thread: int, start: int, address: int) -> Path:
    """The path at an address of the job's memory, with every link in it followed."""
    with Path(f"/proc/{thread}/mem").open("rb", buffering=0) as memory:
        text, end, _ = os.pread(memory.fileno(), _PATH_MAX, address).partition(b"\0")
    if not end:
        raise _error(errno.ENAMETOOLONG)
    if not text:
        raise _error(errno.ENOENT)
    path = Path(os.fsdecode(text))
    if not path.is_absolute():
        folder = "cwd" if c_int(start).value == _AT_FDCWD else f"fd/{c_int(start).value}"
        path = Path(f"/proc/{thread}/{folder}", path)
    try:
        return Path(os.path.realpath(path, strict=True))
    except FileNotFoundError:  # It is yet to be made, in a folder that exists.
        return Path(os.path.realpath(path.parent, strict=True), path.name)


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))
