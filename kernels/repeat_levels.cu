// Repeats each level up to its end, which is the place after its last copy. One thread per place.

__global__ void repeat_levels(const double* levels, const long long* ends, long long n_levels,
                              long long length, double* values) {
  const long long place = thread_number();
  if (place < length) values[place] = levels[count_not_above(ends, n_levels, place)];
}
