// The pool-adjacent-violators algorithm (PAVA). Pooling in any order gives the same isotonic
// regression, so parts of a sequence can be solved in parallel and then merged.
//
// A pool is a run of values that share one fitted level. Its weighted mean and total weight are
// stored at its first index, and its other indices have weight zero. `other_ends` maps its first
// index to its last, and its last to its first.

// Merges the parts [start, boundary) and [boundary, stop). Each is already isotonic, so the only
// violators are at the boundary, and one pool grows outwards from there until there are none.
template <typename Index>
__device__ void merge_isotonic_parts(double* means, double* weights, Index* other_ends, Index start,
                                     Index boundary, Index stop) {
  Index first = boundary;
  Index last = other_ends[boundary];
  double mean = means[boundary];
  double weight = weights[boundary];
  weights[boundary] = 0;

  for (;;) {
    Index absorbed;
    if (first > start && means[other_ends[first - 1]] >= mean) {
      first = other_ends[first - 1];
      absorbed = first;
    } else if (last + 1 < stop && mean >= means[last + 1]) {
      absorbed = last + 1;
      last = other_ends[absorbed];
    } else {
      break;
    }
    weight += weights[absorbed];
    mean += (means[absorbed] - mean) * (weights[absorbed] / weight);
    weights[absorbed] = 0;
  }

  means[first] = mean;
  weights[first] = weight;
  other_ends[first] = last;
  other_ends[last] = first;
}
