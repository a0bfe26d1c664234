// The part of a matrix that one block of triangle_pass.cu reads.

template <typename T>
constexpr int TILE_ROWS = 64 * 16 / sizeof(T);

template <typename T>
constexpr int TILE_COLUMNS = 128 * 16 / sizeof(T);
