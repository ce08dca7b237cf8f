"""Trials on a Dask cluster: another function that runs an attempt, and nothing else.

The caller (`pool`, `member`, `trial`) keeps the schedule, the journal and the records. A trial is
one Dask task, pinned to a worker that has been checked (`checks`), so that Dask never repeats it
elsewhere. On the worker (`outpost`, `station`), that task runs the ordinary `run_attempt`. All
else is `messages` through `Client.run`: the caller keeps asking each worker for its news, and a
worker that is no longer asked ends its trials.

Workers import this package too, so it imports nothing itself.
"""
