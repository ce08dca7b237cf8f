"""The use cases, wired once, for the commands and the TUI alike. Not a public library."""
