// Turns each query's measured candidates into a row of a CSR graph, nearest first. One warp per
// query. Its reach is the k-th length times `tie_factor`, and it keeps the candidates within that.
// If its bound on all other rows is not beyond its reach, it keeps none, and is pending.
//
// A first launch, with no `ends`, writes the reaches and `sizes`: a zero, each query's degree, and
// then 1 for each that is pending. A second, given their running total, writes the rest.

#include "ranks.cuh"

__global__ void certify_neighbors(const long long* columns, const double* lengths,
                                  const double* bounds, const long long* own_columns,
                                  long long n_queries, long long count, long long k,
                                  double tie_factor, double* reaches, long long* sizes,
                                  const long long* ends, int* indices, double* data,
                                  long long* pending) {
  const int lane = threadIdx.x % 32;
  const long long query = thread_number() / 32;
  if (query >= n_queries) return;
  columns += query * count;
  lengths += query * count;

  // The k-th length, and the rank of the query itself if that is to be left out.
  double reach = 0;
  int own_rank = count;
  for (int place = lane; place < count; place += 32) {
    const int rank = rank_of(place, lengths, columns, count);
    if (rank == k - 1) reach = lengths[place] * tie_factor;
    if (own_columns && columns[place] == own_columns[query]) own_rank = rank;
  }
  reach = warp_max(reach);
  own_rank = -warp_max(-own_rank);
  const bool is_certified = !bounds || bounds[query] > reach || bounds[query] == infinity<double>();

  int degree = 0;
  for (int place = lane; is_certified && place < count; place += 32) {
    if (!(lengths[place] <= reach && lengths[place] < infinity<double>())) continue;
    const int rank = rank_of(place, lengths, columns, count);
    if (rank == own_rank) continue;
    ++degree;
    if (!ends) continue;
    const long long stored = ends[query] + rank - (own_rank < rank);
    indices[stored] = columns[place];
    data[stored] = lengths[place];
  }
  degree = warp_sum(degree);
  if (lane != 0) return;

  if (!ends) {
    if (query == 0) sizes[0] = 0;
    sizes[1 + query] = degree;
    sizes[1 + n_queries + query] = !is_certified;
    reaches[query] = reach;
  } else if (!is_certified) {
    pending[ends[n_queries + query] - ends[n_queries]] = query;
  }
}
