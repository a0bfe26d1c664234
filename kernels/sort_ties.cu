// For non-metric MDS, sorts each group of pairs with tied dissimilarities by their `distances`, in
// place and stably. `pairs` and `weights`, which may be null, are permuted with them.
//
// `positions` lists the `n_tied` tied pairs, and `groups` the group of each. A group is adjacent in
// both. One thread per tied pair, of which the first of each group sorts it. Insertion sort suits,
// since the groups are short and the previous step of the descent has left them nearly sorted.

template <typename T>
__device__ void swap_with_previous(T* values, long long i) {
  const T value = values[i];
  values[i] = values[i - 1];
  values[i - 1] = value;
}

__global__ void sort_ties(const long long* positions, const long long* groups, long long n_tied,
                          double* distances, long long* pairs, double* weights) {
  const long long first = global_thread();
  if (first >= n_tied) return;
  if (first > 0 && groups[first - 1] == groups[first]) return;

  for (long long next = first + 1; next < n_tied && groups[next] == groups[first]; ++next) {
    for (long long i = positions[next]; i > positions[first] && distances[i - 1] > distances[i];
         --i) {
      swap_with_previous(distances, i);
      swap_with_previous(pairs, i);
      if (weights) swap_with_previous(weights, i);
    }
  }
}
