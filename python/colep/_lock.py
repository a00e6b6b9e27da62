"""One writer at a time for a run folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ._command import InputError

# A lock of lockf's ends with its process, and no fork inherits it. But threads share it.
writers: dict[tuple[int, Path], object] = {}


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Refuses a folder that another call is writing. It leaves no trace of its own."""
    busy = InputError(f"another call is writing to {folder}: wait for it, or choose another out")
    key, path = (os.getpid(), folder.resolve()), folder / ".lock"
    if writers.setdefault(key, call := object()) is not call:
        raise busy
    with ExitStack() as stack:
        stack.callback(writers.pop, key)
        try:
            stack.enter_context(made(folder))
            file = stack.enter_context(path.open("a"))
        except OSError as error:
            raise InputError(f"out cannot be written: {error}") from None
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                raise busy
        except (BlockingIOError, PermissionError, FileNotFoundError):
            raise busy from None
        except OSError:
            pass  # a file system without locks
        stack.callback(path.unlink, missing_ok=True)
        yield


@contextmanager
def made(folder: Path) -> Iterator[None]:
    """Makes the folder if need be, and then removes it if it has stayed empty."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):
            for path in missing:
                path.rmdir()
