// Prepares relax.cu's table and flags. One warp per vertex and group of sources.
//
// The first `n_open` vertices are unreached. Each other one is settled: its paths to the sources,
// which are the vertices from `first_source` on, are copied from its row of a symmetric matrix.
// That is stored as panels, of which the p-th holds the rows and columns below `panel_stops[p]`.

template <typename T>
__global__ void start_paths(const T* const* panels, const long long* panel_stops,
                            long long n_panels, long long first_source, long long n_sources,
                            long long n_open, long long n_vertices, long long width, int* changed,
                            int* due, int* last_busy, T* table) {
  constexpr int EACH = 16 / sizeof(T);
  const unsigned warp = thread_number() / 32, n_groups = (width + 32 * EACH - 1) / (32 * EACH);
  const long long vertex = warp / n_groups, group = warp % n_groups;
  if (vertex >= n_vertices) return;
  const int lane = threadIdx.x % 32;
  if (lane == 0) {
    changed[group * n_vertices + vertex] = vertex < n_open ? -1 : 0;
    due[group * n_vertices + vertex] = 0;
    if (vertex == 0) last_busy[group] = 0;
  }
  const long long source = (group * 32 + lane) * EACH;
  if (source >= width) return;

  const T* known = nullptr;
  if (vertex >= n_open) {
    const long long panel = count_not_above(panel_stops, n_panels, vertex);
    const long long row = vertex - (panel ? panel_stops[panel - 1] : 0);
    known = panels[panel] + row * panel_stops[panel] + first_source;
  }
  Pack<T> lengths;
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    lengths.at[i] = known && source + i < n_sources ? __ldg(known + source + i) : infinity<T>();
  }
  *(Pack<T>*)(table + vertex * width + source) = lengths;
}
