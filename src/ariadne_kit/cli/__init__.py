"""The `ariadne` command: parse, call a use case in `app`, render.

`commands` is the table of commands, each loaded only when it runs. `terminal` holds the global
flags and everything that prints.
"""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from ariadne_kit.errors import AriadneError, ExitCode

from .terminal import terminal

_BROKEN_PIPE = 141


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if arguments is None:
        _restart_unless_utf8()
    # Imports make some 90,000 lasting objects, and a megabyte of garbage. This scans each once.
    gc.set_threshold(4_000, 40)
    atexit.register(gc.freeze)  # Python's last collections would take a tenth of a short command.
    _open_standard_streams()
    try:
        code = _dispatch(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except OSError as error:
        terminal.give_up_stdout(error)
        code = _BROKEN_PIPE if isinstance(error, BrokenPipeError) else ExitCode.INTERNAL
    sys.exit(code)


def _restart_unless_utf8() -> None:
    """Tasks are UTF-8, and their text goes into paths, variables and output, whatever the locale.

    Python chooses its encoding as it starts. A flag, unlike a variable, does not reach the agent.
    """
    if sys.getfilesystemencoding() != "utf-8" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def _open_standard_streams() -> None:
    """A service manager may start us with one closed. A record must not get its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode))


def _check_folder() -> None:
    try:
        os.getcwd()
    except FileNotFoundError:
        raise AriadneError(
            "FOLDER_GONE",
            "The current folder has been deleted.",
            correction="Change to the project's root, and try again.",
        ) from None


def solver_main() -> NoReturn:
    _restart_unless_utf8()
    main(["solver", *sys.argv[1:]])


def _dispatch(arguments: list[str]) -> int:
    try:
        arguments = terminal.take_global_flags(arguments)
        if sys.platform == "win32":
            raise AriadneError(
                "PLATFORM_UNSUPPORTED", "Windows is not supported.", correction="Use WSL."
            )
        _check_folder()
        from .commands import run_command_line

        return run_command_line(arguments)
    except BrokenPipeError:
        raise
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    except Exception as error:
        if terminal.verbose and not isinstance(error, AriadneError):
            import traceback

            traceback.print_exc()
        failure = AriadneError.of(error)
        terminal.error(failure)
        return failure.exit_code
