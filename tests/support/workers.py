"""Calls any function of the standard library in a pool's worker."""

import json
import pkgutil


async def call(pool, function, *args, **options):
    message = json.dumps([function, *args]).encode()
    return json.loads(await pool.send(f"{__name__}:respond", message, **options))


def respond(message):
    function, *args = json.loads(message)
    return json.dumps(pkgutil.resolve_name(function)(*args)).encode()
