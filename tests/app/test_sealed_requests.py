"""A sealed request holds all that its attempt needs."""

import gc
import os
import re
import shutil
import subprocess
import time
from datetime import timedelta
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from ariadne_kit.app.review.prune import prune_cache
from ariadne_kit.app.run.requests import lone_request
from ariadne_kit.app.run.sealing import Sealer
from ariadne_kit.attempt import AttemptRequest, run_attempt
from ariadne_kit.attempt.findings import Findings
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import AgentConfig, Builtin, Shell, load_project
from ariadne_kit.records.attempt_result import AttemptResult
from ariadne_kit.runtime import open_actor
from tests.support.model_server import Call, ModelServer, Reply
from tests.support.project import ENVIRONMENT, Project

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 8\n"
OBJECT = "ab" * 32


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return Project(tmp_path)


async def request_of(root, script="true", **options):
    loaded = load_project(root)
    options = {"agent": AgentConfig(command=Shell(script)), **options}
    return await lone_request(Sealer(loaded), loaded.tasks["t"], **options)


async def attempt(request):
    async with open_actor("attempt", winds_down=True):
        return AttemptResult.of(await run_attempt(request))


def add_submodule(project, folder, path):
    folder.mkdir()
    script = "git init -q; echo inner > lib.txt; git add .; git commit -qm one"
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(folder), path)


def add_large_file(project):
    project.write(".gitattributes", "*.bin filter=lfs -text\n")
    project.write("data/big.bin", POINTER.format(OBJECT))
    project.commit()


async def test_it_runs_where_there_is_no_project(project, tmp_path):
    add_submodule(project, tmp_path / "library", "vendor/lib")
    project.write(".gitignore", ".env\n")
    project.write(".worktreeinclude", ".env\nanswers/\n")
    add_large_file(project)
    project.write(f".git/lfs/objects/ab/ab/{OBJECT}", "content\n")
    project.write(".env", "KEY=1\n")
    project.write("answers/check", "grep -x edited vendor/lib/lib.txt\n")
    project.task("t", verify=["sh check", "test -f .env -a -f first"], hiddenFiles="../../answers")
    patch = tmp_path / "first.patch"
    patch.write_text("diff --git a/first b/first\nnew file mode 100644\n")
    script = """set -e
        grep -x inner vendor/lib/lib.txt; grep -x content data/big.bin; grep KEY .env
        test ! -e answers -a -z "$(git status --porcelain)"; git fsck
        echo edited > vendor/lib/lib.txt"""
    request = await request_of(project.root, script, after=[("first", patch)])
    assert request.inputs == (await request_of(project.root, after=[("x", patch)])).inputs

    inputs, root = tmp_path / "inputs", tmp_path / "worker"
    inputs.mkdir()
    for file in request.inputs:
        shutil.copy(file, inputs)
    for folder in (project.root, tmp_path / "library"):
        shutil.rmtree(folder)
    sent = msgspec.json.decode(msgspec.json.encode(request), type=AttemptRequest)
    result = await attempt(sent.relocated(root=root, inputs=inputs))
    assert (result.outcome, result.changed_files) == ("passed", 1), result.failure
    assert "+edited" in next(root.rglob("changes.patch")).read_text()


async def test_missing_large_files_are_named_unless_pointers_will_do(project):
    add_large_file(project)
    project.task("t")
    with pytest.raises(AriadneError, match=r"data/big\.bin is stored with Git LFS"):
        await request_of(project.root)
    project.configure(worktree={"lfs": "pointers"})
    result = await attempt(await request_of(project.root, "grep sha256 data/big.bin"))
    assert result.outcome == "passed"


async def test_a_submodule_that_is_gone_from_head_is_still_filled(project, tmp_path):
    add_submodule(project, tmp_path / "library", "lib")
    project.commit()
    project.task("t", base=project.git("rev-parse", "HEAD"))
    project.git("rm", "-q", "lib")
    project.commit()
    result = await attempt(await request_of(project.root, "grep inner lib/lib.txt"))
    assert (result.outcome, result.warnings) == ("passed", ())

    shutil.rmtree(project.root / ".git/modules")
    result = await attempt(await request_of(project.root, "test -d lib"))
    assert result.outcome == "passed"
    assert "not initialised are empty: lib" in result.warnings[0]


async def test_an_agent_can_commit_without_an_identity_or_a_key(project):
    project.task("t")
    script = """printf '[commit]\\ngpgSign\\n[user]\\nuseConfigOnly\\n' > "$TMPDIR/.gitconfig"
        touch a; git add a; env -i PATH="$PATH" HOME="$TMPDIR" git commit -m a"""
    result = await attempt(await request_of(project.root, script))
    assert (result.outcome, result.changed_files) == ("passed", 1)


