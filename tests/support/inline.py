"""Runs `ariadne` in the test's own process, for a command that starts no attempt."""

import gc
import io
import os
from contextlib import chdir, redirect_stderr, redirect_stdout

import pytest

from ariadne_kit.cli import main
from ariadne_kit.cli.terminal import terminal


def run_inline(arguments, cwd, env):
    """The exit code and both outputs."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    thresholds = gc.get_threshold()
    with pytest.MonkeyPatch.context() as patch, chdir(cwd):
        for name in os.environ.keys() - env.keys():
            patch.delenv(name)
        for name, value in env.items():
            patch.setenv(name, value)
        patch.setattr(terminal, "__dict__", vars(type(terminal)()))
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ending:
            main([os.fspath(argument) for argument in arguments])
    gc.set_threshold(*thresholds)
    return ending.value.code, *(stream.buffer.getvalue().decode() for stream in (out, err))
