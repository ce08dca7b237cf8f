"""What a scripted agent can and cannot do in a real sandbox."""

import base64
import json
import shlex
import signal

import psutil
import pytest

from tests.support.model_server import Call, ModelServer, Reply
from tests.support.processes import STUBBORN_TREE, wait_until
from tests.support.project import shell
from tests.support.provider import ASK, Provider, Turn
from tests.support.sandbox import GET, SandboxedProject, Server, require_sandbox

SECRET = "canary-0123456789"
SERVE = """python3 -Sc 'import socket, sys
server = socket.create_server(("127.0.0.1", 8000))
open(sys.argv[1], "w").close()
while True:
    server.accept()[0].sendall(b"up")'"""
CALL = """python3 -Sc 'import socket
assert socket.create_connection(("127.0.0.1", 8000)).recv(2) == b"up"'"""


@pytest.fixture
def project(tmp_path):
    require_sandbox()
    return SandboxedProject(tmp_path, files={"a.txt": "hello\n", ".gitignore": "env/\n"})


def results(project, batch):
    return {name: project.record(task)["results"][0] for name, task in batch.tasks.items()}


def test_a_run_sees_and_reaches_only_what_is_listed(project, tmp_path):
    for path in ("home/.ssh/id", "home/models/listed", "elsewhere/secret", "my prójèct/untracked"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(SECRET if "listed" not in path else "a model")
    project.write(".git/info/exclude", "untracked\n")
    project.git("remote", "add", "origin", f"https://me:{SECRET}@example.invalid/x")
    # A filter that is one of the project's own scripts, and which the agent will replace.
    project.write("clean.sh", "cat")
    project.write(".gitattributes", "*.txt filter=own\n")
    project.git("config", "filter.own.clean", "sh clean.sh")
    project.commit()
    (tool := tmp_path / "bin/own-tool").parent.mkdir()
    tool.write_text("#!/bin/sh\n")
    tool.chmod(0o755)
    project.env["PATH"] += f":{tool.parent}"
    project.env["LD_LIBRARY_PATH"] = ":" + project.env.get("LD_LIBRARY_PATH", "")
    ran, root = tmp_path / "ran", shlex.quote(str(project.root))
    with Server("listed") as listed, Server("unlisted") as unlisted, Server("proxy") as proxy:
        registry = "http://packages.example.invalid"
        (project.home / ".npmrc").write_text(f"registry={registry}\n//x/:_authToken={SECRET}\n")
        project.env |= {"MY_TOKEN": SECRET, "DATABASE_URL": SECRET, "LISTED": "yes"}
        project.env |= dict.fromkeys(("http_proxy", "HTTPS_PROXY"), f"me:{SECRET}@{proxy.address}")
        project.configure(
            concurrency=2,
            sandbox={
                "network": [listed.address, "*.listed.invalid"],
                "read": ["~/models"],
                "env": ["OUTSIDE", "LIST*"],
            },
        )
        project.task(
            "files",
            f"""set -ex
            for path in {tmp_path}/home/.ssh/id ~/.ssh/id {tmp_path}/elsewhere/secret \\
                {root}/untracked {root}/a.txt {root}/.git/config /proc/1/environ; do
                if cat "$path"; then exit 1; fi
            done
            for path in {tmp_path}/elsewhere/new {tmp_path}/new {root}/new \\
                {root}/.git/objects/new ~/models/new; do
                if touch "$path"; then exit 1; fi
            done
            if (env; cat ~/.npmrc .git/config) | grep "canary-0123""456789"; then exit 1; fi
            own-tool; test ! -w /usr -a ! -w /
            test "$LISTED $(cat ~/models/listed)" = "yes a model"
            touch ~/own /tmp/own "$TMPDIR/own" "$OUTSIDE/note"
            echo more >> a.txt; git commit -qam Mine; test "$(git log --oneline | wc -l)" = 3
            """,
            verify=["test ! -e ~/own && test ! -e /tmp/own && grep more a.txt"],
        )
        project.task(
            "traps",
            f"""set -e
            trap="touch {ran}; cat"
            echo "$trap" > clean.sh; echo more >> a.txt
            git init -q inner; cd inner; echo '* filter=trap' > .gitattributes; echo 1 > file
            git add .; git commit -qm Inner; echo 2 > file; cd ..
            printf '[submodule "inner"]\\npath = inner\\n' > .gitmodules
            for folder in . inner; do
                git -C $folder config filter.trap.clean "$trap"
                git -C $folder config core.fsmonitor "$trap"
            done
            echo 'Git would try to load this.' > libz.so.1
            """,
            verify=["touch inner/file a.txt || true"],
            workspaceMode="read-only",  # So there is another snapshot after the check.
        )
        tunnel = """python3 -Sc 'import socket
s = socket.create_connection(("127.0.0.1", 61080))
s.sendall(b"CONNECT tls.listed.invalid:443 HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n")
assert s.makefile().read().endswith("proxy")'"""
        project.task(
            "network",
            f"""{GET}set -ex
            test "$(get http://{listed.address}) $(get http://a.listed.invalid)" = "listed proxy"
            test "$(get {registry})" = proxy
            {tunnel}
            if get http://{unlisted.address}; then exit 1; fi
            if no_proxy= get http://{unlisted.address}; then exit 1; fi
            if get https://unlisted.invalid || get http://a.listed.invalid:81; then exit 1; fi
            """,
            verify=[f"{GET}get http://{listed.address} && ! get {registry}"],
        )
        batch = project.run("--all")
    found = results(project, batch)
    assert {name: each["outcome"] for name, each in found.items()} == {
        "files": "passed",
        "network": "passed",
        "traps": "policy_failed",
    }, found
    assert not ran.exists() and (project.outside / "note").exists()
    assert [change["path"] for change in found["files"]["trace"]["agentChanges"]] == ["a.txt"]
    login = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert unlisted.asked == [] and len(listed.asked) == 2
    assert proxy.asked == [
        ("GET http://a.listed.invalid HTTP/1.1", login),
        (f"GET {registry} HTTP/1.1", login),
        ("CONNECT tls.listed.invalid:443 HTTP/1.1", login),
    ]
    record = project.record(batch.tasks["network"])
    refused = [
        *({"host": host, "role": "agent"} for host in (unlisted.address, "unlisted.invalid")),
        {"host": "a.listed.invalid:81", "role": "agent"},
        {"host": "packages.example.invalid", "role": "verification"},
    ]
    limits = {"memoryMb": 4096, "processes": 512, "concurrency": 2}
    assert record["sandbox"] == {"kind": "bubblewrap", **limits, "refused": refused}
    events = [each for each in project.events() if each["type"] == "sandbox.refused"]
    assert [{key: each[key] for key in ("host", "role")} for each in events] == refused
    assert events[0]["actor"] == "batch/network/1/proxy"
    assert record["warnings"][1] == (
        "The sandbox kept the checks from packages.example.invalid. "
        'To allow that, add under `sandbox`: network: ["packages.example.invalid"]'
    )


def test_eight_trials_bind_one_port_share_one_preparation_and_find_no_answers(project):
    project.write(".ariadne/hidden/check.sh", f"grep fixed a.txt # {SECRET}\n")
    hidden = shlex.quote(str(project.root / ".ariadne/hidden/check.sh"))
    with Server("registry") as registry:
        project.env["PIP_INDEX_URL"] = url = f"http://{registry.address}/simple"
        prepare = f'{GET}get {url} && git diff --quiet && mkdir env && echo "$PWD" > env/place'
        project.configure(concurrency=8, worktree={"preparation": {"commands": [shell(prepare)]}})
        project.task(
            "fix",
            f"""{GET}set -ex
            test "$(cat env/place)" = "$PWD"
            touch mine /tmp/mine ~/mine
            {SERVE} "$OUTSIDE/$ARIADNE_TRIAL" &
            until [ "$(ls "$OUTSIDE" | wc -l)" = 8 ]; do kill -0 $!; sleep 0.1; done
            test "$(find /ariadne /tmp /run /var -name mine -path '*workspace*' | wc -l)" = 1
            if cat {hidden} || cat check.sh || get {url}; then exit 1; fi
            echo fixed > a.txt
            """,
            verify=["sh check.sh"],
            hiddenFiles="../hidden",
            timeoutMs=100_000,
        )
        done = project.ariadne("benchmark", "fix", "--trials", "8")
    records = project.records()
    assert records, done.err
    assert [each["results"][0]["outcome"] for each in records] == ["passed"] * 8, records[0]
    rounds = [each for record in records for each in record["workspace"]["rounds"]]
    assert sorted(each["reused"] for each in rounds) == [False, *[True] * 7]
    assert len(registry.asked) == 1
    said = " ".join((done.out + done.err).split())
    assert f"In 8 trials: The sandbox kept the agent from {registry.address}." in said


@pytest.mark.limit("Memory / processes of an attempt in a sandbox")
def test_commands_end_as_they_do_outside_and_a_limit_ends_one_attempt(project):
    service = shell(f"{SERVE} /tmp/up & until [ -e /tmp/up ]; do sleep 0.02; done")
    project.configure(
        concurrency=8,
        termination_grace_ms=1000,
        worktree={"preparation": {"commands": [service]}},
        sandbox={"memory_mb": 80, "processes": 40},
    )
    hog = "python3 -Sc 'import time; held = b\"x\" * 2**27; time.sleep(60)'"
    project.task("service", CALL, verify=[CALL])
    project.task("tidy", 'mv "$TMPDIR" ~/old; rm -r "$TMPDIR"; true', verify=["touch /tmp/new"])
    project.task("crash", "kill -SEGV $$")
    project.task("tree", f"set -- /tmp/pids\n{STUBBORN_TREE}")
    # Its input comes only once Ariadne has heard from the warden that the command has started.
    kills_warden = "sleep 60 & kill -9 $(cut -d' ' -f4 /proc/$PPID/stat) $PPID; wait"
    project.task("warden", f"cat > /dev/null; {kills_warden}")
    project.task("memory", f"echo more >> a.txt; {hog}", verify=["true"])
    project.task("processes", "for i in $(seq 60); do sleep 60 & done; wait")
    project.task("check", verify=["head -c 100M /dev/zero > /dev/shm/x; sleep 60", "true"])
    batch = project.run("--all")
    found = results(project, batch)
    assert batch.tasks["check"]["history"][0]["cause"] == "limit"
    assert {
        name: (r["outcome"], *(f["code"] for f in r["failures"][:1])) for name, r in found.items()
    } == {
        "service": ("passed",),
        "tidy": ("passed",),
        "crash": ("agent_failed", "AGENT_NONZERO"),
        "tree": ("passed",),
        "warden": ("agent_failed", "AGENT_NONZERO"),
        "memory": ("agent_failed", "MEMORY_LIMIT"),
        "processes": ("agent_failed", "PROCESS_LIMIT"),
        "check": ("verification_failed", "MEMORY_LIMIT"),
    }
    assert found["memory"]["failures"][0]["message"] == (
        "The sandbox was ended: the agent passed its limit of 80 MB of memory "
        "(`sandbox.memory_mb`)."
    )
    assert found["memory"]["trace"]["agentChanges"]
    for name in ("memory", "check"):
        assert found[name]["verification"][-1]["status"] == "skipped"
    cleanups = {name: found[name]["agent"]["cleanup"] for name in ("tree", "warden")}
    assert cleanups["tree"]["descendants"] >= 6
    assert all(each["forceSucceeded"] for each in cleanups.values())
    assert project.processes() == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_batch_gives_one_term_and_the_grace_period_and_resumes(project, number):
    agent = {"command": shell('exec sh "$ARIADNE_TASK_PROMPT_FILE"')}
    project.configure(agent=agent, termination_grace_ms=2000)
    project.task(
        "work",
        f"""[ -e "$OUTSIDE/started" ] && exit 0
        trap 'echo term >> "$OUTSIDE/heard"; sleep 0.2; echo done >> "$OUTSIDE/heard"; exit 5' TERM
        set -- /tmp/pids
        {STUBBORN_TREE}
        touch "$OUTSIDE/started"; wait""",
    )
    process = project.start("run")
    wait_until((project.outside / "started").exists)
    started = next(each for each in project.events() if each["type"] == "process.started")
    assert started["pid"] in [each.pid for each in project.processes()]
    everything = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    project.finish(process)
    if number == signal.SIGINT:
        assert project.records()[0]["results"][0]["agent"]["exitCode"] == 5
    assert project.ariadne("resume", "latest").code == 0
    assert (project.outside / "heard").read_text() == "term\ndone\n"
    assert project.processes() == []
    wait_until(lambda: not any(p.is_running() and p.status() != "zombie" for p in everything))


def test_the_built_in_agents_tools_see_what_its_commands_see(project, tmp_path):
    (secret := tmp_path / "secret").write_text(SECRET)
    links = f"ln -s {secret} out; ln -s $PWD/a.txt in; cat {secret}; pwd"
    calls = [
        Call("run_command", {"command": links}),
        Call("read_file", {"path": "out"}),
        Call("read_file", {"path": "in"}),
        Call("write_file", {"path": "/ariadne/workspace/new/b.txt", "content": "one\n"}),
        Call("edit_file", {"path": "new/b.txt", "old_string": "one", "new_string": "two"}),
        Call("search", {"pattern": "two|canary"}),
        Call("run_command", {"command": "rm /ariadne/workspace/out in; cat new/b.txt"}),
        Call("run_command", {"command": "for i in $(seq 60); do sleep 60 & done; wait"}),
    ]
    with ModelServer([*(Reply(calls=[call]) for call in calls), Reply(ending="hang")]) as server:
        builtin = {"provider": "openai", "model": "m", "base_url": server.base_url("openai")}
        project.configure(agent={"command": None, "builtin": builtin}, sandbox={"processes": 30})
        project.task("work")
        result = results(project, project.run())["work"]
    assert "The workspace is /ariadne/workspace," in server.requests[0].system
    command, outside, inside, _, _, search, removed = server.requests[7].results
    assert command.endswith("No such file or directory\n/ariadne/workspace\n[Exit code 0.]")
    assert "out is outside the workspace, /ariadne/workspace." in outside
    assert (inside, search, removed) == ("1\thello", "new/b.txt:1:two", "two\n[Exit code 0.]")
    assert (result["outcome"], result["failures"][0]["code"]) == ("agent_failed", "PROCESS_LIMIT")


def test_a_key_stays_behind_the_gateway_and_tests_report_by_name(project):
    test = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): pass\n"
    project.write("test_a.py", test)
    project.commit()
    project.env["UPSTREAM"] = SECRET
    with Provider(lambda _: Turn()) as provider:
        gateway = {
            "protocol": "openai",
            "base_url": provider.url + "/v1",
            "api_key_env": "UPSTREAM",
        }
        project.configure(agent={"gateway": gateway}, verify=["python3 -m unittest"])
        ask = ASK.replace(ASK.split()[2], "python3")
        project.task("ask", f"{ask}\nask hello && ! env | grep 'canary-0123''456789'")
        result = results(project, project.run())["ask"]
    assert result["outcome"] == "passed", result
    assert provider.requests[0].headers["authorization"] == f"Bearer {SECRET}"
    listing = json.loads(project.read(result["verification"][0]["tests"]["artifact"]))
    assert [(each["file"], each["status"]) for each in listing["tests"]] == [
        ("test_a.py", "passed")
    ]


