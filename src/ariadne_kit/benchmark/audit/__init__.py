"""Reads a task's code, to learn whether its prompt is fair and its tests are strong."""
