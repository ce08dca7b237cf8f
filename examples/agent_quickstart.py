"""Streams one run of the coding agent in the current folder, from a program without Trio.

    python examples/agent_quickstart.py "Summarize the scripts."

It expects Ollama. Set MODEL and BASE_URL for another model or server.
"""

import os
import sys

from ariadne_kit.agent import create_client

client = create_client(
    model=os.environ.get("MODEL", "qwen2.5-coder:32b"),
    base_url=os.environ.get("BASE_URL", "http://localhost:11434/v1"),
)
session = client.create_session(cwd=".")

for event in session.run_sync(" ".join(sys.argv[1:]) or "Summarize this project."):
    if event.type == "message.delta":
        print(event.delta, end="", flush=True)
    elif event.type == "message.completed":
        print()
    elif event.type == "tool.call":
        print(f"[{event.name} {event.args}]")
    elif event.type == "error":
        sys.exit(event.message)
