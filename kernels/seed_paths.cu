// Enters each source's links to the graph into relax.cu's table. One warp per source, whose links
// are a row of a CSR matrix. A source that is a vertex has one link, of length zero.

template <typename T>
__global__ void seed_paths(const long long* indptr, const int* vertices, const double* lengths,
                           long long n_sources, long long n_vertices, long long width, int* changed,
                           T* table) {
  constexpr int GROUP = 32 * 16 / sizeof(T);
  const long long source = thread_number() / 32;
  if (source >= n_sources) return;
  for (long long link = indptr[source] + threadIdx.x % 32; link < indptr[source + 1]; link += 32) {
    table[vertices[link] * width + source] = lengths[link];
    __stcg(changed + source / GROUP * n_vertices + vertices[link], 0);
  }
}
