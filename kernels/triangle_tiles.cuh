// The shape of the tile that one block of triangle_pass.cu reads, which sum_parts.cu also needs.
// It is fixed in packs, so a tile has twice as many rows and columns of floats as of doubles.

constexpr int TILE_ROW_PACKS = 64;
constexpr int TILE_THREADS = 128;  // in a block, each with one pack's worth of columns

template <typename T>
constexpr int TILE_ROWS = TILE_ROW_PACKS * PACK_SIZE<T>;

template <typename T>
constexpr int TILE_COLUMNS = TILE_THREADS * PACK_SIZE<T>;
