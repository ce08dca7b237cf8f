"""Finds which attempt listens on which TCP port. Only Linux tells; elsewhere none is found."""

import os
import re
import socket
import struct
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import trio

# From sock_diag(7). Reading /proc/net/tcp takes fifty times as long, since it lists every socket.
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_DUMP_REQUEST = 0x301
_LISTENING = 1 << 10
_REQUEST = struct.Struct("=IH H8x BB2x I48x")
_PORT_OFFSET, _INODE_OFFSET = 20, 84


class Holder(NamedTuple):
    port: int
    run_id: str
    batch_id: str


_holders: dict[int, Holder | None] = {}
"""By the inode of each listening socket. None for those that belong to no attempt."""


async def held_ports() -> set[Holder]:
    """The ports on which a command of any attempt on this machine now listens."""
    ports = dict(_listening())
    if new := ports.keys() - _holders.keys():
        owners = await trio.to_thread.run_sync(lambda: dict(_owners(new)))
        _holders.update({n: Holder(ports[n], *owners[n]) if n in owners else None for n in new})
    else:
        for closed in _holders.keys() - ports.keys():
            del _holders[closed]
    return {holder for inode in ports if (holder := _holders.get(inode))}


def _listening() -> Iterator[tuple[int, int]]:
    """The inode and the port of each listening socket."""
    if sys.platform != "linux":
        return
    header = (_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST)
    with (
        suppress(OSError),
        socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel,
    ):
        for family in (socket.AF_INET, socket.AF_INET6):
            kernel.send(_REQUEST.pack(*header, family, socket.IPPROTO_TCP, _LISTENING))
            for message in _messages(kernel):
                (inode,) = struct.unpack_from("=I", message, _INODE_OFFSET)
                yield inode, struct.unpack_from("!H", message, _PORT_OFFSET)[0]


def _messages(kernel: socket.socket) -> Iterator[memoryview]:
    """Up to the first of another kind, which says that the list has ended or failed."""
    while data := memoryview(kernel.recv(65536)):
        while data:
            length, kind = struct.unpack_from("=IH", data)
            if kind != _SOCK_DIAG_BY_FAMILY:
                return
            yield data
            data = data[(length + 3) & ~3 :]


def _owners(inodes: Collection[int]) -> Iterator[tuple[int, tuple[str, str]]]:
    """Every command of an attempt inherits the ids of its run and its batch. This blocks."""
    wanted = {f"socket:[{inode}]": inode for inode in inodes}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            environment = os.fsdecode((process / "environ").read_bytes())
            ids = dict(re.findall(r"(?:^|\0)ARIADNE_(RUN|BATCH)_ID=([^\0]*)", environment))
            for descriptor in (process / "fd").iterdir() if len(ids) == 2 else ():
                with suppress(OSError):
                    if inode := wanted.get(os.readlink(descriptor)):
                        yield inode, (ids["RUN"], ids["BATCH"])
