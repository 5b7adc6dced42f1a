"""The regressions and naive Bayes against scikit-learn: python -m tests.benchmarks.regression [ALGORITHM ...]"""

import sys

from tests.benchmarks.harness import ROWS, fit, report, run_peer, working_copy

if __name__ == "__main__":
    with working_copy(ROWS) as path:
        for algorithm in sys.argv[1:] or ["linear", "logistic", "poisson", "bayes"]:
            peer = run_peer("sklearn_peer", algorithm, path)
            report(f"export + scikit-learn, {algorithm}", peer)
            report(
                f"indb {algorithm}", fit(path, "--algorithm", algorithm, "--holdout", "0", "--replace"), peer
            )
