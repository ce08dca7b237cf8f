"""A real `dask scheduler` and `dask worker`s, each a process of its own on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.processes import wait_until

DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


class DaskCluster:
    """Every worker has a folder of its own. Leaving the block ends all that it started."""

    def __init__(self, folder, *, protocol="tcp", env=None):
        self.folder = Path(folder)
        self.env = {**os.environ, **(env or {})}
        self.workers = {}
        self._processes = []
        self._file = self.folder / "scheduler.json"
        options = ["--port=0", f"--protocol={protocol}", f"--scheduler-file={self._file}"]
        self.scheduler = self._start("scheduler", ["scheduler", *options], self.without_ariadne())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()

    @property
    def address(self):
        def written():
            assert self.scheduler.poll() is None, self.log("scheduler")
            text = self._file.read_text() if self._file.exists() else ""
            return text.rstrip().endswith("}") and json.loads(text)["address"]

        self._address = getattr(self, "_address", None) or wait_until(written)
        return self._address

    def add_workers(self, *names, slots=2, env=None, options=()):
        for name in names:
            settings = [f"--name={name}", f"--nthreads={slots}", "--no-nanny", "--memory-limit=0"]
            arguments = ["worker", self.address, *settings, *options]
            self.workers[name] = self._start(name, arguments, env or {})
        for name in names:
            wait_until(lambda name=name: "Registered to" in self.log(name))

    def without_ariadne(self):
        """Variables for a Python that has Dask alone."""
        folder = self.folder / "bare"
        folder.mkdir(exist_ok=True)
        (folder / "sitecustomize.py").write_text(
            "import os, sys\n"
            "sys.path[:] = [p for p in sys.path if not os.path.isdir(f'{p}/ariadne_kit')]\n"
        )
        return {"PYTHONPATH": str(folder)}

    def stop_worker(self, name):
        self.workers[name].terminate()
        self.workers[name].wait(60)

    def log(self, name):
        return (self.folder / name / "log").read_text()

    def _start(self, name, arguments, env):
        home = self.folder / name
        home.mkdir(exist_ok=True)
        env = {**self.env, "TMPDIR": str(home), "WORKER": name, **env}
        with (home / "log").open("w") as log:
            process = subprocess.Popen(
                [*DASK, *arguments, *LOOPBACK],
                cwd=home,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._processes.append(process)
        return process
