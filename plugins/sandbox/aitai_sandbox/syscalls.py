"""The system calls that job code may make. Every other one fails with EPERM.

An allow-list, because Landlock leaves much alone: a file's mode and times, UDP, signals. With no
call that makes a process, the caps on one process are caps on the whole job.

A call that opens or changes a file by its path must also be one that broker.py carries out.
"""

import errno
import fcntl
import mmap
import os
import socket
import termios
from typing import Any

_CLONE_THREAD = 0x10000

_FREE = """
    read write readv writev pread64 pwrite64 lseek close close_range dup dup2 dup3 pipe pipe2
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
    getdents getdents64 getcwd chdir fchdir umask fsync fdatasync ftruncate sendfile fadvise64
    mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2
    brk munmap mremap mprotect madvise membarrier
    futex set_robust_list set_tid_address rseq arch_prctl sched_yield sched_getaffinity getcpu
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait
    epoll_pwait2 eventfd2 sendto recvfrom getsockname getpeername getsockopt shutdown
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait
    sigaltstack restart_syscall alarm setitimer getitimer pause
    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times
    getpid getppid gettid getpgrp getuid geteuid getgid getegid getresuid getresgid getgroups
    uname sysinfo getrandom getrusage getrlimit wait4 exit exit_group
"""


def allow_list(pid: int, *, may_exec: bool) -> Any:
    """A libseccomp filter for the process `pid`."""
    import pyseccomp
    from pyseccomp import EQ, MASKED_EQ, Arg

    rules = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))

    def allow(name: str, *conditions: Any) -> None:
        # Below 0: a call that this architecture, or this libseccomp, doesn't have.
        if (number := pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name)) >= 0:
            rules.add_rule(pyseccomp.ALLOW, number, *conditions)

    for name in _FREE.split():
        allow(name)
    if may_exec:
        allow("execve")
    for name, flags in (("open", 1), ("openat", 2)):
        # Before Linux 6.2, Landlock lets O_TRUNC empty a file that is opened for reading.
        allow(name, Arg(flags, MASKED_EQ, os.O_TRUNC, 0))
        allow(name, Arg(flags, MASKED_EQ, os.O_ACCMODE, os.O_WRONLY))
        allow(name, Arg(flags, MASKED_EQ, os.O_ACCMODE, os.O_RDWR))
    for flag in (mmap.MAP_SHARED, mmap.MAP_ANONYMOUS):
        allow("mmap", Arg(3, MASKED_EQ, flag, 0))  # Memory that is both escapes RLIMIT_DATA.
    for command in (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_SETFL, fcntl.F_DUPFD):
        allow("fcntl", Arg(1, EQ, command))
    allow("fcntl", Arg(1, EQ, fcntl.F_DUPFD_CLOEXEC))
    for request in (termios.FIOCLEX, termios.FIONCLEX, termios.FIONBIO, termios.FIONREAD):
        allow("ioctl", Arg(1, EQ, request))
    for name in ("kill", "tgkill"):
        allow(name, Arg(0, EQ, pid))
    allow("prlimit64", Arg(0, EQ, 0), Arg(2, EQ, 0))  # To read its own limits.
    # asyncio wakes itself through a pair of these, which lead only to each other.
    stream = Arg(1, MASKED_EQ, 0xF, socket.SOCK_STREAM)
    allow("socketpair", Arg(0, EQ, socket.AF_UNIX), stream)
    allow("clone", Arg(0, MASKED_EQ, _CLONE_THREAD, _CLONE_THREAD))
    # A filter can't read clone3's flags. This error makes the C library fall back on clone.
    rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "clone3")
    return rules
