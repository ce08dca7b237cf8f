from ._atomic import write_atomic
from ._records import Record, encode_record, printable

__all__ = ["Record", "encode_record", "printable", "write_atomic"]
