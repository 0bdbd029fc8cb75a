"""Keeps a job format's imports loaded, and forks a warden for each job.

Importing verifiers takes seconds, and a fork takes none. The nursery starts with a bare
environment and never runs job code itself, so a fork holds no secret and nothing of another job.
"""

import contextlib
import gc
import importlib
import os
import signal
import socket
import sys
import traceback

from aitai_sandbox import warden


def main(requests: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    _load("py_landlock", "pyseccomp")
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        *streams, channel = descriptors
        with socket.socket(fileno=channel) as control, contextlib.suppress(OSError, ValueError):
            plan = warden.read_plan(control)
            _load(plan.module)
            if streams and not os.fork():  # With no streams, only the import was asked for.
                try:
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    requests.close()
                    for number, stream in enumerate(streams):
                        os.dup2(stream, number)
                        os.close(stream)
                    warden.serve(control, plan)
                except BaseException:
                    traceback.print_exc()
                finally:
                    os._exit(0)
        for stream in streams:
            os.close(stream)


def _load(*modules: str) -> None:
    gc.disable()  # Collections would take a fifth of the imports' time.
    for module in modules:
        # The job's process meets the same error, and its log is where that belongs.
        with contextlib.suppress(Exception):
            importlib.import_module(module)
    gc.freeze()  # Or each fork's first collection would copy every page.
    gc.enable()


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
