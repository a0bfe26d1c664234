// Ranking by counting, which for a short list is quicker than a sort and needs no shared memory.

// The position, from 0, of entry `index` if the list were sorted by value, then by column (unless
// `columns` is null), then by index.
template <typename Value, typename Column>
__device__ int rank_of(int index, const Value* values, const Column* columns, int length) {
  const Value value = values[index];
  int rank = 0;
  for (int other = 0; other < length; ++other) {
    if (values[other] != value) {
      rank += values[other] < value;
    } else if (columns && columns[other] != columns[index]) {
      rank += columns[other] < columns[index];
    } else {
      rank += other < index;
    }
  }
  return rank;
}
