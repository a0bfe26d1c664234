// Turns each query's `count` candidates into a row of a CSR graph, nearest first. One warp per
// query.
//
// A query's radius is its k-th smallest distance times `tie_factor`, and it keeps the candidates
// within that radius. They are certified if bounds[query], a lower bound on the distance to every
// other row, exceeds the radius. Otherwise the query keeps none, and is listed in `pending`.
// With null `bounds`, every query is certified. With `own_columns`, the query counts as one of its
// k, but that link is left out.
//
// It is launched twice. With null `ends`, it writes `radii` and `sizes`: a zero, each query's
// degree, and then a flag for each query that is 1 if it is pending. With `ends`, the cumulative
// sum of `sizes`, it writes `indices`, `data` and `pending`.

#include "ranks.cuh"

__global__ void certify_neighbors(const long long* columns, const double* distances,
                                  const double* bounds, const long long* own_columns,
                                  long long n_queries, long long count, long long k,
                                  double tie_factor, double* radii, long long* sizes,
                                  const long long* ends, int* indices, double* data,
                                  long long* pending) {
  const int lane = threadIdx.x % WARP_SIZE;
  const long long query = global_thread() / WARP_SIZE;
  if (query >= n_queries) return;
  columns += query * count;
  distances += query * count;

  // Find the radius, and the rank of the query itself, which is left out if `own_columns` is given.
  double radius = 0;
  int own_rank = count;
  for (int i = lane; i < count; i += WARP_SIZE) {
    const int rank = rank_of(i, distances, columns, count);
    if (rank == k - 1) radius = distances[i] * tie_factor;
    if (own_columns && columns[i] == own_columns[query]) own_rank = rank;
  }
  radius = warp_max(radius);
  own_rank = -warp_max(-own_rank);  // the minimum
  const bool is_certified =
      !bounds || bounds[query] > radius || bounds[query] == infinity<double>();

  int degree = 0;
  for (int i = lane; is_certified && i < count; i += WARP_SIZE) {
    if (!(distances[i] <= radius && distances[i] < infinity<double>())) continue;
    const int rank = rank_of(i, distances, columns, count);
    if (rank == own_rank) continue;
    ++degree;
    if (!ends) continue;
    const long long edge = ends[query] + rank - (own_rank < rank ? 1 : 0);
    indices[edge] = columns[i];
    data[edge] = distances[i];
  }
  degree = warp_sum(degree);
  if (lane != 0) return;

  if (!ends) {
    if (query == 0) sizes[0] = 0;
    sizes[1 + query] = degree;
    sizes[1 + n_queries + query] = !is_certified;
    radii[query] = radius;
  } else if (!is_certified) {
    pending[ends[n_queries + query] - ends[n_queries]] = query;
  }
}
