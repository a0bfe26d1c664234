// One round of Bellman-Ford from many sources, in place in `table`, (n_vertices, width):
//
//   table[v][source] = min(table[v][source], table[u][source] + length(u, v)) over the edges u -> v
//
// blockIdx.y picks a group of sources, one pack to a lane, so `width` is a whole number of packs.
// (A `Pack` is 16 bytes of values; see common.cuh.)
// A warp takes VERTICES_PER_WARP of the first `n_open` vertices. It relaxes only those that are
// due, and only from predecessors that have changed, in this round or the one before.
//
// For each group and vertex, `changed` holds the last round in which one of its distances fell, and
// `due` the last in which a predecessor's did. `last_busy` holds each group's latest `changed`.
//
// Whatever changes during a round is read again in the next, so a stale read only delays an update.
// The fixed point is unique, so results are reproducible.

constexpr int VERTICES_PER_WARP = 4;
constexpr int LOADS_IN_FLIGHT = 4;  // predecessors that are read together, to hide latency

// These two bypass L1 for the L2 cache, which all blocks share.

template <typename T>
__device__ Pack<T> load_distances(const Pack<T>* from) {
  const int4 bits = __ldcg((const int4*)from);
  Pack<T> distances;
  memcpy(&distances, &bits, PACK_BYTES);
  return distances;
}

template <typename T>
__device__ void store_distances(Pack<T>* to, const Pack<T>& distances) {
  int4 bits;
  memcpy(&bits, &distances, PACK_BYTES);
  __stcg((int4*)to, bits);
}

template <typename T>
__global__ void relax(const long long* in_indptr, const int* predecessors, const T* edge_lengths,
                      const long long* out_indptr, const int* successors, long long n_open,
                      long long n_vertices, long long width, int* changed, int* due, int* last_busy,
                      T* table, long long round) {
  constexpr int SOURCES = PACK_SIZE<T>;  // of each lane
  const int lane = threadIdx.x % WARP_SIZE;
  const int last_round = round - 1;
  const long long first = global_thread() / WARP_SIZE * VERTICES_PER_WARP;
  const long long stride = width / SOURCES;
  changed += blockIdx.y * n_vertices;
  due += blockIdx.y * n_vertices;
  // A lane without sources reads those of lane 0, and stores no distances.
  const bool has_sources = blockIdx.y * WARP_SIZE + lane < stride;
  Pack<T>* const distances = (Pack<T>*)table + blockIdx.y * WARP_SIZE + (has_sources ? lane : 0);

  const bool is_due = lane < VERTICES_PER_WARP && first + lane < n_open &&
                      __ldcg(last_busy + blockIdx.y) >= last_round &&
                      __ldcg(due + first + lane) >= last_round;
  for (unsigned lanes = __ballot_sync(ALL_LANES, is_due); lanes; lanes &= lanes - 1) {
    const long long vertex = first + __ffs(lanes) - 1;
    const long long stop = in_indptr[vertex + 1];
    Pack<T> best = load_distances(distances + vertex * stride);
    bool has_improved = false;

    // Each lane reads one edge. Then the whole warp relaxes each edge whose tail has changed.
    for (long long edge = in_indptr[vertex] + lane; edge - lane < stop; edge += WARP_SIZE) {
      const int tail = edge < stop ? predecessors[edge] : 0;
      const T length = edge < stop ? edge_lengths[edge] : 0;
      const bool has_changed = edge < stop && __ldcg(changed + tail) >= last_round;
      unsigned active = __ballot_sync(ALL_LANES, has_changed);
      while (active) {
        Pack<T> to_tails[LOADS_IN_FLIGHT];
        T lengths[LOADS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; ++i) {
          const int owner = __ffs(active) - 1;
          const int from = __shfl_sync(ALL_LANES, tail, owner);
          lengths[i] = __shfl_sync(ALL_LANES, length, owner);
          // Once the edges run out, `best` stands in, which no length can improve.
          to_tails[i] = active ? load_distances(distances + from * stride) : best;
          active &= active - 1;
        }
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT * SOURCES; ++i) {
          const T candidate = to_tails[i / SOURCES].at[i % SOURCES] + lengths[i / SOURCES];
          if (candidate < best.at[i % SOURCES]) {
            best.at[i % SOURCES] = candidate;
            has_improved = has_sources;  // a lane without sources never stores
          }
        }
      }
    }
    if (has_improved) store_distances(distances + vertex * stride, best);
    if (!__ballot_sync(ALL_LANES, has_improved)) continue;

    for (long long edge = out_indptr[vertex] + lane; edge < out_indptr[vertex + 1];
         edge += WARP_SIZE) {
      __stcg(due + successors[edge], int(round));
    }
    if (lane == 0) __stcg(changed + vertex, int(round));
    if (lane == 0 && __ldcg(last_busy + blockIdx.y) < round) {
      __stcg(last_busy + blockIdx.y, int(round));
    }
  }
}
