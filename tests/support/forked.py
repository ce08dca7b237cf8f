"""A command that the warm process has forked, and that runs beside the test."""

import os
import select
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil


class Forked:
    """As much of `subprocess.Popen` as the tests use. Its outputs are pipes of text."""

    def __init__(self, warm, arguments, cwd, env):
        self.args, self.returncode = arguments, None
        with tempfile.TemporaryDirectory() as folder:
            pipes = [Path(folder, name) for name in ("status", "stdout", "stderr")]
            for pipe in pipes:
                os.mkfifo(pipe)
            warm.detach([list(arguments), cwd, env, pipes[1:], pipes[0]])
            # Each waits for its writer, so they are opened in the order that the fork opens them.
            self._status = pipes[0].open("rb", buffering=0)
            self.pid = int(self._status.readline())
            self._process = psutil.Process(self.pid)  # It signals no later holder of the id.
            self.stdout, self.stderr = (pipe.open() for pipe in pipes[1:])

    def poll(self, timeout=0):
        if self.returncode is None and select.select([self._status], [], [], timeout)[0]:
            with self._status:
                self.returncode = int(self._status.readline())
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def communicate(self, timeout=None):
        with ThreadPoolExecutor(2) as readers, self.stdout, self.stderr:
            outputs = [readers.submit(stream.read) for stream in (self.stdout, self.stderr)]
            try:
                self.wait(timeout)
            finally:
                self.kill()  # Or after a timeout the readers would never end.
            return [output.result() for output in outputs]

    def send_signal(self, number):
        with suppress(psutil.NoSuchProcess):
            self._process.send_signal(number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stdout.close()
        self.stderr.close()
        self.wait()
