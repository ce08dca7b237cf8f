"""Runs `ariadne` in a fork of a process that has already imported it.

Imports are most of what a short command costs, and the tests run thousands. A fork is still a real
process, with its own session, folder, environment and exit code. `Project.start` always starts
from cold, and so does everything when ARIADNE_TEST_COLD is set.
"""

import gc
import importlib
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

# Python and our libraries read these as they are imported, so a fork could not take new values.
_READ_AT_IMPORT = ("PYTHON", "LANG", "LC_", "TZ", "TMP", "HOME", "XDG_", "GIT_CONFIG", "SSL_")
_PACKAGES = ("cli.commands", "app", "attempt", "benchmark", "reports", "views", "documents")
_OTHERS = (
    *("pygit2", "wcmatch.glob", "rich.console", "rich.live", "rich.table"),
    *("ariadne_kit.cli.display", "ariadne_kit.cli.running", "ariadne_kit.cli.answers"),
    "ariadne_kit.cli.setting_up",
)
_SECONDS = 100


def _fixed_part(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_IMPORT)}


class WarmAriadne:
    def __init__(self, env):
        self._env = env
        self._server = None
        self._busy = threading.Lock()

    def suits(self, env):
        return _fixed_part(env) == _fixed_part(self._env)

    def run(self, arguments, cwd, env):
        """The exit code and both outputs, or None if this command needs a cold start."""
        if not self.suits(env) or not self._busy.acquire(blocking=False):
            return None
        try:
            with tempfile.TemporaryDirectory() as folder:
                outputs = [Path(folder, "stdout"), Path(folder, "stderr")]
                code = self._ask([list(arguments), cwd, env, outputs])
                return code, *(path.read_text() for path in outputs)
        finally:
            self._busy.release()

    def close(self):
        if self._server:
            self._server.communicate()
            self._server = None

    def detach(self, request):
        """Start a command without waiting for it. `Forked` says what the request holds."""
        with self._busy:
            self._send(request)

    def _send(self, request):
        self._server = server = self._server or subprocess.Popen(
            [sys.executable, "-P", __file__],
            env=self._env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        print(json.dumps(request, default=os.fspath), file=server.stdin, flush=True)
        return server

    def _ask(self, request):
        server = self._send(request)
        try:
            answer = server.stdout.readline()
            assert answer != "timeout\n", f"{request[0]} took more than {_SECONDS} s"
            return int(answer)
        except BaseException:  # Such as the test's own timeout. The next test must not get this.
            server.terminate()
            self.close()
            raise


def _serve():
    """Returns only in a fork, with the request that it is to carry out."""
    for line in sys.stdin:
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)  # A detached command's parent may have ended.
        request = json.loads(line)
        if not (pid := os.fork()):
            return _detached(request) if request[4:] else request
        if request[4:]:
            continue

        def give_up(*_, pid=pid):
            os.kill(pid, signal.SIGKILL)
            print("timeout", flush=True)
            os._exit(1)

        for number in (signal.SIGALRM, signal.SIGTERM):
            signal.signal(number, give_up)
        signal.alarm(_SECONDS)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        signal.alarm(0)
        for number in (signal.SIGALRM, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        print(code, flush=True)
    os._exit(0)


def _detached(request):
    """Forks again. The parent stays to write the command's id, and then its exit code."""
    *command, status = request
    for descriptor in (0, 1):  # The server's own pipes must close when it ends.
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    if not (pid := os.fork()):
        return command
    with suppress(BrokenPipeError), open(status, "w") as file:
        print(pid, file=file, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), file=file)
    os._exit(0)


def _main():
    for name in _PACKAGES:
        package = importlib.import_module(f"ariadne_kit.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if "cluster" not in module.name:  # Dask is slow to fork, and few tests need it.
                importlib.import_module(module.name)
    for name in _OTHERS:
        importlib.import_module(name)
    gc.freeze()
    arguments, cwd, env, outputs = _serve()
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate([os.devnull, *outputs]):
        with open(path, "w" if descriptor else "r") as file:
            os.dup2(file.fileno(), descriptor)
    sys.stderr = os.fdopen(2, "w", buffering=1)  # The old one may believe that it can seek.
    sys.argv[1:] = arguments
    importlib.import_module("ariadne_kit.cli").main()


if __name__ == "__main__":
    _main()