async def test_an_agent_that_edits_the_users_git_settings_does_not_reach_later_trials(
    project, monkeypatch
):
    settings, ignored = project.outside / "gitconfig", project.outside / "ignored"
    ignored.write_text("made\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    project.task("t")
    script = f"touch made; git config --global core.excludesFile {ignored}"
    sealer, agent = Sealer(load_project(project.root)), AgentConfig(command=Shell(script))
    for _ in range(2):
        result = await attempt(await lone_request(sealer, sealer.project.tasks["t"], agent=agent))
        assert (result.outcome, result.changed_files) == ("passed", 1)
    assert "excludesFile" in settings.read_text()


async def test_what_an_attempt_found_is_freed_without_the_garbage_collector(project):
    project.task("t", verify=["true"])
    request = await request_of(project.root, "touch made")
    gc.collect()
    gc.disable()
    try:
        assert (await attempt(request)).outcome == "passed"
        kept = [each for each in gc.get_objects() if type(each) is Findings]
    finally:
        gc.enable()
    assert not [each for each in kept if request in vars(each).values()]


async def test_a_project_in_a_subfolder(project):
    project.task("t", verify=["test -f hidden -a -f ../above -a ! -e .ariadne"], hiddenFiles="h")
    project.write(".ariadne/tasks/h/hidden", "")
    project.write("app/name-\udcff", "x")
    project.git("add", "-A")
    project.git("mv", ".ariadne", "ariadne.yml", "app")
    project.git("commit", "-qm", "move")
    result = await attempt(await request_of(project.root / "app", "touch ../above; rm name-*"))
    assert (result.outcome, result.changed_files) == ("passed", 2), result.failure


async def test_dependencies_that_conflict_are_named(project, tmp_path):
    project.task("t")
    layers = []
    for name in ("one", "two"):
        project.write("README.md", f"{name}\n")
        (tmp_path / name).write_text(project.git("diff") + "\n")
        layers.append((name, tmp_path / name))
    result = await attempt(await request_of(project.root, after=layers))
    assert result.outcome == "preparation_failed"
    assert "The change of two does not fit" in result.failure
    assert "README.md" in result.failure


async def test_a_read_only_task_is_not_blamed_for_its_hidden_files(project):
    project.write(".ariadne/tasks/h/README.md", "hidden\n")
    project.task("t", verify=["grep hidden README.md"], hiddenFiles="h", workspaceMode="read-only")
    request = await request_of(project.root, agent=None)
    assert (await attempt(request)).outcome == "passed"
    request = await request_of(project.root, agent=None)
    writing = replace(request, task=replace(request.task, verify=(Shell("touch made"),)))
    assert (await attempt(writing)).failed_policies == ("workspace.read-only",)


async def test_the_built_in_agent_is_refused_a_protected_file(project):
    project.task("t", verify=["test ! -e conftest.py -a -e test_new.py"])
    paths = ("conftest.py", "test_new.py")
    calls = [Call("write_file", {"path": path, "content": "x"}) for path in paths]
    with ModelServer([Reply(calls=calls), Reply(text="Done.")]) as server:
        builtin = Builtin("openai", "scripted", base_url=server.base_url("openai"))
        result = await attempt(await request_of(project.root, agent=AgentConfig(builtin=builtin)))
    assert result.outcome == "passed", result.failure
    assert "The agent was stopped from changing conftest.py." in result.warnings


@pytest.mark.limit("Cached inputs of sealed trials (`.ariadne/cache/sealed/`)")
async def test_cached_inputs_expire_and_are_pruned_but_never_while_in_use(project):
    project.task("t")
    cache = project.root / ".ariadne/cache/sealed"
    cache.mkdir(parents=True)
    for name, days in (("old", 14.01), ("recent", 13.99)):
        (cache / name).write_text("12345")
        os.utime(cache / name, (time.time() - days * 86_400,) * 2)
    loaded = load_project(project.root)
    sealer = Sealer(loaded)
    seal = await sealer.seal(loaded.tasks["t"])
    assert await prune_cache(project.root, older_than=None, dry_run=False) == 0
    assert set(cache.iterdir()) == {cache / "recent", *seal.files}

    del sealer
    gc.collect()
    assert await prune_cache(project.root, older_than=timedelta(days=1), dry_run=True) == 5
    assert await prune_cache(project.root, older_than=timedelta(days=1), dry_run=False) == 5
    assert set(cache.iterdir()) == set(seal.files)
    await prune_cache(project.root, older_than=None, dry_run=False)
    assert list(cache.iterdir()) == []
    assert (await attempt(await request_of(project.root))).outcome == "passed"


@pytest.mark.parametrize("page", ["workspaces.md", "sealing.md", "preparation.md"])
def test_the_manuals_samples_load(project, page):
    project.task("t")
    text = (Path(__file__).parents[2] / "docs/reference" / page).read_text()
    samples = re.findall(r"^```yaml\n(.*?)^```", text, re.S | re.M)
    head = "version: 5\nagent: {command: {kind: shell, command: 'true'}}\n"
    project.write("ariadne.yml", head)
    default = load_project(project.root).config
    assert samples
    for sample in samples:
        project.write("ariadne.yml", head + sample)
        assert load_project(project.root).config != default
