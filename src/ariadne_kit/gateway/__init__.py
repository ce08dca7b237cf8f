"""The gateway between an agent and its model: it holds the key, and counts what is used.

`upstream` says where requests go, `exchange` reads one reply, `ledger` adds them up and says who
is to blame for an error, and `server` relays, through `peer`. Only `upstream` is cheap to import.
"""
