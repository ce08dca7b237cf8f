"""One HTTP request and its reply on a connection, for the gateway and for the sandbox's proxy.

An ASGI server in its place would add a third to the gateway's delay.
"""

from contextlib import suppress
from http import HTTPStatus

import h11
import trio

READ_BYTES = 2**18
OF_ONE_HOP = {b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization"}


class Peer(h11.Connection):
    def __init__(self, stream: trio.abc.Stream, *, we_serve: bool = True) -> None:
        super().__init__(h11.SERVER if we_serve else h11.CLIENT)
        self.stream = stream

    async def read(self) -> object:
        while (event := self.next_event()) is h11.NEED_DATA:
            self.receive_data(bytes(await self.stream.receive_some(READ_BYTES)))
        return event

    async def write(self, event: h11.Event) -> None:
        """It is no error that the peer has hung up: a reply that nobody reads is still counted."""
        if isinstance(event, h11.Data) and not event.data:
            return  # An empty chunk would end the message.
        with suppress(trio.BrokenResourceError):
            await self.stream.send_all(self.send(event) or b"")

    async def refuse(self, status: int, text: str, content_type: str = "text/plain") -> None:
        body = text.encode()
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: {content_type}\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        )
        await self.stream.send_all(head.encode() + body)
