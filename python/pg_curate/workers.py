"""Worker processes that end with the command, and end quietly on Ctrl-C."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any

CONTEXT = multiprocessing.get_context("spawn")


class Pool(ProcessPoolExecutor):
    def __init__(self, jobs: int, start: Callable[..., None], *arguments: Any) -> None:
        """Each worker first calls `start` with the arguments."""
        super().__init__(jobs, CONTEXT, _start_worker, (start, arguments))

    def submit(self, task: Any, /, *arguments: Any, **options: Any) -> Future[Any]:
        """A new worker inherits the mask, so Ctrl-C waits until it can exit quietly."""
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return super().submit(task, *arguments, **options)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(start: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    # A command that was started in the background ignores Ctrl-C, and so must its workers.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    start(*arguments)


def _exit_with_parent() -> None:
    """A worker that outlived a killed command would race with the next run."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
