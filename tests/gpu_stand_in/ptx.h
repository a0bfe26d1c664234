// The PTX instructions that kernels/common.cuh wraps, as the PTX manual describes them.
#pragma once

namespace ptx {

constexpr unsigned MAX_SHARED = 99 * 1024, MAX_COPIES = 64;

alignas(128) static char shared[MAX_SHARED];

struct Copy {
  unsigned to, group;
  int4 bytes;
};

// The copies that a thread has started, and that have not yet arrived.
struct Copies {
  Copy waiting[MAX_COPIES];
  unsigned count, n_groups;
};
static Copies copies[fibers::MAX_THREADS];

inline char* shared_at(unsigned offset) {
  if (offset % 16 || offset + 16 > fibers::shared_bytes) fibers::fail("bad shared address");
  return shared + offset;
}

}  // namespace ptx

// A float16 has a sign, 5 bits of exponent with a bias of 15, and 10 bits of fraction.
inline float cvt_f32_f16(short half) {
  const int size = half & 0x7fff, sign = half < 0 ? -1 : 1;
  if (size < 0x400) return sign * size * 0x1p-24f;
  return sign * __int_as_float(size < 0x7c00 ? (size << 13) + (112 << 23) : size << 13 | 255 << 23);
}

inline short cvt_f16_f32(float value) {
  const float size = fabs(value);
  const int bits = __float_as_int(size), sign = value < 0 ? -0x8000 : 0;
  if (!(size < 65520)) return sign | 0x7c00;
  if (size < 0x1p-14f) return sign | int(__builtin_rintf(size * 0x1p24f));
  return sign | (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;  // ties go to even
}

inline unsigned dynamic_shared_memory() { return 0; }

// cp.async: the bytes may arrive at any time until they are awaited, and so are NaN until then.
inline void cp_async(unsigned to, const void* from) {
  ptx::Copies& own = ptx::copies[fibers::own_rank()];
  if ((size_t)from % 16 || own.count == ptx::MAX_COPIES) fibers::fail("bad asynchronous copy");
  ptx::Copy& copy = own.waiting[own.count++];
  copy.to = to, copy.group = own.n_groups;
  copy.bytes = *(const int4*)from;
  *(int4*)ptx::shared_at(to) = {-1, -1, -1, -1};
}

inline void cp_async_commit_group() { ++ptx::copies[fibers::own_rank()].n_groups; }

template <int N_PENDING>
void cp_async_wait_group() {
  ptx::Copies& own = ptx::copies[fibers::own_rank()];
  unsigned n_left = 0;
  for (unsigned i = 0; i < own.count; ++i) {
    if (own.waiting[i].group + N_PENDING >= own.n_groups) {
      own.waiting[n_left++] = own.waiting[i];
    } else {
      *(int4*)ptx::shared_at(own.waiting[i].to) = own.waiting[i].bytes;
    }
  }
  own.count = n_left;
}

// ldmatrix: lanes 8 m to 8 m + 7 name the rows of matrix m. Four lanes in turn share a row.
inline void ldmatrix_x4(unsigned (&to)[4], unsigned from, int line = __builtin_LINE()) {
  const unsigned lane = fibers::own_rank() % 32;
  for (unsigned m = 0; m < 4; ++m) to[m] = 8 * m + lane / 4;
  fibers::gather(from, to, line);
  for (unsigned m = 0; m < 4; ++m) to[m] = ((const unsigned*)ptx::shared_at(to[m]))[lane % 4];
}

// mma.m16n8k16, for lane 4 g + t. Each register holds two adjacent terms, from 2 t or 2 t + 8:
// a0 and a2 of row g, a1 and a3 of row g + 8, and b0 and b1 of column g. c holds the columns 2 t and
// 2 t + 1 of row g, and then of row g + 8. As an A100 does, it truncates each term to 25 bits below
// the largest, and then the sum.
INTERNAL void mma_m16n8k16(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1,
                           int line = __builtin_LINE()) {
  struct Fragments {
    float rows[2][4], column[4];
  } own;
  for (int i = 0; i < 4; ++i) {
    own.rows[0][i] = cvt_f32_f16(a[i / 2 * 2] >> i % 2 * 16);
    own.rows[1][i] = cvt_f32_f16(a[i / 2 * 2 + 1] >> i % 2 * 16);
    own.column[i] = cvt_f32_f16((i < 2 ? b0 : b1) >> i % 2 * 16);
  }
  const Fragments* const lanes = fibers::exchange(0xffffffffu, own, line);
  const unsigned g = fibers::current->rank % 32 / 4, t = fibers::current->rank % 4;
  for (int i = 0; i < 4; ++i) {
    const Fragments *row = lanes + 4 * g, *column = lanes + 4 * (2 * t + i % 2);
    float terms[17] = {c[i]}, largest = __builtin_fabsf(c[i]);
    for (int k = 0; k < 16; ++k) {
      terms[k + 1] = row[k / 4].rows[i / 2][k % 4] * column[k / 4].column[k % 4];
      largest = __builtin_fabsf(terms[k + 1]) > largest ? __builtin_fabsf(terms[k + 1]) : largest;
    }
    const double unit = __longlong_as_double(__double_as_longlong(largest) & -(1LL << 52)) / (1 << 24);
    const double steps_per_one = largest > 0 ? 1 / unit : 0;
    int steps = 0;
    for (const float term : terms) steps += int(term * steps_per_one);
    const long long bits = __double_as_longlong(steps * unit);
    c[i] = __longlong_as_double(bits & -(1LL << 29));
  }
}
