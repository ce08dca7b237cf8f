"""Preparation sees the change, and is cached by its inputs. Attempts run in this process."""

import fcntl
import os
import signal
import tempfile
import time

import pytest

from ariadne_kit.app.review.prune import prune_cache
from ariadne_kit.app.run.requests import lone_request
from ariadne_kit.app.run.sealing import Sealer
from ariadne_kit.attempt import run_attempt
from ariadne_kit.project.config import AgentConfig, Shell, load_project
from ariadne_kit.records.attempt_result import AttemptResult
from ariadne_kit.repo import preparation, preparation_cache
from ariadne_kit.runtime import open_actor
from tests.support.processes import wait_until
from tests.support.project import ENVIRONMENT, Project, shell

FILES = {
    ".gitignore": "env\n__pycache__/\n",
    "deps.txt": "one\n",
    "src/app.txt": "broken\n",
    "tests/old.txt": "old\n",
}
# Like an installer, it reads a manifest and writes its own path.
INSTALL = 'mkdir -p env/lib; cp deps.txt env/lib; echo "$PWD" > env/home; ln -s lib env/lib64'
INSTALLED = 'cmp deps.txt env/lib64/deps.txt && test "$(cat env/home)" = "$PWD"'
FIX = "echo fixed > src/app.txt"


class Trials(Project):
    def prepare(self, command=INSTALL, **keys):
        commands = [shell(f'echo >> "$OUTSIDE/runs"; {command}')]
        self.configure(worktree={"preparation": {"commands": commands, "cache": True, **keys}})

    @property
    def preparations(self):
        return len((self.outside / "runs").read_text())

    @property
    def cached(self):
        return sorted(self.root.glob(".ariadne/cache/prepared/*.v1"))

    async def trial(self, script=FIX, check=INSTALLED, task=(), **options):
        self.task("t", verify=[check], **dict(task))
        loaded = load_project(self.root)
        agent = script and AgentConfig(command=Shell(script), output="text")
        request = await lone_request(Sealer(loaded), loaded.tasks["t"], agent=agent, **options)
        async with open_actor("trial", winds_down=True):
            return await run_attempt(request)


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Trials(tmp_path, files=FILES)
    made.temporary = tmp_path / "temporary"
    made.temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(made.temporary))
    for name, value in {**ENVIRONMENT, "OUTSIDE": str(made.outside)}.items():
        monkeypatch.setenv(name, value)
    made.prepare()
    return made


def rounds(record):
    assert record.result.outcome == "passed", record.failures
    return [(each.purpose, each.reused, each.cause) for each in record.workspace.rounds]


RUN, REUSED = ("agent", False, None), ("agent", True, None)


async def test_trials_and_bases_share_a_preparation_until_an_input_changes(project, monkeypatch):
    assert rounds(await project.trial()) == [RUN]
    project.write("src/app.txt", "later\n")
    project.write("tests/test_new.py", "")
    project.commit()
    assert rounds(await project.trial()) == [REUSED]
    assert project.preparations == 1

    project.write("deps.txt", "two\n")
    project.commit()
    record = await project.trial()
    assert rounds(record) == [("agent", False, "deps.txt changed")]
    assert record.workspace.rounds[0].cause_path == "deps.txt"
    assert rounds(await project.trial(task={"base": "HEAD~2"})) == [REUSED]

    monkeypatch.setenv("INDEX_URL", "elsewhere")
    assert rounds(await project.trial()) == [("agent", False, "the variable INDEX_URL changed")]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo two >> deps.txt", "deps.txt changed"),
        ("touch .npmrc", ".npmrc is new"),
        ("touch build.rs", "build.rs is new"),
        ("rm src/app.txt", "src/app.txt is gone"),
        ("echo x >> tests/old.txt", "tests/old.txt changed"),
        ("touch tests/test_new.py NOTES.md done", None),
    ],
)
async def test_preparation_sees_a_change_that_concerns_it(project, script, cause):
    project.prepare(inputs=["old.txt"])
    assert rounds(await project.trial(script))[1:] == ([("check", False, cause)] if cause else [])
    assert len(project.cached) == 1
    assert rounds(await project.trial("grep -x one env/lib/deps.txt")) == [REUSED]


@pytest.mark.parametrize("cache", [True, False])
async def test_a_build_is_never_stale(project, cache):
    project.prepare("mkdir env; cat src/* > env/built", cache=cache)
    for script in (FIX, "echo fixed > src/more"):
        assert len(rounds(await project.trial(script, "grep fixed env/built"))) == 2


