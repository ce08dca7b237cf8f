"""Where a model or an MCP server is, how to connect to it, and which key may be sent there."""

import ipaddress
import re
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from urllib.parse import urlsplit

from msgspec import Struct

from ariadne_kit.errors import AriadneError

if TYPE_CHECKING:
    import ssl

Provider = Literal["openai", "anthropic"]


class _Home(NamedTuple):
    url: str
    url_variable: str
    key_variable: str


_HOMES: dict[str, _Home] = {
    "openai": _Home("https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
    "anthropic": _Home("https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
}
_KEY_VARIABLES = {"ANTHROPIC_AUTH_TOKEN", *(home.key_variable for home in _HOMES.values())}


class ModelEndpoint(Struct, frozen=True, kw_only=True):
    provider: Provider
    url: str
    query: str
    """What followed `?` in the base URL, such as Azure's `api-version`."""
    key: str | None
    key_source: str
    """Where the key is from or should be, for messages."""
    key_required: bool
    is_home: bool
    """The provider's own address, or the one that its own variable names."""

    def __repr__(self) -> str:
        return f"<Endpoint {self.provider} at {self.display}>"

    @property
    def display(self) -> str:
        return without_secrets(self.url)

    @property
    def key_problem(self) -> str | None:
        """Why no request can succeed, where that is known without making one."""
        if self.key is None and self.key_required:
            return f"{self.key_source} is not set, and {self.display} needs a key."
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            return f"The key in {self.key_source} has characters that no key has."
        return None


def without_keys(env: Mapping[str, str], key_variable: str | None = None) -> dict[str, str]:
    """`env` without the providers' keys, for a process whose output a model will see."""
    secret = {*_KEY_VARIABLES, key_variable}
    return {name: value for name, value in env.items() if name not in secret}


def find_endpoint(
    provider: Provider,
    base_url: str | None,
    api_key: str | None,
    api_key_env: str | None,
    environ: Mapping[str, str],
) -> ModelEndpoint:
    """Choose the address and the key. A provider's usual key goes only to its own address."""
    if provider not in _HOMES:
        raise AriadneError(
            "AGENT_PROVIDER_UNKNOWN",
            "There is no such provider.",
            value=str(provider),
            expected="openai or anthropic",
            correction="For Ollama, vLLM or llama.cpp, use openai with the server's base URL.",
        )
    home = _HOMES[provider]
    configured = environ.get(home.url_variable) or home.url
    url = (base_url or configured).strip().rstrip("/")
    is_official = _origin(url) == _origin(home.url)
    is_home = is_official or url == configured.strip().rstrip("/")
    variable = api_key_env or (home.key_variable if is_home else None)
    key = api_key or (environ.get(variable) if variable else None)
    url, _, query = url.partition("?")
    url = url.rstrip("/")
    return ModelEndpoint(
        provider=provider,
        # The Anthropic library adds /v1 itself.
        url=url.removesuffix("/v1") if provider == "anthropic" else url,
        query=query,
        key=(key or "").strip() or None,
        key_source=variable if variable and not api_key else "api_key",
        key_required=is_official or bool(api_key_env),
        is_home=is_home,
    )


def _origin(url: str) -> tuple[str, str, int | None]:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and url.isprintable():
            return parts.scheme, parts.hostname, parts.port
    except ValueError:
        pass
    raise AriadneError(
        "AGENT_BASE_URL_INVALID",
        "The base URL is not an HTTP address.",
        value=url,
        expected="an address such as http://localhost:11434/v1",
    )


def without_secrets(url: str) -> str:
    """The address without a password or a query."""
    return re.sub(r"(?<=//)[^/?#]*@|[?#].*", "", url, flags=re.S)


def client_options(url: str) -> dict[str, Any]:
    """Keywords for an `httpx2.AsyncClient`. The first call is slow: keep it off the loop."""
    import ssl

    import httpx2

    address = urlsplit(url)
    try:
        trust = _tls_context()
    except OSError as error:
        if address.scheme == "https":
            raise AriadneError(
                "CERTIFICATES_UNREADABLE",
                f"{without_secrets(url)} needs certificates, and those in "
                f"SSL_CERT_FILE cannot be read: {error.strerror}.",
                correction="Have that variable name a file of certificates, or unset it.",
            ) from None
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # It trusts no one. Plain HTTP needs none.
    # Given a transport, the client ignores proxy variables: a proxy cannot reach our loopback.
    if is_loopback(address.hostname or ""):
        return {"transport": httpx2.AsyncHTTPTransport(verify=trust)}
    return {"verify": trust}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@cache
def _tls_context() -> "ssl.SSLContext":
    """Made once, because loading the certificates costs more than the rest of a short run."""
    import httpx2

    return httpx2.create_ssl_context()
