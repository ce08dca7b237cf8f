"""An agent is a whole set-up: `extends`, `env`, `files`, and the instructions that it finds."""

import hashlib
import json

import pytest
from msgspec.structs import replace

from ariadne_kit.app.run.benchmarks import launch_benchmark
from ariadne_kit.app.run.identities import survey_setups
from ariadne_kit.app.run.setups import Setups
from ariadne_kit.benchmark.identity import differences, identity_of
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import load_config, load_project
from ariadne_kit.project.masking import masked_variables
from ariadne_kit.project.plan import Overrides
from ariadne_kit.records.events import Measurement
from ariadne_kit.repo.overlay import LaidOverlay, Overlay, PastFile
from ariadne_kit.runtime import Redactor
from tests.benchmark.scripted import BOTH, Bench, agents_of
from tests.support import early_stops
from tests.support.project import shell

LOOK = """
{ git status --short; git describe; echo "$MODE"; cat AGENTS.md CLAUDE.md; find . -name '*.md'; } \
    > "$OUTSIDE/$ARIADNE_AGENT" 2>/dev/null
git cat-file --batch-all-objects --batch | grep -ax old >> "$OUTSIDE/$ARIADNE_AGENT"
git fsck --no-progress >> "$OUTSIDE/$ARIADNE_AGENT" 2>&1
git stash -qu; cat AGENTS.md > "$OUTSIDE/$ARIADNE_AGENT-stashed"; echo more >> AGENTS.md; touch done
"""
UNTOUCHED = 'test -f done -a -z "$MODE" -a -f .claude/old.md && test "$(cat AGENTS.md)" = old'


def agents_in(folder, text):
    (folder / "ariadne.yml").write_text(f"version: 5\nagents:\n{text}")
    return load_config(folder)[1].agents


def test_an_agent_starts_from_the_keys_of_the_one_that_it_extends(tmp_path):
    agents = agents_in(
        tmp_path,
        """
        c: {extends: b, command: {kind: shell, command: mine}, timeoutMs: 9, env: null}
        a: {program: claude, model: big, model_label: Big, timeout_ms: 5, env: {A: 1.10, B: ""}}
        b: {extends: a, model: small, env: {B: true}, files: {./x/y: null, x/: ./z}}
        d: {builtin: {provider: openai, model: big, max_turns: 3}}
        e: {extends: d, builtin: {model: small, maxTurns: 4}}
        f: {extends: b, env: {A: null}, files: {./x: null}}
        """,
    )
    b, c, e = agents["b"], agents["c"], agents["e"].builtin
    assert (b.program, b.model, b.model_label, b.timeout_ms) == ("claude", "small", "small", 5)
    assert (agents["a"].env, b.env) == ({"A": "1.10", "B": ""}, {"A": "1.10", "B": "true"})
    assert list(b.files.items()) == [("x", "z"), ("x/y", None)]
    assert (c.program, c.command.display, c.timeout_ms, c.env) == (None, "mine", 9, None)
    assert (e.provider, e.model, e.max_turns) == ("openai", "small", 4)
    assert (agents["f"].env, agents["f"].files) == ({"B": "true"}, {"x": None})


@pytest.mark.parametrize(
    ("keys", "field", "message"),
    [
        ("extends: c", "extends", "There is no agent of this name."),
        ("extends: b", "extends", "Agents cannot extend each other in a circle: b → b."),
        ("extends: a, env: {A=B: c}", "env.A=B", "This is not the name of a variable."),
        ("extends: a, env: {ARIADNE_TRIAL: 1}", "env.ARIADNE_TRIAL", "Ariadne sets this"),
        ("extends: a, files: {../x: y}", "files.../x", "Nothing can be laid at this path."),
        ("extends: a, files: {.git/config: y}", "files..git/config", "Nothing can be laid"),
        ("extends: a, files: {x: /etc/hosts}", "files.x", "The source is not inside the project."),
    ],
)
def test_a_set_up_that_cannot_work_is_refused_at_its_line(tmp_path, keys, field, message):
    with pytest.raises(AriadneError) as raised:
        agents_in(tmp_path, f"  a: {{program: codex}}\n  b: {{{keys}}}\n")
    assert (raised.value.line, raised.value.field) == (4, f"agents.b.{field}")
    assert raised.value.message.startswith(message)


