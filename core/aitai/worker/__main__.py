"""The one program that every backend runs: `python -m aitai.worker`.

It reads an `Order` from each line of its input, and writes `WorkerMessage`s as lines of its output.
"""

import gc
import os
import signal
import sys
import threading
import time
from typing import IO

from aitai.jobs.work import Order, Progress, Result, WorkerMessage
from aitai.plugins.run_plugins import RunPlugins
from aitai.worker.orders import carry_out

_PULSE_SECONDS = 1
_UNWIND_SECONDS = 3


class _Output:
    """Repeats its last progress, so that the controller can tell slow work from a dead worker."""

    def __init__(self, output: IO[bytes]) -> None:
        self._output, self._lock = output, threading.Lock()
        self._last: Progress | None = None
        threading.Thread(target=self._pulse, daemon=True).start()

    def progress(self, progress: Progress) -> None:
        with self._lock:
            self._last = progress
            self._send(WorkerMessage(progress=progress))

    def result(self, result: Result) -> None:
        with self._lock:
            self._last = None
            self._send(WorkerMessage(result=result))

    def _send(self, report: WorkerMessage) -> None:
        try:
            self._output.write(report.model_dump_json().encode() + b"\n")
            self._output.flush()
        except ConnectionError:
            raise SystemExit(1) from None

    def _pulse(self) -> None:
        try:
            while True:
                time.sleep(_PULSE_SECONDS)
                with self._lock:
                    if self._last:
                        self._send(WorkerMessage(progress=self._last))
        except SystemExit:
            # The controller is gone, and a resumed one will want this work's folder.
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(_UNWIND_SECONDS)
            os._exit(1)


def main() -> None:
    gc.set_threshold(10_000)  # At the default, collections take a quarter of a trainer's imports.
    # Libraries print. Only reports may reach the real output.
    reporter = _Output(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    # Unwinding ends the job's processes and removes their scratch folder.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    plugins = None
    for line in sys.stdin.buffer:
        order = Order.model_validate_json(line)
        reporter.progress(Progress(stage="starting"))
        if plugins is None or plugins.settings != order.settings:
            plugins = RunPlugins(order.settings)
        reporter.result(carry_out(order, plugins, reporter.progress))


if __name__ == "__main__":
    main()
