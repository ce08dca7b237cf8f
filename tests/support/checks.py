"""Runs checks with real runners, and the tests that every runner must pass."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import trio

from ariadne_kit.app.run.requests import lone_request
from ariadne_kit.app.run.sealing import Sealer
from ariadne_kit.attempt import run_attempt
from ariadne_kit.checks.listening import Listener
from ariadne_kit.checks.recognition import files_in, recognise, tests_only as only_the_tests
from ariadne_kit.project.config import AgentConfig, Shell, load_project
from ariadne_kit.runtime import open_actor, open_runtime

ENVIRONMENT = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def listen(root, spec, *, complete=False):
    """What a command's runners report, and how the command ended."""
    spec = Shell(spec) if isinstance(spec, str) else spec
    found = recognise(spec, files_in(root))
    started = only_the_tests(spec, files_in(root)) if complete else spec
    listener = Listener(started, found, root, ENVIRONMENT)
    try:
        listener.install(complete=complete)
        ended = subprocess.run(
            listener.spec.argv,
            cwd=root,
            env={**ENVIRONMENT, **listener.variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        print(ended.stdout, ended.stderr)
        return listener.read(str), ended
    finally:
        listener.close()


def statuses(heard):
    return {case.id: case.status for case in heard.cases}


def trial(project, task_id, script):
    """The record of one sealed attempt, in this process, by an agent that runs `script`."""

    async def attempt():
        loaded = load_project(project.root)
        agent = AgentConfig(command=Shell(script), output="text")
        async with open_runtime():
            request = await lone_request(Sealer(loaded), loaded.tasks[task_id], agent=agent)
            async with open_actor("trial", winds_down=True):
                return await run_attempt(request)

    return trio.run(attempt)


@dataclass
class Sample:
    """A project with two test files. The first has a test that fails and one that is skipped."""

    runner: str
    command: str
    files: dict[str, str]
    expected: dict[str, str]
    fail_fast: str
    """The command, such that it stops at the first failure."""
    second: str
    """The second test file, whose one test is the last of `expected`."""
    code: str
    """The source file that the first test file uses."""
    exits: str
    """What makes that file end the process with 0 as it is loaded."""


class RunnerContract:
    """A subclass has the fixtures `sample` and `root`, the folder that holds it."""

    def test_names_each_test(self, sample, root):
        heard, ended = listen(root, sample.command)
        assert statuses(heard) == sample.expected
        assert (heard.runners, heard.errors, heard.unfinished) == ([sample.runner], [], False)
        assert recognise(Shell(sample.command), files_in(root)).runners == (sample.runner,)
        (failure,) = (case for case in heard.cases if case.status == "failed")
        assert "wrong sum" in failure.message
        assert ended.returncode != 0
        assert "wrong sum" in ended.stdout + ended.stderr
        assert '{"' not in ended.stdout

    def test_a_complete_run_goes_on_after_a_failure(self, sample, root):
        assert statuses(listen(root, sample.fail_fast, complete=True)[0]) == sample.expected

    def test_is_narrowed_to_files(self, sample, root):
        heard, ended = listen(root, Shell(sample.command, only=(sample.second,)))
        assert list(statuses(heard).items()) == list(sample.expected.items())[-1:]
        assert ended.returncode == 0

    def test_code_that_does_not_build_fails_no_test(self, sample, root):
        write(root, {sample.code: "this is ) not ( code\n"})
        heard, ended = listen(root, sample.command, complete=True)
        assert ended.returncode != 0
        assert heard.errors or (heard.unfinished and not heard.cases)
        assert list(statuses(heard)) in ([], list(sample.expected)[-1:])

    def test_exiting_early_passes_no_test(self, sample, root):
        write(root, {sample.code: sample.exits})
        heard, _ = listen(root, sample.command, complete=True)
        passed = [case.id for case in heard.cases if case.status == "passed"]
        assert passed in ([], list(sample.expected)[-1:])
        assert heard.unfinished or heard.errors or heard.silent
