"""The `ariadne` command: parse, call a use case in `app`, render.

`_commands` is the table of commands, each loaded only when it runs. `_terminal` holds the global
flags and everything that prints.
"""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from ariadne_kit.errors import AriadneError, ExitCode

from ._terminal import terminal

_BROKEN_PIPE = 141


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    try:
        code = _dispatch(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = _BROKEN_PIPE
    sys.exit(code)


def solver_main() -> NoReturn:
    main(["solver", *sys.argv[1:]])


def _dispatch(arguments: list[str]) -> int:
    try:
        arguments = terminal.take_global_flags(arguments)
        if sys.platform == "win32":
            raise AriadneError(
                "PLATFORM_UNSUPPORTED", "Windows is not supported.", correction="Use WSL."
            )
        from ._commands import run_command_line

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
