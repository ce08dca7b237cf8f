"""Reviewing results and acting on them. The commands and the TUI both call these.

Each takes the project's root, and raises AriadneError for whatever it refuses.
"""