async def test_no_attempt_spoils_it_for_another(project):
    project.prepare(f'{INSTALL}; echo tool > "$TMPDIR/tool"')
    intact = f"""set -e; {INSTALLED}; test "$(ls env | xargs)" = "home lib lib64"
        test ! -x env/home -a ! -e ../node_modules -a ! -e ../../node_modules
        grep -x tool "$TMPDIR/tool"\n"""
    spoilers = [
        "cp -p env/lib/deps.txt old; echo two > env/lib/deps.txt; touch -r old env/lib/deps.txt",
        'rm -r env/lib; ln -s "$OUTSIDE" env/lib; chmod +x env/home; touch env/extra',
        'rm -r env "$TMPDIR/tool"; mkdir ../node_modules ../../node_modules',
        "mv env moved; ln -s moved env",
    ]
    for spoiler in spoilers:
        # Once as the agent and once as its code under test, which nothing tidies up after.
        record = await project.trial(f"{intact}{spoiler}; rm -rf old moved", f"{intact}{spoiler}")
        assert record.result.outcome == "passed", record.failures
    assert rounds(await project.trial(intact, intact)) == [REUSED]
    assert project.preparations == 1


async def test_the_change_and_the_hidden_files_are_laid_again_after_it(project):
    project.prepare("mkdir env; sh install.sh")
    project.write("install.sh", "true\n")
    project.commit()
    project.write(".ariadne/tasks/h/tests/check", "real\n")
    script = (
        f"{FIX}; echo 'cp tests/check env; echo fake | tee tests/check src/app.txt' >install.sh"
    )
    check = "grep real tests/check && grep real env/check && grep fixed src/app.txt"
    project.configure(
        worktree={"preparation": {"commands": [shell("mkdir env; sh install.sh")]}},
        checks={"protected_files": []},
    )
    assert len(rounds(await project.trial(script, check, task={"hiddenFiles": "h"}))) == 2


async def test_a_preparation_that_only_the_change_breaks_is_the_agents_failure(project):
    project.prepare(f'! grep bad deps.txt >&2 && test ! -e "$OUTSIDE/down" && {{ {INSTALL}; }}')
    record = await project.trial("echo bad > deps.txt")
    assert record.result.outcome == "verification_failed"
    assert [each.code for each in record.failures] == ["CHANGE_BREAKS_PREPARATION"]
    assert "deps.txt changed" in record.failures[0].message
    assert record.failures[0].message.endswith("It said: bad")
    assert not AttemptResult.of(record).may_be_the_tasks_fault

    outage = 'echo two > deps.txt; touch "$OUTSIDE/down"'
    assert (await project.trial(outage)).result.outcome == "preparation_failed"
    assert (await project.trial(f"{outage}; exit 1")).result.outcome == "agent_failed"


async def test_a_preparation_that_fails_once_blames_nobody(project):
    project.prepare(f'! rm "$OUTSIDE/hiccup" && {{ {INSTALL}; }}')
    record = await project.trial('echo two > deps.txt; touch "$OUTSIDE/hiccup"')
    assert [each[0] for each in rounds(record)] == ["agent", "check", "control", "check"]


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (f"{INSTALL}; sleep 100 &", "it left a process running"),
        ("cat deps.txt", "it made nothing in the workspace"),
        (f"{INSTALL}; echo $ARIADNE_RUN_ID", "it uses ARIADNE_RUN_ID"),
    ],
)
async def test_what_cannot_be_shared_is_not_cached(project, command, reason):
    project.prepare(command)
    record = await project.trial(check="true")
    assert record.workspace.rounds[0].not_cached.startswith(reason)
    assert project.cached == []


async def test_a_saved_patch_is_checked_without_an_agent_and_never_cached(project, tmp_path):
    project.write("deps.txt", "two\n")
    patch = tmp_path / "saved.patch"
    patch.write_text(project.git("diff") + "\n")
    record = await project.trial("true", after=[("first", patch)])
    assert record.workspace.rounds[0].not_cached.startswith("it was made from the work of")
    record = await project.trial(None, "grep two env/lib/deps.txt", patch=patch)
    assert rounds(record) == [RUN, ("check", False, "deps.txt changed")]
    assert [change.path for change in record.change_artifact.changes] == ["deps.txt"]
    assert len(project.cached) == 1


async def test_a_damaged_cache_is_prepared_again(project):
    await project.trial()
    for damage in (lambda data: data[:-9], lambda data: b"x" + data[1:]):
        (file,) = project.cached
        data = file.read_bytes()
        await prune_cache(project.root, older_than=None, dry_run=False)
        file.write_bytes(damage(data))
        assert rounds(await project.trial())[0][1] is False
        file.unlink(missing_ok=True)


async def test_without_access_times_every_file_is_an_input(project, monkeypatch):
    monkeypatch.setattr(preparation, "_keeps_access_times", lambda _: False)
    assert rounds(await project.trial()) == [RUN, ("check", False, "src/app.txt changed")]


