from ._records import Record

__all__ = ["Record"]
