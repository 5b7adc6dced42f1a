"""Telling what a model file holds, from its content. Nothing in a file is ever run."""

import json
import re
from collections.abc import Callable

from indb.core.errors import DataError
from indb.importing.columns import ColumnMatcher
from indb.importing.foreign import ForeignModel, refusing_damage
from indb.importing.readers import lightgbm, ubjson
from indb.importing.readers.lightgbm import LightgbmModel
from indb.importing.readers.xgboost import XgboostModel

_SAVE_IT = "Save the model with its library's save_model, or load it yourself and pass it to db.import_model."
_REFUSED = {
    rb"\x80[\x02-\x05]|c(copy_reg|sklearn|lightgbm|xgboost)": "is a pickle, which can run any code as it is opened",
    rb"\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|PK\x03\x04": "is compressed, perhaps as a pickle",
    rb'\s*\{\s*"name":\s*"tree"|\s*\[\s*\{\s*"nodeid"|booster\[0\]': "is from dump_model, which leaves parts out",
    rb"(?s)binf|.{136,200}(binary|reg|multi|count|rank):.{4,40}gbtree": "is in XGBoost's old binary format",
    rb"CBM1": "is a model of CatBoost",
}


def foreign_reader(path: str, content: bytes) -> Callable[[ColumnMatcher], ForeignModel] | None:
    """Return a function that reads the file's model of LightGBM or XGBoost, or None if it may be one of indb's."""
    with refusing_damage(path):
        found = _parse(path, content)
    if found is None:
        return None
    return lambda matcher: found.read(
        matcher.inputs(found.column_names, found.column_count), matcher.options.rounds
    )


def _parse(path: str, content: bytes) -> LightgbmModel | XgboostModel | None:
    content = content.removeprefix(b"\xef\xbb\xbf")
    if lightgbm.is_model(content):
        return LightgbmModel(content.decode())
    if re.match(rb'\s*\{\s*"(learner|version)"\s*:', content) and b'"gradient_booster"' in content:
        return XgboostModel(json.loads(content))
    if re.match(rb"(?s)\{[LlIiU].{0,7}\x07learner", content):
        return XgboostModel(ubjson.decode(content))
    for pattern, problem in _REFUSED.items():
        if re.match(pattern, content):
            raise DataError(f"{path} {problem}, so indb does not read it.", _SAVE_IT)
    return None
