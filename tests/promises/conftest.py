# A stored task has tests of its own.
collect_ignore = ["stored"]
