"""The options of the race."""

from typing import Annotated

from indb.core.options import Help
from indb.methods.monotone import Monotone
from indb.methods.options import LearnerOptions

TimeLimit = Annotated[
    float, Help("About how many seconds to take. The model may then vary from run to run.", gt=0, le=1e7)
]


class AutoOptions(LearnerOptions, frozen=True, kw_only=True):
    time_limit: TimeLimit | None = None
    learners: Annotated[list[str], Help("The algorithms to race, with commas between.")] = []
    monotone: Monotone = []
