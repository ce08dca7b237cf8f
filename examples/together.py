"""All of Ariadne in one story.

The built-in agent, with a solver graph as its tool, runs under `ariadne benchmark`. A WebSocket
subscriber sees the batch, the agent's turns and the solver's work, and cancels the one trial whose
model has gone silent. The model is scripted, and served from this file: no key, no network.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from ariadne_kit.bridge import subscribe_sync

CONFIG = """\
version: 5
agent:
  builtin: {{provider: openai, model: scripted, base_url: "{url}", graphs: [loan.yaml]}}
verification:
  commands: [{{kind: shell, command: grep -qx 1798.65 payment.txt}}]
"""
TASK = "prompt: Write to payment.txt what 300,000 at 6% over 30 years costs a month.\n"
LOAN = {"principal": 300_000, "annual_rate": 0.06, "years": 30}

gone_silent = threading.Event()


class ScriptedModel(BaseHTTPRequestHandler):
    """Asks the solver, writes down its answer and stops; except once, when it hangs."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        results = [m["content"] for m in request["messages"] if m["role"] == "tool"]
        if not results:
            self.reply(call("set_values", values=LOAN))
        elif not gone_silent.is_set():
            gone_silent.set()
            self.rfile.read(1)  # Returns when the cancel closes the connection.
        elif len(results) == 1:
            payment = json.loads(results[0])["known"]["payment"]
            self.reply(call("write_file", path="payment.txt", content=f"{payment:.2f}\n"))
        else:
            self.reply({"content": "Done."})

    def reply(self, delta):
        chunk = {
            "choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10},
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        pass


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "id": name, "type": "function", "function": function}]}


def make_project(root, url):
    shutil.copy(Path(__file__).with_name("loan.yaml"), root)
    (root / "ariadne.yml").write_text(CONFIG.format(url=url))
    (root / ".ariadne/tasks").mkdir(parents=True)
    (root / ".ariadne/tasks/payment.yml").write_text(TASK)
    git = ["git", "-c", "user.name=Example", "-c", "user.email=example@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start", "--no-gpg-sign"]):
        subprocess.run([*git, *arguments], cwd=root, check=True)


def watch_and_steer(live):
    types = ["batch.*", "attempt.finished", "turn.completed", "solve.finished"]
    with subscribe_sync(live, types=types) as events:
        for event in events:
            print(f"{event.type:17} {event.actor} {event.get('outcome', '')}".rstrip(), flush=True)
            if event.type == "turn.completed" and event.actor.startswith("batch/payment/1/"):
                gone_silent.wait()
                events.cancel("batch/payment/1")


def main():
    model = ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        make_project(root, f"http://127.0.0.1:{model.server_port}/v1")
        command = [sys.executable, "-m", "ariadne_kit", "benchmark", "--all", "--trials", "3"]
        with subprocess.Popen(
            [*command, "--json", "--quiet"], cwd=root, stdout=subprocess.PIPE
        ) as benchmark:
            while not (live := next(root.glob(".ariadne/batches/*/live.json"), None)):
                if benchmark.poll() is not None:
                    sys.exit(benchmark.returncode)
                time.sleep(0.05)
            watch_and_steer(live)
            (agent,) = json.load(benchmark.stdout)["reliability"]["agents"]
    print("Pass rate {passRate:.0%}: {scored} trials scored, {unscored} unscored.".format(**agent))


if __name__ == "__main__":
    main()
