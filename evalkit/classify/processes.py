"""Calls a function in processes of its own, which can be killed and replaced."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from evalkit.classify.secrets import scrub
from evalkit.classify.work import Outcome, Work, failed
from evalkit.classify.workers import Worker, call, supervise
from evalkit.errors import EvalkitError
from evalkit.load.code import import_function, suite_code


class ProcessWorker(Worker):
    def __init__(self, work: Work, spec: str, folder: Path) -> None:
        super().__init__(work)
        self.spec, self.folder = spec, folder
        self.process: subprocess.Popen[bytes] | None = None
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self) -> None:
        try:
            while not self.abandoned and self.serve_one_process():
                pass
            self.retire()
        except Exception as failure:
            self.retire(failure)

    def serve_one_process(self) -> bool:
        """Whether the process died, and needs replacing."""
        command = [sys.executable, "-P", "-m", __name__, self.spec, str(self.folder)]
        # A session of its own keeps Ctrl-C from it, and lets its children be killed with it.
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        self.process = process
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError), process:
            # Importing may load a model, so it does not count against a trial's timeout.
            if (greeting := process.stdout.readline()) != b"null\n":
                crash = f"Importing {self.spec} {_ending(process)}. Fix it so that it imports on its own."
                raise EvalkitError(msgspec.json.decode(greeting) if greeting else crash)
            while job := self.take():
                with suppress(BrokenPipeError):
                    process.stdin.write(msgspec.json.encode(job.input) + b"\n")
                    process.stdin.flush()
                if not (line := process.stdout.readline()).endswith(b"\n"):
                    seconds = time.perf_counter() - self.since
                    self.finish(job, failed("crash", f"The call {_ending(process)}", seconds))
                    return True
                self.finish(job, msgspec.json.decode(line, type=Outcome))
            return False
        return True

    def cancel(self) -> None:
        super().cancel()
        if self.process and self.process.poll() is None:
            with suppress(OSError, AttributeError):  # Windows has no process groups
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()


def _ending(process: subprocess.Popen[bytes]) -> str:
    code = process.wait()
    return f"ended its process with {f'exit code {code}' if code >= 0 else signal.Signals(-code).name}"


def call_in_processes(spec: str, folder: Path, work: Work) -> None:
    supervise(work, lambda: ProcessWorker(work, spec, folder))


def _leave_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _serve(spec: str, folder: str) -> None:
    # The candidate may print, or read its standard input, so the conversation moves off both.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=_leave_with_parent, args=(os.getppid(),), daemon=True).start()

    def reply(value: Any) -> None:
        sys.stdout.flush()
        replies.write(msgspec.json.encode(value) + b"\n")
        replies.flush()

    with suppress(BrokenPipeError), suite_code(Path(folder)):
        try:
            function = import_function(spec)
        except EvalkitError as error:
            return reply(scrub(str(error)))
        reply(None)
        runner = asyncio.Runner()
        for line in requests:
            reply(call(function, msgspec.json.decode(line), runner))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
    os._exit(0)  # without waiting for threads that the candidate left behind
