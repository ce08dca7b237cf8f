"""What a check is, and which tests passed in it.

`runners` is the table of test runners. `recognition` reads a command against it, `listening` puts
the files of `hooks/` in a command's way so that its runners report, and `reports` reads what they
wrote. `judging` holds the results against a task's required tests. Nothing here starts a process.

`grammars` parses source code. With it, `written` and `assertions` read tests, `losses` says what a
change did to them, and `rigging` finds code that would decide its own verdict.
`manifests` reads the files of package managers.
"""
