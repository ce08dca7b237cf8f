"""Where a bridge is, and the secret that opens it."""

import os
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

import msgspec

from ariadne_kit.documents import write_atomic
from ariadne_kit.errors import AriadneError, ExitCode


class BridgeError(AriadneError):
    """A bridge could not be started or reached, or it refused a request."""


class Endpoint(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that a client needs. It is the content of a batch's `live.json`."""

    url: str
    token: str
    pid: int | None = None
    fingerprint: str | None = None
    """With TLS, the SHA-256 of the certificate. A client that has it trusts that one alone."""

    def __repr__(self) -> str:
        return f"Endpoint({self.url!r})"

    @property
    def link(self) -> str:
        """The URL with the token in it, as a browser needs it. It is a secret."""
        return f"{self.url}?{urlencode({'token': self.token})}"

    @classmethod
    def parse(cls, link: str) -> "Endpoint":
        """The inverse of `link`."""
        parts = urlsplit(link)
        token = parse_qs(parts.query).get("token", [""])[0]
        return cls(parts._replace(query="", fragment="").geturl(), token)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Endpoint":
        try:
            return msgspec.json.decode(Path(path).read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
            raise BridgeError(
                "BRIDGE_NOT_FOUND",
                f"No bridge is described here: {getattr(error, 'strerror', error)}.",
                source=str(path),
                correction="The file exists only while its batch runs, and is for its user alone.",
                exit_code=ExitCode.NOT_FOUND,
            ) from None

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write a file that only this user can read."""
        write_atomic(Path(path), msgspec.json.encode(self) + b"\n", sync=False, mode=0o600)
