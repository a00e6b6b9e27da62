"""A command that stays alive to exchange lines of JSON, as `colep predict --pipe` does."""

import json
import os
import subprocess
import tempfile
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Any

from ._arrays import Floats
from ._command import BAD_INPUT_STATUS, Error, Wording, environment, executable, failure, relay


class Child:
    """One process. It serves one query at a time, and none after a query was cut short."""

    def __init__(self, arguments: Sequence[str], wording: Wording = str) -> None:
        self.wording = wording
        self.log = tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace")  # noqa: SIM115
        self.process = subprocess.Popen(
            [executable(), "--quiet", *arguments],
            env=environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            start_new_session=True,  # a Ctrl-C that is meant for other work must not reach it
        )
        self.stop = finally_here(self, stop, self.process, self.log)
        self.greeting = self.exchange()

    def alive(self) -> bool:
        return self.stop.alive and self.process.poll() is None

    def ask(self, request: dict[str, Any], *arrays: Floats) -> dict[str, Any]:
        values = (array.astype("<f4", copy=False).tobytes() for array in arrays)
        reply = self.exchange(json.dumps(request).encode() + b"\n", *values)
        if "error" in reply:
            raise failure(reply["error"], BAD_INPUT_STATUS)
        return reply

    def exchange(self, *request: bytes) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        try:
            with suppress(BrokenPipeError):  # its log says why it has gone
                self.process.stdin.writelines(request)
                self.process.stdin.flush()
            reply = self.process.stdout.readline()
            if not reply.endswith(b"\n"):
                raise self.last_words()
            return json.loads(reply)
        except BaseException:
            self.stop()  # or the next query would take this one's reply for its own
            raise

    def last_words(self) -> Error:
        status = self.process.wait()
        self.log.seek(0)
        return failure(relay(self.log, self.wording), status)


def stop(process: subprocess.Popen[bytes], log: IO[str]) -> None:
    # Leaving the block closes the pipes and waits. The child writes no file, so it loses nothing.
    with suppress(BrokenPipeError), log, process:
        process.kill()


def finally_here(owner: object, action: Callable[..., object], *arguments: Any) -> Any:
    """Is weakref.finalize, but does nothing in a forked process, to which nothing belongs."""
    process = os.getpid()
    return weakref.finalize(owner, lambda: os.getpid() == process and action(*arguments))
