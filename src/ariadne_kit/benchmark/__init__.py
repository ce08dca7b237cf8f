"""Measures how reliable an agent is. Not a public library.

`schedule` lays trials out as a batch, and `trials` reads them back from its record. `estimates` and
`paired` are the statistics; `reliability` and `comparison` apply them, `forecast` says beforehand
what they can detect, and `gates` turns the answer into an exit code. `judge` scores work against a
rubric. `wording` and `reports` present it all.
"""
