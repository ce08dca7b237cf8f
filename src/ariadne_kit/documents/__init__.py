"""YAML in, with line numbers and errors that say what to do; atomic files out."""

from ._atomic import write_atomic
from ._convert import Verbatim
from ._document import Document
from ._reading import parse_yaml, read_yaml
from ._records import Record, encode_record, printable

__all__ = [
    "Document",
    "Record",
    "Verbatim",
    "encode_record",
    "parse_yaml",
    "printable",
    "read_yaml",
    "write_atomic",
]
