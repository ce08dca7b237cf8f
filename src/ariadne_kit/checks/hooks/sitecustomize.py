"""Makes pytest and unittest report each test, in whichever Python process first runs either.

Python imports a copy of this file as it starts, because the copy's folder is first on PYTHONPATH.
That Python is the project's, so this needs only version 3.8 and the standard library.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow every Python process of the check.
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(__file__)
_FOLDER = os.path.dirname(_HERE)
_NODE_OPTION = f'--require "{_FOLDER}/preload.cjs"'


class _HookReport:
    """The report of the outermost runner. A runner that a test starts has none."""

    is_open = False

    def __init__(self, runner: str) -> None:
        import json

        _HookReport.is_open = True
        with open(os.path.join(_FOLDER, "settings.json")) as file:
            settings = json.load(file)
        self.complete: bool = settings["complete"]
        self.only = {os.fsdecode(f.encode(errors="surrogateescape")) for f in settings["only"]}
        self._path = os.path.join(_FOLDER, "reports", f"{os.urandom(8).hex()}.{runner}")
        # Tests replace these functions with fakes, so the real ones are kept.
        self._tools = (json.JSONEncoder(ensure_ascii=False).encode, os.open, os.write, os.close)
        self._root = os.getcwd() + os.sep
        # The tests get the environment that they would have without Ariadne.
        for name in ("PYTHONPATH", "PATH"):
            kept = [each for each in os.environ.pop(name, "").split(":") if _FOLDER not in each]
            if any(kept):
                os.environ[name] = ":".join(kept)
        if options := os.environ.pop("NODE_OPTIONS", "").replace(_NODE_OPTION, "").strip():
            os.environ["NODE_OPTIONS"] = options

    def write(self, event: str, **fields: object) -> None:
        encode, open_file, write, close = self._tools
        descriptor = open_file(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        for key in {"file", "folder"} & set(fields):  # An id must not depend on the locale.
            fields[key] = os.fsencode(str(fields[key])).decode(errors="replace")
        write(descriptor, f"{encode({'event': event, **fields})}\n".encode(errors="replace"))
        close(descriptor)

    def end(self) -> None:
        if self.complete:
            import re

            for name, file in _judging_functions():
                inside = file[len(self._root) :] if file.startswith(self._root) else ""
                # Test helpers may patch the runner, and so may installed plugins.
                if inside and not re.search(r"(?:\b|_|conf|py|unit)test|-packages/", inside):
                    self.write("rigged", name=name, file=file)
        self.write("end")
        _HookReport.is_open = False


def _judging_functions() -> list[tuple[str, str]]:
    """The functions that decide whether a test passes, each with the file that defines it now."""
    found = []
    for module, owner, prefixes in (
        ("unittest.case", "TestCase", ("assert", "fail", "run", "_call", "__call__")),
        ("unittest.case", "_Outcome", ("testPartExecutor",)),
        ("unittest.mock", "NonCallableMock", ("assert",)),
        ("pytest", "", ("approx", "raises", "warns", "fail")),
        ("_pytest.python", "Function", ("runtest",)),
        ("_pytest.reports", "TestReport", ("from_item_and_call", "__init__")),
        ("_pytest.runner", "CallInfo", ("from_call",)),
    ):
        holder = sys.modules.get(module)
        holder = getattr(holder, owner, None) if owner else holder
        for name, function in getattr(holder, "__dict__", {}).items():
            code = getattr(getattr(function, "__func__", function), "__code__", None)
            if code and name.startswith(prefixes):
                found.append((f"{owner or module}.{name}", os.path.abspath(code.co_filename)))
    return found


class _PytestPlugin:
    def __init__(self) -> None:
        self._report = _HookReport("pytest")
        self._root = ""
        self._stopped = False

    def pytest_sessionstart(self, session: Any) -> None:
        self._root = str(session.config.rootdir)
        self._report.write("start")
        here = os.getcwd() + os.sep
        files = [f for f in sorted(self._report.only) if f.startswith(here) and f.endswith(".py")]
        if files and all(map(os.path.isfile, files)):
            session.config.args = files

    def pytest_configure(self, config: Any) -> None:
        if self._report.complete:
            config.option.maxfail = 0
            config.option.continue_on_collection_errors = True

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if only := self._report.only:
            items[:] = [item for item in items if os.path.realpath(item.fspath) in only]

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._report.write("error", file=self._place(report)[0], message=report.longreprtext)
        elif report.skipped:
            self._report.write("test", file=self._place(report)[0], name="*", status="skipped")

    def pytest_runtest_logreport(self, report: Any) -> None:
        is_whole_test = report.when == "call" and not hasattr(report, "context")
        if report.failed or report.skipped or (report.passed and is_whole_test):
            file, name = self._place(report)
            crash = getattr(report.longrepr, "reprcrash", None)
            self._report.write(
                "test",
                file=file,
                name=name,
                status=report.outcome,
                message=crash.message if crash else report.longreprtext if report.failed else "",
                in_source=str(report.location[2]).startswith("[doctest]"),
            )

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        self._stopped = excinfo.typename == "Exit"  # Some code has called `pytest.exit`.

    def pytest_sessionfinish(self) -> None:
        if not self._stopped:
            self._report.end()

    def _place(self, report: Any) -> tuple[str, str]:
        file, _, name = report.nodeid.partition("::")
        return os.path.join(self._root, file), name


def _hook_pytest(config: Any) -> None:
    create = config.PytestPluginManager.__init__

    def create_with_plugin(manager: Any) -> None:
        create(manager)
        if not _HookReport.is_open:
            manager.register(_PytestPlugin())

    config.PytestPluginManager.__init__ = create_with_plugin


class _UnittestListener:
    """Hears what a suite tells its result object, whichever runner made that object."""

    def __init__(self, unittest: Any) -> None:
        self._unittest = unittest
        self._folder = os.getcwd()
        self.report = _HookReport("unittest")
        self.report.write("start")

    def listen_to(self, result: Any) -> None:
        for method, status in (
            ("addSuccess", "passed"),
            ("addFailure", "failed"),
            ("addError", "failed"),
            ("addSubTest", "failed"),
            ("addUnexpectedSuccess", "failed"),
            ("addSkip", "skipped"),
            ("addExpectedFailure", "skipped"),
        ):
            if hasattr(result, method):
                setattr(result, method, self._hearing(getattr(result, method), method, status))
        if self.report.complete:
            result.failfast = False

    def narrow(self, suite: Any) -> None:
        def is_wanted(test: Any) -> bool:
            if isinstance(test, self._unittest.BaseTestSuite):
                self.narrow(test)
                return True
            return _file_of(test) in self.report.only or _is_load_error(test)

        if self.report.only:
            suite._tests = list(filter(is_wanted, suite._tests))

    def _hearing(self, add: Any, method: str, status: str) -> Any:
        def hear(test: Any, *details: Any, **named: Any) -> Any:
            detail = details[-1] if details else None
            if method != "addSubTest" or detail:
                self._write(getattr(test, "test_case", test), status, detail)
            return add(test, *details, **named)

        return hear

    def _write(self, test: Any, status: str, detail: Any) -> None:
        message = f"{detail[0].__name__}: {detail[1]}" if isinstance(detail, tuple) else ""
        if _is_load_error(test):
            self.report.write("error", name=test._testMethodName, message=message)
            return
        file = _file_of(test)
        script = os.path.splitext(os.path.basename(file))[0]
        self.report.write(
            "test",
            folder=self._folder,
            file=file,
            name=test.id().replace("__main__", script, 1),
            status=status,
            message=message,
            in_source=type(test).__module__ == "doctest",
        )


def _is_load_error(test: Any) -> bool:
    return type(test).__name__ == "_FailedTest"


def _file_of(test: Any) -> str:
    module = type(test).__module__
    if module.partition(".")[0] in ("unittest", "doctest"):
        return ""
    file = getattr(sys.modules.get(module), "__file__", None)
    return os.path.realpath(file) if file else ""


def _hook_unittest(unittest: Any) -> None:
    load, run = unittest.TestProgram.createTests, unittest.BaseTestSuite.__call__
    loading: list[_UnittestListener] = []

    def load_with_report(program: Any, *arguments: Any, **named: Any) -> None:
        # Begun this early, a report also tells of code that ends the process as it is imported.
        if not _HookReport.is_open:
            loading.append(_UnittestListener(unittest))
        load(program, *arguments, **named)

    def run_with_report(suite: Any, result: Any, *arguments: Any, **named: Any) -> Any:
        if _HookReport.is_open and not loading:
            return run(suite, result, *arguments, **named)
        listener = loading.pop() if loading else _UnittestListener(unittest)
        listener.narrow(suite)
        listener.listen_to(result)
        returned = run(suite, result, *arguments, **named)
        listener.report.end()
        return returned

    unittest.TestProgram.createTests = load_with_report
    unittest.BaseTestSuite.__call__ = run_with_report


class _AfterImport:
    """An import finder that finds nothing itself, and hooks a runner once it is imported."""

    def __init__(self) -> None:
        self._hooks = {"_pytest.config": _hook_pytest, "unittest": _hook_unittest}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._hooks:
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec: Any = next(filter(None, (each.find_spec(name, path) for each in others)), None)
        if spec and hasattr(spec.loader, "path"):  # Such a loader serves this one file.
            execute = spec.loader.exec_module

            def execute_and_hook(module: Any) -> None:
                execute(module)
                self._hooks[name](module)

            spec.loader.exec_module = execute_and_hook
        return spec


def _start() -> None:
    sys.meta_path.insert(0, _AfterImport())
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # The file of this name that Python would have loaded, if any.
    except ImportError:
        sys.modules[__name__] = own


if __name__ == "sitecustomize":
    _start()
