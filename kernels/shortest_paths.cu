// Shortest paths from many sources. Each block takes one source at a time and, round by round,
// expands only the vertices whose distance has just fallen.
//
// Non-negative doubles order as their bits do, so an integer atomicMin lowers a distance. The
// fixed point does not depend on the order of the updates, so results repeat.

constexpr long long INFINITE_BITS = 0x7ff0000000000000LL;
constexpr int LANES_PER_VERTEX = 8;

// `scratch` holds 3 * n_vertices ints per block: two frontiers, and the round in which each
// vertex was last queued.
__global__ void shortest_paths(const long long* indptr, const int* indices, const double* lengths,
                               long long n_vertices, const long long* sources,
                               long long n_sources, int* scratch, double* distances) {
  __shared__ int n_queued;
  int* frontier = scratch + 3 * n_vertices * blockIdx.x;
  int* next_frontier = frontier + n_vertices;
  int* queued_in = frontier + 2 * n_vertices;

  for (long long source = blockIdx.x; source < n_sources; source += gridDim.x) {
    long long* bits = (long long*)(distances + source * n_vertices);
    for (long long vertex = threadIdx.x; vertex < n_vertices; vertex += blockDim.x) {
      bits[vertex] = vertex == sources[source] ? 0 : INFINITE_BITS;
      queued_in[vertex] = 0;
    }
    if (threadIdx.x == 0) frontier[0] = (int)sources[source];

    for (int round = 1, size = 1; size > 0; ++round) {
      if (threadIdx.x == 0) n_queued = 0;
      __syncthreads();
      for (long long slot = threadIdx.x / LANES_PER_VERTEX; slot < size;
           slot += blockDim.x / LANES_PER_VERTEX) {
        const int vertex = frontier[slot];
        // __ldcg reads where atomics write. A value that falls after the read is queued again.
        const double reached = __longlong_as_double(__ldcg(bits + vertex));
        for (long long edge = indptr[vertex] + threadIdx.x % LANES_PER_VERTEX;
             edge < indptr[vertex + 1]; edge += LANES_PER_VERTEX) {
          const int target = indices[edge];
          const long long offer = __double_as_longlong(reached + lengths[edge]);
          if (offer < __ldcg(bits + target) && offer < atomicMin(bits + target, offer) &&
              atomicExch(queued_in + target, round) != round) {
            next_frontier[atomicAdd(&n_queued, 1)] = target;
          }
        }
      }
      __syncthreads();
      size = n_queued;
      int* const expanded = frontier;
      frontier = next_frontier;
      next_frontier = expanded;
      __syncthreads();
    }
  }
}
