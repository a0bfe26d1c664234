// Writes each source's initial distances into the table of relax.cu, and marks those vertices as
// changed in round 0. One warp per source.
//
// A source's links to the graph are a row of the CSR matrix (indptr, vertices, lengths). A source
// that is itself a vertex has one link, of length zero.

template <typename T>
__global__ void seed_paths(const long long* indptr, const int* vertices, const double* lengths,
                           long long n_sources, long long n_vertices, long long width, int* changed,
                           T* table) {
  constexpr int SOURCES_PER_GROUP = WARP_SIZE * PACK_SIZE<T>;
  const long long source = global_thread() / WARP_SIZE;
  if (source >= n_sources) return;

  for (long long link = indptr[source] + threadIdx.x % WARP_SIZE; link < indptr[source + 1];
       link += WARP_SIZE) {
    table[vertices[link] * width + source] = lengths[link];
    __stcg(changed + source / SOURCES_PER_GROUP * n_vertices + vertices[link], 0);
  }
}
