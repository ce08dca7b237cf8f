"""A loan adviser on the Claude API. Claude does the talking; the solver does the sums.

    export ANTHROPIC_API_KEY=...
    python examples/claude_agent.py "What would I pay monthly on a 300k loan at 6%?"

An empty line ends the conversation. Set ANTHROPIC_MODEL to use another model.
"""

import json
import os
import sys
from pathlib import Path

import anthropic

import ariadnet as an
from ariadnet.tools import Toolkit

MODEL = os.environ.get("ANTHROPIC_MODEL", "claude-sonnet-5-6")
MAX_ROUNDS = 20

toolkit = Toolkit(an.load(Path(__file__).with_name("loan.yaml")))


def answer(client: anthropic.Anthropic, messages: list[dict]) -> None:
    """Let Claude call tools until it has something to say to the user."""
    for _ in range(MAX_ROUNDS):
        with client.messages.stream(
            model=MODEL,
            max_tokens=4096,
            system=toolkit.system_prompt(),
            tools=toolkit.definitions(),
            messages=messages,
        ) as stream:
            reply = stream.get_final_message()
        messages.append({"role": "assistant", "content": reply.content})
        results = []
        for block in reply.content:
            if block.type == "text":
                print(block.text)
            elif block.type == "tool_use":
                result = toolkit.call(block.name, block.input)
                results.append(
                    {
                        "type": "tool_result",
                        "tool_use_id": block.id,
                        "content": json.dumps(result),
                        "is_error": "error" in result,
                    }
                )
        if not results:
            return
        messages.append({"role": "user", "content": results})
    print(f"Stopped after {MAX_ROUNDS} rounds of tool calls.")


def ask() -> str:
    try:
        return input("> ").strip()
    except (EOFError, KeyboardInterrupt):
        return ""


def main() -> None:
    client = anthropic.Anthropic()
    if not (client.api_key or client.auth_token):
        sys.exit("Set ANTHROPIC_API_KEY first.")
    messages: list[dict] = []
    question = " ".join(sys.argv[1:]) or ask()
    while question:
        messages.append({"role": "user", "content": question})
        try:
            answer(client, messages)
        except anthropic.APIError as error:
            sys.exit(f"The request failed: {error}")
        question = ask()


if __name__ == "__main__":
    main()
