// Reading either strand of a sequence of base codes.

typedef unsigned char Code;
typedef long long Index;  // what CuPy makes of a Python int

INLINE Index thread_index() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

struct Strand {
  const Code* codes;
  Index length;
  bool is_reverse;

  // Counts along the strand's own direction. Beyond the ends there is N.
  INLINE int code(Index base) const {
    if (base < 0 || base >= length) return CODE_N;
    const int stored = codes[is_reverse ? length - 1 - base : base];
    return is_reverse && stored < CODE_N ? 3 - stored : stored;
  }

  // Reads `size` codes as a base-4 number. N counts as A, since such windows get no score.
  INLINE int word(Index start, int size) const {
    int number = 0;
    for (int offset = 0; offset < size; ++offset) number = 4 * number + (code(start + offset) & 3);
    return number;
  }
};
