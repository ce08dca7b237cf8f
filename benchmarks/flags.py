"""How often real commits get the flags for weakened assertions and for rigged tests.

    python benchmarks/flags.py [--commits N] REPOSITORY...

It reads the newest commits that change an existing file of tests, and prints each flag, so that a
reader can tell whether it is true. To see what is missed, it also takes one assertion at a time
out of those files.
"""

import argparse
import random
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import pygit2

from ariadne_kit.checks.layout import is_source, is_test, may_hold_tests
from ariadne_kit.checks.losses import lost_tests
from ariadne_kit.checks.rigging import riggings

Files = dict[str, bytes]
MOST_FILES = 25
ASSERTION = re.compile(
    rb"(?m)^[ \t]+(?:assert [^#\n]*[\w\"']"
    rb"|(?:self\.assert|assert|expect\(|t\.(?:Error|Fatal|equal))[^\n]*\);?)$"
)


def changes(path: str) -> Iterator[tuple[str, Files, Files, bool]]:
    """Each commit, its source files before and after, and whether it changes more than tests."""
    repository = pygit2.Repository(path)
    for commit in repository.walk(repository.head.target):
        if len(commit.parents) != 1:
            continue
        deltas = list(repository.diff(commit.parents[0], commit).deltas)
        before, after = (
            {f.path: repository[f.id].read_raw() for f in side if f.mode and is_source(f.path)}
            for side in ([d.old_file for d in deltas], [d.new_file for d in deltas])
        )
        has_tests = any(
            may_hold_tests(name) and b"test" in text.lower() for name, text in before.items()
        )
        if has_tests and len(before) <= MOST_FILES:
            names = (delta.new_file.path for delta in deltas)
            has_code = any(name.endswith(".rs") or not is_test(name) for name in names)
            yield str(commit.id)[:8], before, after, has_code


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="+")
    parser.add_argument("--commits", type=int, default=50)
    options = parser.parse_args()
    counts, dice = Counter[str](), random.Random(0)
    for path in options.repositories:
        for commit, before, after, has_code in islice(changes(path), options.commits):
            kinds = ("thinned", "loosened") if has_code else ("thinned", "loosened", "bent")
            weak = [each for each in lost_tests(before, after, []) if each.how in kinds]
            rigged = riggings(before, after, [])
            counts.update(commits=1, weakened=bool(weak), rigged=bool(rigged))
            if weak or rigged:
                print(path, commit, rigged or f"{weak[0].how} {weak[0].label}", flush=True)
            spots = [(n, m) for n in after if is_test(n) for m in ASSERTION.finditer(after[n])]
            if spots and dice.random() < 0.3:
                name, spot = dice.choice(spots)
                indent = spot[0].removesuffix(spot[0].lstrip())
                left = indent + b"pass" if name.endswith(".py") else b""
                cut = after[name][: spot.start()] + left + after[name][spot.end() :]
                found = lost_tests({name: after[name]}, {name: cut}, [])
                counts.update(taken_out=1, noticed=bool(found))
                if not found:
                    print(path, commit, "missed", name, spot[0].strip().decode(), flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()
