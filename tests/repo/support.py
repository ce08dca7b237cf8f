"""Real repositories, and an attempt reduced to its workspace."""

import itertools
import os
import subprocess
from types import SimpleNamespace

from ariadne_kit.repo import InheritedResult, WorkspaceRequest, inspect_source, make_workspace
from ariadne_kit.repo.target import Target

_run_numbers = itertools.count(1)


def sh(folder, script):
    """Run a script as a person with a Git identity and no settings of their own."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_ALLOW_PROTOCOL": "file"}
    for role in ("AUTHOR", "COMMITTER"):
        environment |= {f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "test@example.com"}
    done = subprocess.run(
        ["/bin/sh", "-ec", script], cwd=folder, env=environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return os.fsdecode(done.stdout).strip()


def make_repository(folder, script="seq 100 > a.txt; echo b > b.txt"):
    folder.mkdir(parents=True, exist_ok=True)
    sh(folder, f"git init -q -b main --template=\n{script}\ngit add -A; git commit -qm first")
    return folder


async def open_workspace(root, task="task", strategy="worktree", **request):
    request = WorkspaceRequest(
        run_id=f"run-{next(_run_numbers)}",
        task_id=task,
        strategy=strategy,
        source=await inspect_source(root),
        **request,
    )
    return make_workspace(root, request)


async def attempt(root, agent, *, prepare=None, passed=True, **request):
    workspace = await open_workspace(root, **request)
    run_id = workspace.record.workspace_id.split("-", 1)[1]
    try:
        await workspace.create()
        if prepare:
            sh(workspace.path, prepare)
        before = await workspace.baseline(prepared=bool(prepare))
        sh(workspace.path, agent)
        after = await workspace.snapshot()
        difference = await workspace.compare(before, after)
        capture = await workspace.capture(
            before,
            after,
            root / ".ariadne" / "runs" / run_id,
            lambda data: data.replace(b"hunter22", b"[REDACTED]"),
        )
    finally:
        await workspace.close(passed=passed)
    artifact = capture.change_artifact
    revision = artifact and artifact.result_revision
    return SimpleNamespace(
        run_id=run_id,
        workspace=workspace,
        difference=difference,
        changes={change.path: change.change_type for change in difference.changes},
        forbidden=[change.path for change in difference.forbidden],
        shown=(root / capture.diff_artifact).read_bytes() if capture.diff_artifact else b"",
        artifact=artifact,
        revision=revision,
        warnings="\n".join(workspace.warnings),
        result=InheritedResult(
            task_id=request.get("task", "task"), run_id=run_id, result_revision=revision
        ),
    )


async def preflight(root, *attempts):
    head = sh(root, "git rev-parse HEAD")
    return await (await Target.open(root)).preflight(head, [each.result for each in attempts])


def files_in(root, revision):
    return sh(root, f"git ls-tree -rz --full-tree --name-only {revision}").split("\0")[:-1]


def worktree_count(root):
    return len(sh(root, "git worktree list").splitlines())


def hide_program(monkeypatch, tmp_path, name):
    """Put on PATH a copy of it that lacks one program."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for directory in ("/usr/bin", "/bin", "/usr/local/bin", "/opt/homebrew/bin"):
        for program in ("git", "cat", "grep", "seq", "sed", "uname", "touch"):
            source = os.path.join(directory, program)
            if program != name and os.path.exists(source) and not (folder / program).exists():
                (folder / program).symlink_to(source)
    monkeypatch.setenv("PATH", str(folder))
