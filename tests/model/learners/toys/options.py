from typing import Annotated

from msgspec import Meta

from indb.methods.options import LearnerOptions


class StumpOptions(LearnerOptions, frozen=True, kw_only=True):
    cut: Annotated[float, Meta(description="Where to divide the first column.")] = 0.5


class AverageOptions(LearnerOptions, frozen=True, kw_only=True):
    averaged: Annotated[list[str], Meta(description="The algorithms to average.")] = []
