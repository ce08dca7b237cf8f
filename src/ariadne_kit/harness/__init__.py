"""Runs a graph of agent tasks, checks each, and records everything. Not a public library.

`config` loads a project and `plan` selects from it. `batch` is the supervising actor: it folds
`events` into `state`, asks the pure `scheduler` what follows, and spawns each `attempt`. `store`
writes the `records`, `history` reads them back, and `views` and `html` present them.
"""
