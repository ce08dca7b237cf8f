"""Has a judge score an attempt's work against its task's rubric, without saying whose it is.

Only its findings are imported here. A benchmark without a judge never loads `calling` or `scoring`.
"""

from .judgement import Judgement, read_judgement, stored_judgement

__all__ = ["Judgement", "read_judgement", "stored_judgement"]
