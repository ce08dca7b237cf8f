"""A real batch, running in another process."""

import json
import re
from contextlib import contextmanager
from pathlib import Path

from tests.support.processes import wait_until

WAIT = 'until [ -e "$OUTSIDE/go" ]; do sleep 0.1; done'
"""A prompt that lasts until `release`."""


def manual_samples():
    page = (Path(__file__).parents[2] / "docs/reference/events.md").read_text()
    follow, serve = re.findall(r"^```python\n(.*?)^```", page, re.S | re.M)
    return {"follow": follow, "serve": serve}


def release(project):
    (project.outside / "go").touch()


class LiveBatch:
    def __init__(self, project, process, folder):
        self.project = project
        self.process = process
        self.folder = folder
        self.id = folder.name

    @property
    def live(self):
        return json.loads((self.folder / "live.json").read_text())

    @property
    def journal(self):
        return (self.folder / "events.jsonl").read_text()

    def wait_for(self, kind, count=1):
        wait_until(lambda: self.journal.count(f'"type":"{kind}"') >= count)

    def finish(self):
        release(self.project)
        return self.project.finish(self.process)


@contextmanager
def running(project, *flags, agents=1):
    """The batch, once so many agents have started."""

    def journals():
        assert process.poll() is None, process.communicate()
        return list(project.root.glob(".ariadne/batches/*/events.jsonl"))

    with project.fork("run", "--all", "--json", *flags) as process:
        try:
            batch = LiveBatch(project, process, wait_until(journals)[0].parent)
            batch.wait_for("process.started", agents)
            yield batch
        finally:
            process.kill()
