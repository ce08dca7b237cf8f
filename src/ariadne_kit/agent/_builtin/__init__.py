"""The tools with which the agent reads, edits and runs code."""

from .files import edit_file, read_file, write_file
from .search import list_files, search
from .shell import run_command

BUILTIN_TOOLS = (read_file, write_file, edit_file, list_files, search, run_command)