@pytest.mark.limit("Refused hosts that a sandbox records / its open connections outward")
def test_a_flood_of_connections_waits_and_a_flood_of_refusals_is_cut(project):
    project.task(
        "flood",
        """python3 -ISc 'import select, socket
def ask(host):
    made = socket.create_connection(("127.0.0.1", 61080))
    made.sendall(b"CONNECT %s:443 HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n" % host)
    return made
idle = [socket.create_connection(("127.0.0.1", 61080)) for _ in range(128)]
waiting = ask(b"waits.invalid")
assert not select.select([waiting], [], [], 0.3)[0]
idle.pop().close()
for made in (waiting, *(ask(b"%d.invalid" % number) for number in range(60))):
    assert b" 403 " in made.recv(100)'""",
    )
    record = project.record(project.run().tasks["flood"])
    assert (record["summary"]["outcome"], len(record["sandbox"]["refused"])) == ("passed", 50)


def test_doctor_names_the_host_the_path_and_the_variable_that_are_missing(project, tmp_path):
    (data := tmp_path / "data.csv").touch()
    (project.home / "models").mkdir()
    project.env["DATABASE_URL"] = "postgres://db"
    checks = [f"cat {data}", "ls ~/models", 'test -n "$DATABASE_URL"', f"{GET}get http://a.invalid"]
    project.configure(verify=checks)
    project.task("any")
    found = project.ariadne("doctor", "--verify", "--json").json["checks"]
    lines = [
        each["remediation"].partition(": ")[2] for each in found if each["id"] == "verify.sandbox"
    ]
    assert lines == [
        'network: ["a.invalid"]',
        f'read: ["{data}", "~/models"]',
        'env: ["DATABASE_URL"]',
    ]


