"""Ariadne: run coding agents unattended, and measure whether they can be trusted.

Importing this package imports nothing else. The public libraries are `ariadne_kit.agent`,
`ariadne_kit.solver`, `ariadne_kit.bridge` and `ariadne_kit.runtime`.
"""

__version__ = "0.2.0"
