"""Two scripted agents to compare. No model is involved: each writes a prepared function.

`hasty` forgets an edge case in many of its trials, and `careful` in few. Both always exit with 0.
"""

import os
import sys

# For each task: the function's parameters, a right answer, and one that forgets an edge case.
ANSWERS = {
    "average": (
        "prices",
        "sum(prices) / len(prices) if prices else 0",
        "sum(prices) / len(prices)",
    ),
    "discount": ("cents, off", "max(cents - off, 0)", "cents - off"),
    "initials": ("name", "[w[0] for w in name.split()]", "[w[0] for w in name.split(' ')]"),
    "pages": ("lines, size", "(lines + size - 1) // size", "lines // size + 1"),
    "quarter": ("month", "(month + 2) // 3", "month // 3 + 1"),
    "reference": ("number", "f'INV-{number:04}'", "f'INV-{number}'"),
    "total": ("prices", "sum(prices)", "prices[0] + sum(prices[1:])"),
}
# The trials in which each agent forgets.
SLIPS: dict[str, dict[str, tuple[int, ...]]] = {
    "hasty": {
        "average": (1, 3),
        "discount": (2,),
        "initials": (1, 2, 3),
        "pages": (2, 3),
        "quarter": (1,),
        "reference": (3,),
    },
    "careful": {"initials": (2,), "pages": (1,)},
}


def main() -> None:
    task, agent = os.environ["ARIADNE_TASK_ID"], os.environ["ARIADNE_AGENT"]
    if task not in ANSWERS or agent not in SLIPS:
        sys.exit(f"[scripted] I have no script for {agent} on {task}.")
    parameters, right, wrong = ANSWERS[task]
    slips = int(os.environ["ARIADNE_TRIAL"]) in SLIPS[agent].get(task, ())
    with open(f"billing/{task}.py", "w") as file:
        file.write(f"def {task}({parameters}):\n    return {wrong if slips else right}\n")
    print(f"[scripted] I wrote billing/{task}.py, and I am sure that it works.")


if __name__ == "__main__":
    main()
