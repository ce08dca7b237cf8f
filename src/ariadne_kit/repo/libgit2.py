"""pygit2, without its certificates. Import it from here, and only where it is needed.

As it is imported, pygit2 reads all the system's certificates. That is slow, and it fails on a
machine that has none. Ariadne never has it open a connection.
"""

import ssl

__all__ = ["pygit2"]

_find_certificates = ssl.get_default_verify_paths
# It insists on a file or a folder. A folder is searched only once a connection is made.
_usual = _find_certificates()
_folder_only = _usual._replace(cafile=None, capath=_usual.capath or "/")  # type: ignore[arg-type]
ssl.get_default_verify_paths = lambda: _folder_only
try:
    import pygit2
finally:
    ssl.get_default_verify_paths = _find_certificates
