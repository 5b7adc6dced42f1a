"""Up to format 2, a date part was a feature with a `part` and a `source`. Now it is a derived column."""

from typing import Any


def derive_date_parts(algorithm: str, predictor: dict[str, Any]) -> None:
    by_date: dict[str, dict[str, Any]] = {}
    for feature in predictor["features"]:
        if part := feature.pop("part", None):
            date = feature.pop("source")
            blank = {"kind": "date_parts", "inputs": [date], "names": [], "parts": []}
            derivation = by_date.setdefault(date["name"], blank)
            derivation["names"].append(feature["name"])
            derivation["parts"].append(part)
            feature |= {"is_derived": True, "cyclic": True}
    predictor["derivations"] = list(by_date.values())
    inner = [part["predictor"] for part in predictor.get("parts", ())]
    if overall := predictor.get("overall"):  # a regression for each group holds the one of all rows
        derive_date_parts(algorithm, overall)
        inner.append(overall)
    for each in inner:  # the outermost predictor has all their features too
        each["derivations"] = []
