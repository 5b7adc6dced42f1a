"""Giving columns distinct names."""

from collections.abc import Iterable


def unique_names(wanted: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Add a number to each name that repeats an earlier or a `taken` one, in any letter case."""
    wanted = list(wanted)
    used = {name.lower() for name in taken}
    spoken_for = {name.lower() for name in wanted}
    names = []
    for name in wanted:
        choice, number = name, 1
        while choice.lower() in used or (number > 1 and choice.lower() in spoken_for):
            number += 1
            choice = f"{name}_{number}"
        used.add(choice.lower())
        names.append(choice)
    return names
