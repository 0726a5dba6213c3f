// Matrices spread over a warp as the tensor cores want them.
//
// Lane 4g + t holds rows g and g + 8 of a matrix of 16 rows, and of every 8 columns those numbered
// 2t and 2t + 1. Its values run: row g, row g + 8, and then the same for the next 8 columns.
// Of a matrix of weights, 16 x 8, it holds column g, and rows 2t, 2t + 1, 2t + 8 and 2t + 9.

#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

constexpr unsigned ALL_LANES = 0xffffffffu;

INLINE int lane() { return threadIdx.x % 32; }
INLINE int lane_row() { return lane() / 4; }
INLINE int lane_column() { return lane() % 4; }

template <int COLUMNS>
struct alignas(16) Tile {
  float values[COLUMNS / 2];
};

template <int COLUMNS, class Function, class... Others>
INLINE Tile<COLUMNS> each(Function function, const Tile<COLUMNS>& first, const Others&... others) {
  Tile<COLUMNS> result;
  UNROLLED for (int i = 0; i < COLUMNS / 2; ++i) {
    result.values[i] = function(first.values[i], others.values[i]...);
  }
  return result;
}

struct Sum {
  static constexpr float NOTHING = 0;
  INLINE float operator()(float x, float y) const { return x + y; }
};

struct Larger {
  static constexpr float NOTHING = -3e38f;
  INLINE float operator()(float x, float y) const { return fmaxf(x, y); }
};

template <int COLUMNS>
INLINE Tile<COLUMNS> operator+(const Tile<COLUMNS>& a, const Tile<COLUMNS>& b) {
  return each(Sum(), a, b);
}

template <int COLUMNS>
INLINE Tile<COLUMNS> maximum(const Tile<COLUMNS>& a, const Tile<COLUMNS>& b) {
  return each(Larger(), a, b);
}

template <int COLUMNS>
INLINE Tile<COLUMNS> choose(bool condition, const Tile<COLUMNS>& yes, const Tile<COLUMNS>& no) {
  return each([=](float x, float y) { return condition ? x : y; }, yes, no);
}

template <int COLUMNS>
INLINE Tile<COLUMNS> from_lane(const Tile<COLUMNS>& tile, int source) {
  return each([=](float x) { return __shfl_sync(ALL_LANES, x, source); }, tile);
}

// One number for each column.
template <int COLUMNS>
struct Row {
  float2 pairs[COLUMNS / 8];

  INLINE Tile<COLUMNS> repeated() const {
    Tile<COLUMNS> tile;
    UNROLLED for (int i = 0; i < COLUMNS / 2; ++i) {
      tile.values[i] = i % 2 ? pairs[i / 4].y : pairs[i / 4].x;
    }
    return tile;
  }
};

// Weights as the sum of two half-precision matrices, which keeps 22 bits.
template <int COLUMNS>
struct Weights {
  struct {
    uint2 high, low;
  } parts[COLUMNS / 8];
};

typedef uint4 Halves;  // a matrix of 16 x 16 in half precision

INLINE Halves to_halves(const Tile<16>& tile) {
  const float* x = tile.values;
  return {pack_halves(x[0], x[1]), pack_halves(x[2], x[3]), pack_halves(x[4], x[5]),
          pack_halves(x[6], x[7])};
}

// What half precision drops.
template <int COLUMNS>
INLINE Tile<COLUMNS> residue(const Tile<COLUMNS>& tile) {
  Tile<COLUMNS> result;
  UNROLLED for (int i = 0; i < COLUMNS / 2; i += 2) {
    const float2 kept = unpack_halves(pack_halves(tile.values[i], tile.values[i + 1]));
    result.values[i] = tile.values[i] - kept.x;
    result.values[i + 1] = tile.values[i + 1] - kept.y;
  }
  return result;
}

INLINE Tile<16> side_by_side(const Tile<8>& left, const Tile<8>& right) {
  const float *x = left.values, *y = right.values;
  return {{x[0], x[1], x[2], x[3], y[0], y[1], y[2], y[3]}};
}

#if __CUDA_ARCH__ < 750
// Volta's tensor cores have another layout, so it multiplies in single precision.
INLINE void mma_16x8x8(float* c, uint2 a, unsigned b) {
  ROLLED for (int t = 0; t < 4; ++t) {
    UNROLLED for (int i = 0; i < 4; ++i) {
      const int row_lane = 4 * lane_row() + t, column_lane = 4 * (2 * lane_column() + i % 2) + t;
      const float2 x = unpack_halves(__shfl_sync(ALL_LANES, i < 2 ? a.x : a.y, row_lane));
      const float2 y = unpack_halves(__shfl_sync(ALL_LANES, b, column_lane));
      c[i] = fmaf(x.y, y.y, fmaf(x.x, y.x, c[i]));
    }
  }
}
#endif

#if __CUDA_ARCH__ < 800
INLINE void mma_16x8x16(float* c, uint4 a, uint2 b) {
  mma_16x8x8(c, {a.x, a.y}, b.x);
  mma_16x8x8(c, {a.z, a.w}, b.y);
}
#endif

template <int COLUMNS>
INLINE Tile<COLUMNS> add_product(Tile<COLUMNS> sum, Halves input, const Weights<COLUMNS>& weights) {
  UNROLLED for (int part = 0; part < COLUMNS / 8; ++part) {
    mma_16x8x16(sum.values + 4 * part, input, weights.parts[part].low);
    mma_16x8x16(sum.values + 4 * part, input, weights.parts[part].high);
  }
  return sum;
}

// The same for an input that needs more than half precision.
INLINE Tile<8> add_product(Tile<8> sum, const Tile<16>& input, const Weights<8>& weights) {
  mma_16x8x16(sum.values, to_halves(residue(input)), weights.parts[0].high);
  return add_product(sum, to_halves(input), weights);
}

// Folds, for each row of lanes, the 7 tiles offered before its own: those of the earlier rows now,
// and those of the later rows in the call before.
template <int COLUMNS, class Fold>
struct Between {
  Tile<COLUMNS> after;

  INLINE Tile<COLUMNS> between(Tile<COLUMNS> group) {
    Tile<COLUMNS> before = after;
    after = each([](float) { return Fold::NOTHING; }, group);
    UNROLLED for (int distance = 4; distance < 32; distance *= 2) {
      const Tile<COLUMNS> other = from_lane(group, lane() ^ distance);
      before = choose(lane() & distance, each(Fold(), before, other), before);
      after = choose(lane() & distance, after, each(Fold(), after, other));
      group = each(Fold(), group, other);
    }
    return before;
  }
};
