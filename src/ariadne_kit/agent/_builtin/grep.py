"""A program: searches the files named on stdin, and prints `path:line:text` for each match.

A pattern can take for ever and `re` holds the interpreter lock, so this runs in a process that can
be ended. It imports only the standard library.
"""

import json
import re
import sys

_FILE_BYTES = 8 * 2**20
_LINE_CHARACTERS = 300


def main() -> None:
    job = json.load(sys.stdin)
    pattern = re.compile(job["pattern"], re.IGNORECASE if job["ignoreCase"] else 0)
    room = job["limit"]
    for path in job["files"]:
        try:
            with open(path, "rb") as file:
                data = file.read(_FILE_BYTES)
        except OSError:
            continue
        if b"\0" in data:
            continue
        text = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
        for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
            if match := pattern.search(line):
                start = max(0, min(match.start() - 60, len(line) - _LINE_CHARACTERS))
                hit = f"{path}:{number}:{line[start : start + _LINE_CHARACTERS]}\n"
                sys.stdout.buffer.write(hit.encode(errors="backslashreplace"))
                room -= 1
                if not room:
                    return


if __name__ == "__main__":
    main()
