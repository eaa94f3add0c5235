"""Worker processes that exit with their parent, even if it gets SIGKILL."""

import multiprocessing
import os
import threading
import time
from typing import Any

_POLL_INTERVAL = 0.2  # seconds


def get_worker_options() -> dict[str, Any]:
    """Return the keywords to pass to `joblib.Parallel` or `parallel_config` for a loky pool."""
    return {"initializer": _start_parent_monitor, "initargs": (os.getpid(),)}


def _start_parent_monitor(parent_pid: int) -> None:
    threading.Thread(target=_exit_after_parent, args=(parent_pid,), daemon=True).start()


def _exit_after_parent(parent_pid: int) -> None:
    parent = multiprocessing.parent_process()
    if parent and parent.sentinel is not None:  # loky provides a sentinel only on Windows
        parent.join()
    else:
        while os.getppid() == parent_pid:  # POSIX reparents an orphan
            time.sleep(_POLL_INTERVAL)
    os._exit(1)
