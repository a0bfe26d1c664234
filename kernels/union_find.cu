// Lock-free union-find over the edges of a CSR graph. It counts the unions that join two trees, so
// the graph has n_vertices - n_unions connected components. One thread per edge.
//
// Each vertex starts as its own parent. A root is only ever linked to a lower vertex, by a
// compare-and-swap that fails if it is no longer a root. So no cycle forms, whatever the order.

// Finds a vertex's root, with path splitting: each vertex on the way is pointed at its grandparent.
__device__ inline long long find_root(long long* parents, long long vertex) {
  long long parent = __ldcg(parents + vertex);
  while (parent != vertex) {
    const long long grandparent = __ldcg(parents + parent);
    if (grandparent != parent) __stcg(parents + vertex, grandparent);
    vertex = parent;
    parent = grandparent;
  }
  return vertex;
}

__global__ void union_find(const long long* indptr, const int* indices, long long n_vertices,
                           long long n_edges, long long* parents, int* n_unions) {
  const long long edge = global_thread();
  if (edge >= n_edges) return;
  long long u = upper_bound(indptr + 1, n_vertices, edge);
  long long v = indices[edge];

  for (;;) {
    u = find_root(parents, u);
    v = find_root(parents, v);
    if (u == v) return;
    const unsigned long long higher = u > v ? u : v;
    const unsigned long long lower = u + v - higher;
    if (atomicCAS((unsigned long long*)parents + higher, higher, lower) == higher) break;
  }
  atomicAdd(n_unions, 1);
}