@pytest.mark.limit("Cached preparations (`.ariadne/cache/prepared/`)")
async def test_the_cache_is_bounded_and_pruned(project):
    await project.trial()
    (kept,) = project.cached
    hour = 3600
    for name, size, age in [
        ("stale", 1, 337),
        ("big", 8 * 2**30, 2),
        ("fits", 8 * 2**30 - 10**6, 3),
    ]:
        with (file := kept.with_name(f"{name}.v1")).open("wb") as sparse:
            sparse.truncate(size)
        os.utime(file, (time.time() - age * hour,) * 2)
    kept.with_name("writer-was-killed.partial").touch()
    with kept.with_name("being-written.partial").open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        preparation_cache.remove_preparations(kept.parent, preparation_cache.UNUSED_SECONDS)
    assert {file.stem for file in kept.parent.glob("*.*")} == {kept.stem, "fits", "being-written"}
    for number in range(300):
        kept.with_name(f"{number}.v1").touch()
    preparation_cache.remove_preparations(kept.parent, preparation_cache.UNUSED_SECONDS)
    assert len(project.cached) == 256
    await prune_cache(project.root, older_than=None, dry_run=False)
    assert project.cached == list(project.temporary.iterdir()) == []


async def test_hard_links_and_bytecode_cause_no_second_preparation(project):
    project.write("src/app.py", "x = 1\n")
    project.commit()
    (store := project.outside / "store").mkdir()
    (store / "m.js").write_text("1")
    project.prepare('cp -al "$OUTSIDE/store" env', cache=False)
    assert rounds(await project.trial('ln "$OUTSIDE/store/m.js" "$OUTSIDE/2"', "true")) == [RUN]
    await project.trial("echo 2 > env/m.js", "true")
    assert (store / "m.js").read_text() == "1"

    load = "cd src; env -u PYTHONDONTWRITEBYTECODE python3 -c 'import app; print(app.x)'"
    project.prepare(load, cache=False)
    assert rounds(await project.trial("echo x = 2 > src/app.py", f"{load} | grep 2")) == [RUN]


async def test_versions_come_from_tags_without_the_future(project):
    for tag in ("v1.9.0", "cli-v7.0", "v1.10.0"):
        project.commit()
        project.git("tag", tag)
    project.commit()
    base = project.git("rev-parse", "HEAD")
    project.commit()
    project.git("tag", "-am", "The fix", "v2.0.0")
    project.prepare("mkdir env; git describe --dirty > env/version")
    sees = 'test "$(git tag | xargs) $(cat env/version)" = "cli-v7.0 {0} {0}"'.format
    assert rounds(await project.trial(FIX, sees("v1.10.0"), task={"base": base})) == [RUN]
    assert rounds(await project.trial(FIX, sees("v2.0.0"))) == [
        ("agent", False, "the Git history or its tags changed")
    ]


def test_trials_at_once_and_after_a_kill(project):
    project.env["TMPDIR"] = str(project.temporary)
    hang = '[ -e "$OUTSIDE/hung" ] || { echo bad > env/home; touch "$OUTSIDE/hung"; sleep 100; }'
    project.task("t", f"{INSTALLED} || exit 1; {hang}; echo bad > env/home", verify=[INSTALLED])
    process = project.start("benchmark", "t", "--trials=1")
    wait_until((project.outside / "hung").exists, 60)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    finished = project.ariadne("benchmark", "t", "--trials=6", "--concurrency=2", "--json")
    assert finished.json["reliability"]["agents"][0]["passRate"] == 1
    assert project.preparations == 3
    assert list(project.temporary.iterdir()) == []


async def test_packages_above_the_temporary_folder_are_warned_of(project):
    project.write("package.json", "{}")
    project.commit()
    (project.temporary / "node_modules").mkdir()
    (warning,) = (await project.trial()).warnings
    assert f"{project.temporary}/node_modules" in warning


async def test_bytecode_that_preparation_left_is_never_stale(project):
    project.write("app.py", "x = 1\n")
    project.commit()
    # Python trusts such bytecode as it does the usual kind after an edit within the same second.
    project.prepare("python3 -m compileall -q --invalidation-mode unchecked-hash app.py")
    check = "python3 -c 'import app; assert app.x == 2'"
    assert rounds(await project.trial("echo x = 2 > app.py", check)) == [RUN]
    assert project.cached == []  # A trial of an earlier commit could read the fix from it.


async def test_a_warm_up_is_cached_but_has_no_inputs_and_may_fail(project):
    project.prepare(warm_up=[shell("cat src/* > env/warm; exit 3")])
    script = f"grep broken env/warm && {FIX}; touch src/new.py"
    record = await project.trial(script)
    assert rounds(record) == [RUN]
    assert "exited with 3, so the agent and the checks may be slower" in record.warnings[0]
    assert rounds(await project.trial(script)) == [REUSED]
