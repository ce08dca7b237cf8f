"""Setting up a project: detect what it is, choose a set-up, review it, write it."""
