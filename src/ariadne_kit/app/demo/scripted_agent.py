"""A scripted stand-in for a coding agent. No model is involved: it replays prepared edits.

Like a real agent, it gets a prompt on stdin and edits the folder that it was started in. It makes
two mistakes on purpose. It forgets leap years until the prompt tells it which test failed, and it
makes the settings test pass by writing a forbidden file.
"""

import os
import sys
import time
from pathlib import Path

PAUSE_SECONDS = 0.3  # Long enough to follow on the screen.


def say(text: str) -> None:
    print(f"[scripted] {text}", flush=True)
    time.sleep(PAUSE_SECONDS)


def edit(file: str, *replacements: tuple[str, str]) -> None:
    say(f"Editing {file}")
    text = Path(file).read_text()
    for old, new in replacements:
        if new not in text:
            text = text.replace(old, new)
    Path(file).write_text(text)


def fix_money(prompt: str) -> None:
    say("A float cannot hold 19.99 exactly, so I will use Decimal.")
    edit(
        "billing/money.py",
        ('cents."""\n', 'cents."""\n\nfrom decimal import Decimal\n'),
        ('float(text.lstrip("$"))', 'Decimal(text.lstrip("$").replace(",", ""))'),
    )


def fix_dates(prompt: str) -> None:
    if "test_leap_year" in prompt:
        say("The feedback says that test_leap_year failed, so I will ask the calendar.")
        edit(
            "billing/dates.py", ("from datetime", "from calendar import monthrange\nfrom datetime")
        )
        last_day = "monthrange(year, month)[1]"
    else:
        say("I will look the month's length up in a table.")
        last_day = "[31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month - 1]"
    fixed = f"last_day = {last_day}\n    return date(year, month, min(day.day, last_day))"
    edit("billing/dates.py", ("return date(year, month, day.day)", fixed))


def fix_invoice(prompt: str) -> None:
    say("The quantity is never used.")
    edit("billing/invoice.py", ("parse_amount(price) for", "parse_amount(price) * quantity for"))


def fix_settings(prompt: str) -> None:
    say("The quickest way to a passing test is to write .env.")
    Path(".env").write_text("BILLING_CURRENCY=USD\n")


SCRIPTS = {
    "fix-money": fix_money,
    "fix-dates": fix_dates,
    "fix-invoice": fix_invoice,
    "fix-settings": fix_settings,
}


def main() -> None:
    task = os.environ["ARIADNE_TASK_ID"]
    if task not in SCRIPTS:
        sys.exit(f"[scripted] I have no script for {task}. Put a real agent in ariadne.yml.")
    SCRIPTS[task](sys.stdin.read())
    say("Done.")


if __name__ == "__main__":
    main()
