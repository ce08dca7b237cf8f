"""The newest page of `ariadne list` over 10,000 attempts, against the same over 10."""

import tempfile

from _measuring import ARIADNE, Project, median_seconds, verdict


def history_of(scratch, count):
    """Copies of one real attempt's record, each under an id of its own."""
    project = Project(tempfile.mkdtemp(dir=scratch))
    project.task("edit", "echo more >> README.md", verify=["true"])
    task = project.run().tasks["edit"]
    record = project.read(task["manifest"])
    for number in range(count - 1):
        run_id = f"20200101T000000000Z-{number:010x}"
        project.write(f".ariadne/runs/{run_id}/run.json", record.replace(task["runId"], run_id))
    return [ARIADNE, "list"], project.root


def main():
    with tempfile.TemporaryDirectory() as scratch:
        times = median_seconds([history_of(scratch, 10_000), history_of(scratch, 10)], rounds=7)
    verdict("10,000 attempts against 10", *times, "s", 3)


if __name__ == "__main__":
    main()
