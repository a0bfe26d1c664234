"""Lists of pairs of points, each packed as ``first << 32 | second``."""

import numpy as np

from .jit import kernel


@kernel()
def pair_lengths(
    points: np.ndarray, pairs: np.ndarray, lengths: np.ndarray, start: int, stop: int
) -> None:
    for place in range(np.uint64(start), np.uint64(stop)):
        first, second, squared = np.uint32(pairs[place] >> 32), np.uint32(pairs[place]), 0.0
        for axis in range(points.shape[1]):
            squared += (points[first, axis] - points[second, axis]) ** 2
        lengths[place] = np.sqrt(squared)


@kernel()
def pair_gradient(
    points: np.ndarray,
    pairs: np.ndarray,
    strengths: np.ndarray,
    gradients: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Cut the list into as many bands as ``gradients`` has layers, and sum each into its own."""
    for band in range(start, stop):
        begin, end = len(pairs) * band // len(gradients), len(pairs) * (band + 1) // len(gradients)
        for place in range(np.uint64(begin), np.uint64(end)):
            first, second = np.uint32(pairs[place] >> 32), np.uint32(pairs[place])
            for axis in range(points.shape[1]):
                force = strengths[place] * (points[first, axis] - points[second, axis])
                gradients[band, first, axis] += force
                gradients[band, second, axis] -= force