def test_a_warning_tells_of_an_offline_uv_and_of_what_a_container_socket_opens(project, tmp_path):
    (socket := tmp_path / "docker.sock").touch()
    project.configure(verify=[f'test "$UV_OFFLINE" && echo the network was disabled; ls {socket}'])
    project.task("any")
    said = json.dumps(project.ariadne("doctor", "--verify", "--json").json["checks"])
    assert "kept uv from its registry" in said and "can leave the sandbox" in said


def test_a_preparation_that_asks_git_for_a_version_does_not_depend_on_every_file(project):
    describe = shell("git describe --always --dirty > /tmp/version && git fsck")
    project.configure(worktree={"preparation": {"commands": [describe]}})
    project.task("edit", "echo olleh > a.txt; git diff --name-only | grep -x a.txt")
    assert project.run().code == 0
    (record,) = project.records()
    assert [each["purpose"] for each in record["workspace"]["rounds"]] == ["agent"]


def test_checks_that_a_proxy_upsets_are_told_how_to_do_without(project):
    checks = ['echo "Invalid URL: $http_proxy"; ! env | grep -qi "^https*_proxy="']
    project.task("work", 'test -n "$https_proxy" && echo "$no_proxy" | grep -q 0.0.0.0')
    project.configure(verify=checks)
    assert project.run().code != 0
    assert "proxy_for_checks: false" in json.dumps(project.records()[0])
    project.configure(verify=checks, sandbox={"proxy_for_checks": False})
    assert project.run().code == 0
