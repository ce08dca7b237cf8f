"""The base of everything that Ariadne stores as JSON."""

from msgspec import Struct


class Record(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Keys are camelCase, and a field at its default is left out.

    So give a default only to a field that readers may find absent.
    """
