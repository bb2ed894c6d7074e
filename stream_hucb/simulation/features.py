"""Item features from attributes, as the HUCB paper makes them."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, svds

Floats = NDArray[np.float64]


def unit_rows(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.where(lengths > 1e-9, vectors / np.maximum(lengths, 1e-9), 0.0)


def principal_components(attributes: sparse.csr_array, dimensions: int) -> Floats:
    """The first principal components of each row's TF-IDF, at unit length. Small inputs give fewer."""
    rows = attributes.shape[0]
    dimensions = min(dimensions, min(attributes.shape) - 1)
    if dimensions < 1:
        return np.zeros((rows, 0))
    weights = _tf_idf(attributes)
    mean = np.asarray(weights.mean(axis=0)).ravel()
    if weights.multiply(weights).sum() / rows - mean @ mean < 1e-12:  # every row is the same
        return np.zeros((rows, 0))
    # Centring would fill the matrix, so it is applied to each product.
    centred = LinearOperator(
        weights.shape,
        matvec=lambda vector: weights @ vector - mean @ vector,
        rmatvec=lambda vector: weights.T @ vector.ravel() - mean * vector.sum(),
        dtype=np.float64,
    )
    start = np.random.default_rng(0).normal(size=min(weights.shape))
    left, values, _ = svds(centred, k=dimensions, v0=start)
    components = (left * values)[:, np.argsort(-values)]
    return unit_rows(components * np.where((components**3).sum(axis=0) < 0, -1.0, 1.0))


def _tf_idf(attributes: sparse.csr_array) -> sparse.csr_array:
    holders = np.bincount(attributes.indices, minlength=attributes.shape[1])
    weights = attributes.astype(np.float64) @ sparse.diags_array(np.log(attributes.shape[0] / holders))
    lengths = np.sqrt(weights.multiply(weights).sum(axis=1))
    return sparse.csr_array(sparse.diags_array(1 / np.maximum(lengths, 1e-12)) @ weights)