def test_a_secret_is_hidden_by_its_name_however_short_and_a_setting_is_not():
    secrets = {"PGPASSWORD": "hunter2", "STRIPE_KEY": "rk_live_abcdefgh", "gh_token": "abc"}
    settings = {"MAX_THINKING_TOKENS": "4000", "BYPASS": "1", "API_KEY": ""}
    shown = masked_variables(secrets | settings, Redactor({}))
    assert shown == dict.fromkeys(secrets, "[REDACTED]") | settings


def test_lifting_puts_back_what_was_there_and_never_writes_through_a_link(tmp_path):
    top, outside = tmp_path / "top", tmp_path / "outside"
    for name in ("top/shared/one.md", "top/rules/old.md", "outside/old.md"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(name)
    (top / "skills").symlink_to("shared")
    (top / "away").symlink_to(outside)
    files = dict.fromkeys(("skills/two.md", "away/x.md", "new/deep/x.md"), PastFile(b"laid", True))
    laid = LaidOverlay(top, Overlay(files, ("rules",)))
    assert (top / "shared/two.md").read_text() == (top / "away/x.md").read_text() == "laid"
    assert not (top / "rules").exists()
    (top / "rules").symlink_to(outside)
    (top / "new/deep/x.md").write_text("edited")
    (top / "new/deep/__pycache__").mkdir()
    (top / "new/deep/__pycache__/x.pyc").touch()
    assert laid.lift() == ["new/deep/x.md"]
    found = sorted(str(path.relative_to(top)) for path in top.rglob("*"))
    assert found == ["away", "rules", "rules/old.md", "shared", "shared/one.md", "skills"]
    assert (top / "away").is_symlink()
    assert [path.read_text() for path in outside.iterdir()] == ["outside/old.md"]


@pytest.mark.limit("One source in an agent's `files`")
async def test_a_source_must_exist_and_be_small(tmp_path):
    bench = Bench(tmp_path, agent={"files": {"skills": "big"}})
    bench.task("t")

    async def laid(size=None):
        if size:
            with (bench.root / "big").open("wb") as file:
                file.truncate(size)
        return await Setups(load_project(bench.root), ()).overlay("a")

    with pytest.raises(AriadneError, match="takes skills from big, which cannot be read: No such"):
        await laid()
    assert list((await laid(32 * 2**20)).files) == ["skills"]
    with pytest.raises(AriadneError, match="holds more than 32 MiB"):
        await laid(32 * 2**20 + 1)


async def test_links_are_followed_or_warned_of_and_no_difference_goes_unsaid(tmp_path):
    bench = Bench(tmp_path, files={"docs/style.md": "style\n", "notes.txt": ""})
    bench.task("t")
    bench.write(".ariadne/skills/SKILL.md", "")
    links = {"docs": "../../docs", "up": "..", "mine": bench.outside}
    for name, target in links.items():
        (bench.root / ".ariadne/skills" / name).symlink_to(target)
    files = {"docs": None, "misspelt": None, "notes.txt": "docs/style.md"}
    agents = {
        "a": {"command": shell("true"), "env": {"MY_TOKEN": "hush-hush-one"}},
        "b": {"extends": "a", "env": {"MY_TOKEN": "hush-hush-two"}, "files": files},
        "c": {"extends": "a", "files": {".claude": ".ariadne/skills"}},
    }
    bench.set_up(agents=agents)
    project, measurement = load_project(bench.root), Measurement(trials=1, agents=tuple(agents))
    launch = launch_benchmark(project, ["t"], measurement, Overrides())
    records, warnings = await survey_setups(launch, Setups(project, ()))
    style = hashlib.sha256(b"style\n").hexdigest()
    assert records["c"].files[".claude/docs/style.md"] == style
    assert "agent b remove misspelt, but no trial has" in warnings[0]
    assert warnings[1].startswith("Trials get only a link for .claude/mine, and may not")
    old = replace(identity_of(records["a"], ()), models=("large",))
    assert set(differences(old, identity_of(records["b"], ()))) == {
        "models used: large → unknown",
        "$MY_TOKEN: [REDACTED] → [REDACTED] (value 2)",
        "files removed: none → docs",
        f"notes.txt: not laid → {style[:8]}",
    }


def test_each_agent_finds_its_set_up_and_neither_its_change_nor_a_check_holds_it(tmp_path):
    bench = Bench(tmp_path, files={"AGENTS.md": "old\n", ".claude/old.md": "", "src/a": ""})
    bench.git("tag", "-a", "-m", "one", "v1.0")
    bench.task("t", LOOK, base=bench.git("rev-parse", "HEAD"))
    bench.git("rm", "-qr", ".claude")
    for name in ("AGENTS.md", "src/AGENTS.md", "later/AGENTS.md", ".ariadne/skills/s/SKILL.md"):
        bench.write(name, "today\n")
    (bench.root / "CLAUDE.md").symlink_to("AGENTS.md")
    bench.write("variant.md", "variant\n")
    files = {"AGENTS.md": "variant.md", "src/AGENTS.md": None, ".claude": ".ariadne/skills"}
    agents = {
        "a": {"command": shell('sh "$ARIADNE_TASK_PROMPT_FILE"')},
        "b": {"extends": "a", "env": {"MODE": "b", "MY_TOKEN": "hush-hush-hush"}, "files": files},
    }
    settings = {"verify": [UNTOUCHED], "agents": agents, "checks": {"max_changed_files": 1}}
    bench.set_up(**settings, benchmarking={"instructions": "current"})
    finished = bench.benchmark("t", "--trials", "1", *BOTH)
    assert [agent["passes"] for agent in agents_of(finished).values()] == [1, 1]

    def seen(name):
        return sorted((bench.outside / name).read_text().split())

    instructions = ["./AGENTS.md", "./CLAUDE.md"]
    assert seen("a") == [*instructions, "./src/AGENTS.md", "today", "today", "v1.0"]
    assert seen("b") == ["./.claude/s/SKILL.md", *instructions, "b", "v1.0", "variant", "variant"]
    assert seen("b-stashed") == ["variant"]
    records = [path.read_text() for path in bench.root.glob(".ariadne/runs/*/run.json")]
    assert all("leaves out the agent's changes to AGENTS.md" in text for text in records)
    assert not any("hush-hush" in text for text in records)
    assert json.loads(records[0])["config"]["agents"]["b"]["files"] == files

    bench.commit()
    bench.task("t", 'test "$(cat AGENTS.md)" = variant && touch done', verify=["test ! -e .claude"])
    assert "Set `execution.isolation: worktree`" in bench.ariadne("run", "t", "--agent", "b").err
    ran = bench.run("t", "--agent", "b", "--isolation", "worktree")
    changes = bench.record(ran.tasks["t"])["changeArtifact"]["changes"]
    assert (ran.code, [change["path"] for change in changes]) == (0, ["done"])


def test_an_early_stop_survives_a_kill_and_an_upgrade_and_says_what_differs(tmp_path):
    bench = early_stops.make_bench(tmp_path)
    kept = early_stops.kill_after(bench, 19)
    bench.write(".ariadne/new.md", "good, and edited\n")
    assert "other files than when that batch ran: AGENTS.md" in bench.ariadne("resume").err
    bench.write(".ariadne/new.md", "good\n")
    (bench.outside / "version").write_text("codex-cli 1.1.0\n")
    finished = bench.ariadne("resume", "--json")
    early_stops.check_answer(bench, finished, kept)
    upgrade = "The program of the agent a changed from version 1.0.0 to 1.1.0"
    assert finished.err.index(upgrade) < finished.err.index("Running task")

    old, new = (hashlib.sha256(text).hexdigest() for text in (b"old\n", b"good\n"))
    identity = agents_of(finished)["b"]["identity"]
    assert (identity["versions"], identity["files"]) == (["1.0.0", "1.1.0"], {"AGENTS.md": new})
    [comparison] = finished.json["reliability"]["comparisons"]
    assert comparison["cost"]["ratio"] == pytest.approx(0.6)
    assert (comparison["tokens"]["verdict"], comparison["time"]["tasks"]) == ("lower", 8)
    batch = finished.json["batch"]["batchId"]
    said = bench.ariadne("report").out
    assert ": measured, 8 tasks × 2 agents × 2 trials" in said
    assert "Stopped after round 2 of 10: the answer was settled." in said
    assert "b is more reliable than a, costs 40% less" in said
    report, folder = bench.inline("report"), bench.root / ".ariadne/batches" / batch
    for told in (said, (folder / "summary.md").read_text(), (folder / "report.html").read_text()):
        assert told.count("code that rigs the tests in a disguised way can pass") == 1
    [step] = [line.split() for line in report.err.splitlines() if "a diff that passed" in line]
    assert "diff --git" in bench.inline(*step[1:3]).out
    assert f"$TOKENS: 1000 → 600; AGENTS.md: {old[:8]} → {new[:8]}." in said
    assert "is complete" in bench.ariadne("resume").err

    gate = ("--margin", "10", "--require-no-worse", "--json")
    within, beyond = (
        bench.ariadne("compare", f"{batch}:{x}", f"{batch}:{y}", *gate) for x, y in ("ab", "ba")
    )
    assert (within.code, beyond.code) == (0, 17)
    assert within.json["reliability"]["comparisons"][0]["pValue"] == comparison["pValue"]


def test_a_dry_run_warns_of_old_instructions_of_leaks_and_of_personal_settings(tmp_path):
    bench = Bench(tmp_path, files={"AGENTS.md": "old\n", "shop.py": "total = 0\n"})
    base = bench.git("rev-parse", "HEAD")
    for name, line in {"leaked": "total = sum(prices) + tax", "safe": "total = max(fees)"}.items():
        bench.write("shop.py", f"{line}\n")
        bench.write(f".ariadne/tasks/{name}.patch", bench.git("diff") + "\n")
        bench.task(name, base=base, solution=f"{name}.patch")
    bench.write("AGENTS.md", "Write totals as `total = sum(prices) + tax`.\n")
    bench.env["HOME"] = str(bench.outside)
    (bench.outside / ".claude").mkdir()
    (bench.outside / ".claude/CLAUDE.md").write_text("Mine.")
    (bench.outside / ".claude/settings.json").write_text('{"theme": "dark", "hooks": {}}')
    (bench.outside / ".claude.json").write_text('{"mcpServers": {"mine": {}}}')
    agents = {"a": {"program": "claude"}, "b": {"command": shell("claude -p")}}

    def warnings(**settings):
        bench.set_up(agents=agents, benchmarking=settings)
        return bench.benchmark("--all", "--trials", "1", *BOTH, "--dry-run").err

    unset, current = warnings(), warnings(instructions="current")
    assert "differ from today's: AGENTS.md." in unset and "solution" not in unset
    assert "holds code from the solution of leaked, which" in current and "differ" not in current
    personal = "~/.claude/CLAUDE.md, ~/.claude.json."
    assert f"trials of b, because it is a `command`: {personal}" in current
    assert "trials of a," not in current
    assert personal in bench.ariadne("doctor").out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--agent b --stop-early --min-pass-rate 0.5", "would bias the pass rates"),
        ("--stop-early", "--stop-early needs two agents"),
        ("--agent b --require-no-worse", "--require-no-worse needs a --margin."),
        ("--agent b --margin nan", "That is no margin."),
    ],
)
def test_flags_that_cannot_work_are_refused(tmp_path, flags, message):
    bench = Bench(tmp_path)
    bench.task("t")
    refused = bench.ariadne("benchmark", "t", "--trials", "2", "--agent", "a", *flags.split())
    assert (refused.code, message in refused.err) == (2, True)
