"""The flags of every command that starts a batch, and so a bridge."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from ariadne_kit.errors import AriadneError

if TYPE_CHECKING:
    from ariadne_kit.app.live import BridgeOptions


@Parameter(name="*", group=Group("Live events"))
@dataclass(frozen=True, kw_only=True)
class BridgeFlags:
    listen: Annotated[
        str | None, Parameter(help="Serve events on [HOST:]PORT, not on a free loopback port.")
    ] = None
    no_bridge: Annotated[
        bool, Parameter(help="Open no port. `ariadne cancel` cannot reach the batch.")
    ] = False
    allow_origin: Annotated[
        tuple[str, ...],
        Parameter(
            help="Let pages from this origin connect; `null` is a local file. Repeatable.",
            show_default=False,
        ),
    ] = ()
    tls_cert: Annotated[Path | None, Parameter(help="Serve TLS with this PEM certificate.")] = None
    tls_key: Annotated[Path | None, Parameter(help="The certificate's PEM key.")] = None
    insecure: Annotated[bool, Parameter(help="Allow --listen beyond loopback without TLS.")] = False

    def options(self) -> "BridgeOptions":
        from ariadne_kit.app.live import BridgeOptions

        if self.no_bridge and self != BridgeFlags(no_bridge=True):
            raise AriadneError("USAGE", "--no-bridge cannot be used with the bridge's other flags.")
        return BridgeOptions(
            enabled=not self.no_bridge,
            listen=self.listen,
            allow_origins=self.allow_origin,
            tls_cert=self.tls_cert,
            tls_key=self.tls_key,
            insecure=self.insecure,
        )
