"""The stresses of MDS, computed from their definitions."""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import pdist, squareform


def pairs(table):
    return squareform(table, checks=False)


def raw_stress(points, table, weights=None):
    misfits = (pdist(points) - pairs(table)) ** 2
    return np.nansum(misfits if weights is None else misfits * pairs(weights))


def sammon_stress(points, table):
    return np.nansum((pdist(points) - pairs(table)) ** 2 / pairs(table)) / np.nansum(pairs(table))


def kruskal_stress(points, table, weights=None):
    """Stress-1, with tied dissimilarities taken in order of distance (the primary approach)."""
    known = ~np.isnan(pairs(table))
    distances, targets = pdist(points)[known], pairs(table)[known]
    weights = np.ones(len(targets)) if weights is None else pairs(weights)[known]
    order = np.lexsort((distances, targets.round(12)))
    distances, weights = distances[order], weights[order]
    disparities = isotonic_regression(distances, weights=weights).x
    return np.sqrt(weights @ (distances - disparities) ** 2 / (weights @ distances**2))
