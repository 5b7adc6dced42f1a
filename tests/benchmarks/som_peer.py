"""MiniSom at its defaults, for one pass over an exported table: python -m tests.benchmarks.som_peer DATABASE"""

import json
import sys

from tests.benchmarks.exporting import costs_so_far, export
from tests.benchmarks.kmeans_peer import encoded

SIDE = 10
JUDGED_ROWS = 100_000


def trained(matrix, steps, seed=0, sigma=1, pca=False):
    from minisom import MiniSom

    som = MiniSom(SIDE, SIDE, matrix.shape[1], sigma=sigma, random_seed=seed)
    if pca:
        som.pca_weights_init(matrix)
    som.train(matrix, steps, random_order=True)
    return som


def errors(som, matrix):
    return float(som.quantization_error(matrix)), float(som.topographic_error(matrix))


if __name__ == "__main__":
    levels = {}
    matrix = encoded(export(sys.argv[1], "t", levels)[0], levels)
    som = trained(matrix, len(matrix))
    print(json.dumps(costs_so_far() | {"errors": errors(som, matrix[:JUDGED_ROWS])}))
