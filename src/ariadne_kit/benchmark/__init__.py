"""Measures how reliable an agent is. Not a public library.

`trials` lays trials out as a batch, and reads them back from its record. `estimates`, `paired`,
`margin`, `resources` and `looks` are the statistics; `reliability` and `comparison` apply them,
`forecast` says beforehand what they can detect, and `gates` turns the `answer` into an exit code.
`judge` scores work against a rubric. `mining`, `validation` and `audit` make and try the tasks.
"""
