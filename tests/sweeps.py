"""Choosing the sweeps: the tests that CI runs, and that are left out without --sweeps to keep the suite short."""

from collections import defaultdict
from zlib import crc32

from tests.lab import ROOT
from tests.no_skips import SERVERS

INVARIANTS = ROOT / "tests/invariants"


def mark_further_cases(items):
    """Mark all but one case of each parametrised test as a sweep.

    Tests marked `all_cases` keep their cases. So do those that need a server, which are skipped without it.
    """
    cases_by_test = defaultdict(list)
    for item in items:
        if not any(item.get_closest_marker(name) for name in ("sweep", "all_cases", *SERVERS)):
            cases_by_test[item.path, item.originalname].append(item)
    for (path, name), cases in cases_by_test.items():
        # An invariant's name picks its case, so that the invariants are spread over the families of algorithms.
        kept = crc32(name.encode()) % len(cases) if path.parent == INVARIANTS else 0
        for case in cases[:kept] + cases[kept + 1 :]:
            case.add_marker("sweep")
