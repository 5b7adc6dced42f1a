import numpy as np

from indb.data.encoding_batches import EncodedBatch


def batch(y, **extras):
    dense = np.vstack([np.ones(len(y)), np.random.default_rng(0).normal(size=(2, len(y)))])
    return EncodedBatch(dense, np.zeros((len(y), 0), dtype=np.int32), 0, {"y": y, **extras})
