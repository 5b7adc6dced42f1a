from typing import Annotated

from indb.core.options import Help
from indb.methods.options import LearnerOptions


class StumpOptions(LearnerOptions, frozen=True, kw_only=True):
    cut: Annotated[float, Help("Where to divide the first column.")] = 0.5


class AverageOptions(LearnerOptions, frozen=True, kw_only=True):
    averaged: Annotated[list[str], Help("The algorithms to average.")] = []
