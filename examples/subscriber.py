"""Follow a running batch, and cancel any task whose agent has used more than 100,000 tokens.

Start `ariadne run` in one terminal. In another, from the project's root:

    python subscriber.py [.ariadne/batches/ID/live.json]
"""

import sys
from collections import Counter
from pathlib import Path

from ariadne_kit.bridge import subscribe_sync
from ariadne_kit.errors import AriadneError

TOKEN_LIMIT = 100_000


def follow(live: Path) -> None:
    tokens: Counter[str] = Counter()
    with subscribe_sync(live, types=["batch.*", "task.finished", "usage"]) as events:
        for event in events:
            if event.type == "batch.started":
                print(f"Following {event['batchId']}", flush=True)
            elif event.type == "task.finished":
                print(f"{event['taskId']}: {event['state']}", flush=True)
            elif event.type == "batch.finished":
                print(f"The batch ended: {event['batchStatus']}")
            elif event.type == "usage":
                task = "/".join(event.actor.split("/")[:2])  # batch/TASK
                usage = event["usage"]
                tokens[task] += (usage["inputTokens"] or 0) + (usage["outputTokens"] or 0)
                if tokens[task] > TOKEN_LIMIT and events.cancel(task):
                    print(f"Cancelled {task} after {tokens[task]:,} tokens", flush=True)


if __name__ == "__main__":
    found = sys.argv[1:] or sorted(Path(".ariadne/batches").glob("*/live.json"))
    if not found:
        sys.exit("No batch is running here.")
    try:
        follow(Path(found[-1]))
    except AriadneError as error:
        sys.exit(str(error))
