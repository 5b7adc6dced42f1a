"""The options that say what another library's model does not record."""

from typing import Annotated, Any

from indb.core.options import Help, Options
from indb.sqlgen.kinds import Level

Rounds = Annotated[int, Help("Use only the first so many rounds of LightGBM or XGBoost.", ge=1)]


class ForeignOptions(Options, frozen=True, kw_only=True):
    target: Annotated[str | None, Help("The column that the model predicts.")] = None
    classes: Annotated[
        list[Level], Help("The labels that the model knows as 0, 1 and so on; by default in sorted order.")
    ] = []
    positive: Annotated[
        Level | None, Help("The class of interest; by default 1, true or yes, else the rarest.")
    ] = None
    features: Annotated[
        list[str], Help("The model's columns in its own order, if it has no names or other names for them.")
    ] = []
    levels: Annotated[
        list[str] | dict[str, Any],
        Help("The levels that the model knows as 0, 1 and so on, as job=clerk,nurse. May be repeated."),
    ] = []
    rounds: Rounds | None = None
    unseen: Annotated[bool, Help("The model did not train on these rows, so their figures are a test.")] = (
        False
    )
    key: Annotated[str | None, Help("The column that identifies a row.")] = None
    where: Annotated[str | None, Help("Use only rows that meet this SQL condition.")] = None
