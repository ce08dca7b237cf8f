"""Has a judge score an attempt's work against its task's rubric, without saying whose it is."""

from .calling import check_judge
from .judgement import Judgement, read_judgement, stored_judgement
from .scoring import awaiting_judgement, judge_batch

__all__ = [
    "Judgement",
    "awaiting_judgement",
    "check_judge",
    "judge_batch",
    "read_judgement",
    "stored_judgement",
]
