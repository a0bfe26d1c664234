// Joins the two ends of each edge in a forest, and counts the joins. One thread per edge.
//
// Each vertex starts as its own parent. A root is only ever hung below a lower vertex, by an atomic
// exchange that fails if it has ceased to be a root. So no cycle forms, whatever the order.

// Finds a vertex's root, and points each vertex on the way at its grandparent.
__device__ inline long long root_of(long long* parents, long long vertex) {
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
                           long long n_edges, long long* parents, int* n_joins) {
  const long long edge = thread_number();
  if (edge >= n_edges) return;
  long long one = count_not_above(indptr + 1, n_vertices, edge), other = indices[edge];
  for (;;) {
    one = root_of(parents, one);
    other = root_of(parents, other);
    if (one == other) return;
    const unsigned long long higher = one > other ? one : other, lower = one + other - higher;
    if (atomicCAS((unsigned long long*)parents + higher, higher, lower) == higher) break;
  }
  atomicAdd(n_joins, 1);
}
