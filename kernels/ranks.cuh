// Ranks by counting, which for a short list is quicker than a sort and needs no shared memory.

// How many entries come before this one: by value, then by column if there are any, then by place.
template <typename Value, typename Column>
__device__ int rank_of(int place, const Value* values, const Column* columns, int length) {
  const Value value = values[place];
  int rank = 0;
  for (int other = 0; other < length; ++other) {
    if (values[other] != value) {
      rank += values[other] < value;
    } else if (columns && columns[other] != columns[place]) {
      rank += columns[other] < columns[place];
    } else {
      rank += other < place;
    }
  }
  return rank;
}
