"""Running a shell command."""

import shutil
from typing import Annotated

from msgspec import Meta, structs

from ariadne_kit.runtime import CommandResult, current_actor, open_nursery, run_command as watch

from .._definitions import define_tool
from .._loops import under_trio
from .._tools import ToolContext, ToolError, ToolOutput
from .guard import review_command

_DEFAULT_SECONDS = 120
_LONGEST_SECONDS = 3_600
_HEAD_BYTES = 8_000
_TAIL_BYTES = 16_000
# Nobody is there to page, type a password or close an editor.
UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "NO_COLOR": "1",
    "TERM": "dumb",
}


class _BoundedOutput:
    """The start and end of an output. No secret is masked: the model must see code as it is."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    def write(self, chunk: bytes) -> None:
        self._kept += chunk
        if (excess := len(self._kept) - _HEAD_BYTES - _TAIL_BYTES) > 0:
            del self._kept[_HEAD_BYTES : _HEAD_BYTES + excess]
            self._dropped += excess

    def text(self) -> str:
        gap = b"\n[%d bytes left out]\n" % self._dropped if self._dropped else b""
        return (self._kept[:_HEAD_BYTES] + gap + self._kept[_HEAD_BYTES:]).decode(errors="replace")


async def _watched(
    line: str, timeout: float, output: _BoundedOutput, context: ToolContext
) -> CommandResult:
    # One pipe, so that errors keep their place among the rest of the output.
    argv = [shutil.which("bash") or "/bin/sh", "-c", f"exec 2>&1; {line}"]
    command = context._command(argv, timeout=timeout, grace=context.policy.grace)
    run, write, results = context._of_run.run(current_actor), output.write, []
    name = current_actor().address.removeprefix(f"{run.address}/") + "/command"

    async def follow() -> None:
        result = await watch(
            name, command, stdout=write, stderr=write, display=line, leftovers=context._leftovers
        )
        results.append(result)

    # The watcher has its address and its cancellation from the tool call, but the run as its
    # parent: a server that it starts in the background must outlive the call.
    async with open_nursery() as nursery:
        context._of_run.run(nursery.start_soon, follow)
    return results[0]


@under_trio
async def _run_command(
    context: ToolContext,
    command: str,
    timeout_seconds: Annotated[float, Meta(gt=0, le=_LONGEST_SECONDS)] = _DEFAULT_SECONDS,
) -> ToolOutput:
    """Run a shell command in the workspace, without input. Each call starts a fresh shell.

    To keep a server running until you finish, end the command with `> FILE 2>&1 &`.
    """
    output = _BoundedOutput()
    result = await _watched(command, timeout_seconds, output, context)
    if result.spawn_error:
        raise ToolError(f"The command could not start: {result.spawn_error}.")
    if result.timed_out:
        ending = f"Timed out after {timeout_seconds:g} s and was ended."
    elif result.interrupted:
        ending = "Interrupted after it had started."
    elif result.signal:
        ending = f"Ended by {result.signal}."
    else:
        ending = f"Exit code {result.exit_code}."
    text = f"{output.text().rstrip()}\n[{ending}]".lstrip("\n")
    return ToolOutput(text, is_error=not result.succeeded, exit_code=result.exit_code)


run_command = structs.replace(
    define_tool(_run_command, name="run_command", category="shell"),
    _review=lambda args, context: review_command(args["command"], context),
    _command_argument="command",
)
