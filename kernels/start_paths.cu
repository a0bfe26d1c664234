// Initialises the table and round stamps of relax.cu. One warp per vertex and group of sources.
//
// The first `n_open` vertices start at infinity. Each later vertex is settled: its distances to the
// sources, which are the vertices from `first_source` on, are copied from its row of the symmetric
// distance matrix. That is stored as row panels, and panel p ends at row and column panel_stops[p].

template <typename T>
__global__ void start_paths(const T* const* panels, const long long* panel_stops,
                            long long n_panels, long long first_source, long long n_sources,
                            long long n_open, long long n_vertices, long long width, int* changed,
                            int* due, int* last_busy, T* table) {
  constexpr int SOURCES = PACK_SIZE<T>;  // of each lane
  constexpr int SOURCES_PER_GROUP = WARP_SIZE * SOURCES;
  const unsigned warp = global_thread() / WARP_SIZE;
  const unsigned n_groups = (width + SOURCES_PER_GROUP - 1) / SOURCES_PER_GROUP;
  const long long vertex = warp / n_groups;
  const long long group = warp % n_groups;
  if (vertex >= n_vertices) return;

  // In round 0, every vertex is due and the settled ones have changed.
  const int lane = threadIdx.x % WARP_SIZE;
  if (lane == 0) {
    changed[group * n_vertices + vertex] = vertex < n_open ? -1 : 0;
    due[group * n_vertices + vertex] = 0;
    if (vertex == 0) last_busy[group] = 0;
  }

  const long long source = (group * WARP_SIZE + lane) * SOURCES;
  if (source >= width) return;
  const T* known = nullptr;
  if (vertex >= n_open) {
    const long long panel = upper_bound(panel_stops, n_panels, vertex);
    const long long row = vertex - (panel ? panel_stops[panel - 1] : 0);
    known = panels[panel] + row * panel_stops[panel] + first_source;
  }
  Pack<T> distances;
#pragma unroll
  for (int i = 0; i < SOURCES; ++i) {
    distances.at[i] = known && source + i < n_sources ? __ldg(known + source + i) : infinity<T>();
  }
  *(Pack<T>*)(table + vertex * width + source) = distances;
}
