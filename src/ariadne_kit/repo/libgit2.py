"""pygit2, without its certificates. Import it from here, and only where it is needed.

As it is imported, pygit2 reads all the system's certificates. That takes most of its time and
memory, and fails on a machine that has none. Ariadne never has it open a connection.
"""

import ssl

__all__ = ["pygit2"]

_find_certificates = ssl.get_default_verify_paths
# It insists on a file or a folder. A folder is searched only once a connection is made.
_folder_only = _find_certificates()._replace(cafile=None)
ssl.get_default_verify_paths = lambda: _folder_only._replace(capath=_folder_only.capath or "/")
try:
    import pygit2
finally:
    ssl.get_default_verify_paths = _find_certificates
