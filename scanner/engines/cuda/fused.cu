// The sliding form of one branch of D-SSCA. `lanes.py` prepares the weights.
//
// A block walks along a segment of one strand, a span of 80 windows at a time, and each of its
// warps owns 16 channels. The windows on even and on odd bases are two streams, in which step s
// stands for base 2s. In a tile, rows g and g + 8 are the two streams at step 5g + i of the span,
// where i counts a thread's five tiles. Convolutions, pools and maxima never leave the registers.
//
// Pool j is the larger of convolutions j and j + 1. A window has a first pool of its own, 40 shared
// ones, and a last of its own. The shared ones are the end of one span and the start of the next,
// so the thread that opens a window closes it a span later: van Herk's method, for sums and maxima.
// The mean only feeds the gate's linear squeeze, so lanes exchange sums as 8 hidden units.

constexpr int WARPS = CHANNELS / 16, THREADS = 32 * WARPS;
constexpr int TILES = SPAN / 16;
constexpr int WARM_UP = 2;  // spans before the first whose windows are complete; theirs are junk
constexpr int LEAD = 4;     // bases between a span's first record and its first new convolution
constexpr int RECORDS = LEAD + SPAN + TAPS - 1;  // bases under a span
constexpr int PATCHES = (SPAN + TAPS - 4) / 2;
constexpr int HEXAMERS = (SEGMENT_SPANS + WARM_UP - 1) * SPAN + RECORDS;
constexpr int SEQUENCE_ROWS = 3, SHAPE_ROWS = 5;
static_assert(SPAN == 2 * (POOLS - 2) && TAPS == 16, "the layout is made for these");

typedef Tile<16> Channels;
typedef Tile<8> Hidden;
enum { MEAN, TOP };

struct alignas(16) LaneWeights {
  Weights<16> conv[SHAPE_ROWS], left, right, excite;
  Weights<8> squeeze;
  Channels conv_bias, excite_bias;  // whole tiles, which the tensor cores can read in place
  Row<16> sign, output, output_shift;
  Row<8> squeeze_bias;
};

struct alignas(16) Record {
  unsigned pairs[4];  // eight fields in half precision

  INLINE unsigned field(int index) const { return pairs[index / 2] >> 16 * (index % 2) & 0xffff; }
};

struct Shared {
  Hidden squeezed[WARPS][TILES][2][32];  // each warp's share of the hidden units
  Halves hidden[TILES][2][32];           // the hidden units beside their residues
  Halves patches[SHAPE_ROWS][PATCHES];   // four taps of an input row, for both streams
  Channels carried[WARPS][2][4];         // the last two convolutions of the span before
  Record records[2][RECORDS];            // of this span and the next
  float gated[WARPS][SPAN];              // each warp's share of the logits
  unsigned short hexamers[HEXAMERS];
};
static_assert(sizeof(Shared) <= SHARED_BYTES, "ask for more at the launch");
static_assert(sizeof(LaneWeights) == 4 * LANE_WORDS, "lanes.py must agree");

template <int ROWS>
struct Branch {
  static constexpr bool HAS_EDGES = ROWS == SHAPE_ROWS;

  const uint4* all_weights;  // quads of LaneWeights x THREADS
  Shared& shared;
  // Of the windows opened in the span before: from the first pool to the last of this thread's.
  Channels opening_top[TILES] = {}, opening_sum[TILES] = {};
  Between<16, Larger> other_tops = {};
  Between<8, Sum> other_sums = {};
  LaneWeights weights = {};

  // There are too few registers to keep them all, so each phase reads those it uses again.
  INLINE void fetch_weights() {
    UNROLLED for (int i = 0; i < LANE_WORDS / 4; ++i) {
      const uint4 quad = all_weights[i * THREADS + threadIdx.x];
      memcpy(reinterpret_cast<char*>(&weights) + i * sizeof quad, &quad, sizeof quad);
    }
  }

  INLINE static int warp() { return threadIdx.x / 32; }
  INLINE static int step(int tile) { return TILES * lane_row() + tile; }

  // With halved weights this is the ReLU, on the side that batch norm has turned it to.
  INLINE Channels clip(const Channels& x) const {
    return each([](float v, float sign) { return fmaf(fabsf(v), sign, v); }, x,
                weights.sign.repeated());
  }

  INLINE Channels convolve(int tile) const {
    Channels sum = weights.conv_bias;
    UNROLLED for (int row = 0; row < ROWS; ++row) {
      const Halves taps = shared.patches[row][step(tile) + 2 * lane_column()];
      sum = add_product(sum, taps, weights.conv[row]);
    }
    return sum;
  }

  // Corrects a convolution for a window's edge: two of `records`, the odd stream's one later.
  INLINE static Channels at_edge(const Channels& shared_value, const Record* records,
                                 const Weights<16>& edge) {
    if (!HAS_EDGES) return shared_value;
    const int t = lane_column();
    const unsigned middle = records[1].pairs[t];
    return add_product(shared_value, {records[0].pairs[t], middle, middle, records[2].pairs[t]},
                       edge);
  }

  // Convolves a span, and leaves each window's maximum in `top` and its squeezed pools in `shared`.
  INLINE void pool(const Record* records, Channels (&top)[TILES]) {
    // The thread's pool i lies between conv[i + 1] and conv[i + 2].
    Channels conv[TILES + 2];
    UNROLLED for (int i = TILES - 1; i >= 0; --i) conv[i + 2] = convolve(i);
    UNROLLED for (int i = 0; i < 2; ++i) {
      conv[i] = from_lane(conv[TILES + i], (lane() + 28) % 32);
      if (lane_row() == 0) {  // what comes round from the last row is for the next span
        const Channels kept = shared.carried[warp()][i][lane()];
        shared.carried[warp()][i][lane()] = conv[i];
        conv[i] = kept;
      }
    }

    // Backwards, with the highest and the sum of the thread's pools from i on.
    Channels pools[TILES], highest, total;
    Hidden sums[TILES];
    UNROLLED for (int i = TILES - 1; i >= 0; --i) {
      const Record *left = records + 2 * step(i), *right = left + LEAD + TAPS - 2;
      const Channels inner = clip(conv[i + 1]);
      const Channels first = maximum(clip(at_edge(conv[i], left, weights.left)), inner);
      const Channels last = maximum(inner, clip(at_edge(conv[i + 2], right, weights.right)));
      pools[i] = maximum(inner, clip(conv[i + 2]));

      // The thread's whole total is added below, so the pools past the window come off here.
      Channels sum = HAS_EDGES ? opening_sum[i] + (last - pools[i]) : opening_sum[i];
      if (i < TILES - 1) sum = sum - total;
      sums[i] = add_product(Hidden{}, sum, weights.squeeze);
      top[i] = HAS_EDGES ? maximum(opening_top[i], last) : opening_top[i];

      highest = i < TILES - 1 ? maximum(highest, pools[i]) : pools[i];
      total = i < TILES - 1 ? total + pools[i] : pools[i];
      opening_top[i] = maximum(highest, first);
      opening_sum[i] = total + first;
    }

    // Forwards, from the pools that other lanes hold.
    const Hidden own_sum = add_product(Hidden{}, total, weights.squeeze);
    const Hidden middle = other_sums.between(own_sum) + own_sum;
    highest = other_tops.between(highest);
    UNROLLED for (int i = 0; i < TILES; ++i) {
      const Channels through = maximum(highest, pools[i]);
      top[i] = maximum(top[i], HAS_EDGES ? highest : through);
      highest = through;
      shared.squeezed[warp()][i][MEAN][lane()] = sums[i] + middle;
      shared.squeezed[warp()][i][TOP][lane()] = add_product(Hidden{}, top[i], weights.squeeze);
    }
  }

  // Adds up the warps' shares of the hidden units.
  INLINE void activate() const {
    for (int item = warp(); item < 2 * TILES; item += WARPS) {
      const int tile = item / 2, kind = item % 2;
      Hidden sum = shared.squeezed[0][tile][kind][lane()];
      UNROLLED for (int other = 1; other < WARPS; ++other) {
        sum = sum + shared.squeezed[other][tile][kind][lane()];
      }
      const float scale = kind == MEAN ? 1.0f / POOLS : 1.0f;
      const Hidden units = each([=](float x, float bias) { return fmaxf(fmaf(x, scale, bias), 0); },
                                sum, weights.squeeze_bias.repeated());
      shared.hidden[tile][kind][lane()] = to_halves(side_by_side(units, residue(units)));
    }
  }

  INLINE Channels excite(int tile, int kind) const {
    const Halves hidden = shared.hidden[tile][kind][lane()];
    return add_product(weights.excite_bias, hidden, weights.excite);
  }

  INLINE void gate(const Channels (&top)[TILES]) const {
    // The weights are scaled so that x + |x| is the ReLU, and 2 the base of the sigmoid.
    const auto one_over_sigmoid = [](float a, float b) {
      return 1 + fast_exp2(-(a + fabsf(a)) - (b + fabsf(b)));
    };
    float streams[TILES][2] = {};
    UNROLLED for (int i = 0; i < TILES; ++i) {
      const Channels divisors = each(one_over_sigmoid, excite(i, MEAN), excite(i, TOP));
      const Channels outputs = each([](float x, float a, float b) { return fmaf(x, a, b); }, top[i],
                                    weights.output.repeated(), weights.output_shift.repeated());
      // Reciprocals are slow, so two channels share one. Divisors lie between 1 and 2.
      UNROLLED for (int pair = 0; pair < 4; ++pair) {
        const float *x = outputs.values + 2 * pair, *d = divisors.values + 2 * pair;
        float& sum = streams[i][pair % 2];
        sum = fmaf(fmaf(x[0], d[1], x[1] * d[0]), fast_reciprocal(d[0] * d[1]), sum);
      }
    }

    // Of the four lanes in a row, the even ones gather the even stream and the odd ones the odd.
    // Storing in the loop above would keep the compiler from overlapping the tiles.
    const int parity = lane() % 2;
    UNROLLED for (int i = 0; i < TILES; ++i) {
      float sum = parity ? streams[i][1] : streams[i][0];
      sum += __shfl_sync(ALL_LANES, parity ? streams[i][0] : streams[i][1], lane() ^ 1);
      sum += __shfl_sync(ALL_LANES, sum, lane() ^ 2);
      if (lane_column() < 2) shared.gated[warp()][2 * step(i) + parity] = sum;
    }
  }

  // Lays out the taps so that one load, free of bank conflicts, is a tensor core's whole input.
  INLINE void cut_patches(const Record* records) const {
    const int patch = THREADS - 1 - threadIdx.x;  // the first warps have more to activate
    if (patch >= ROWS * PATCHES) return;
    const int row = patch / PATCHES, at = patch % PATCHES;
    unsigned x[5];
    UNROLLED for (int k = 0; k < 5; ++k) x[k] = records[LEAD + 2 * at + k].field(row);
    shared.patches[row][at] = {x[0] | x[1] << 16, x[1] | x[2] << 16, x[2] | x[3] << 16,
                               x[3] | x[4] << 16};
  }

  INLINE void write(float* shares, int start, int windows) const {
    const int window = THREADS - 1 - threadIdx.x;
    if (start < 0 || window >= SPAN || start + window >= windows) return;
    float sum = 0;
    UNROLLED for (int other = 0; other < WARPS; ++other) sum += shared.gated[other][window];
    shares[start + window] = sum;
  }

  // Round r pools span r, cuts the patches of span r + 1 and looks up the records of span r + 2.
  INLINE void walk(const Record* table, float* shares, int windows) {
    const int rounds = WARM_UP + (windows + SPAN - 1) / SPAN;
    const auto look_up = [&](int span) {
      const int base = threadIdx.x < RECORDS ? threadIdx.x : 0;
      return table[shared.hexamers[span < rounds ? span * SPAN + base : 0]];
    };
    if (threadIdx.x < RECORDS) {
      shared.records[0][threadIdx.x] = look_up(0);
      shared.records[1][threadIdx.x] = look_up(1);
    }
    __syncthreads();
    cut_patches(shared.records[0]);
    __syncthreads();

    for (int round = 0; round < rounds; ++round) {
      Channels top[TILES];
      fetch_weights();
      pool(shared.records[round % 2], top);
      const Record upcoming = look_up(round + 2);
      __syncthreads();
      fetch_weights();
      activate();
      cut_patches(shared.records[(round + 1) % 2]);
      write(shares, (round - WARM_UP - 1) * SPAN, windows);
      if (threadIdx.x < RECORDS) shared.records[round % 2][threadIdx.x] = upcoming;
      __syncthreads();
      gate(top);
    }
    __syncthreads();
    write(shares, (rounds - WARM_UP - 1) * SPAN, windows);
  }
};

// Writes a branch's share of each window's logit to `shares`, strands x windows. The grid is
// segments x strands. A segment of nothing but N is left unwritten.
template <int ROWS>
INLINE void score_branch(const Code* codes, Index length, Index first_strand, const Record* table,
                         const uint4* weights, float* shares) {
  Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared_memory);
  const Strand strand = {codes, length, first_strand + blockIdx.y == 1};
  const Index windows = length - WINDOW + 1, start = Index(blockIdx.x) * SEGMENT_SPANS * SPAN;

  bool has_bases = false;
  for (int at = threadIdx.x; at < HEXAMERS; at += THREADS) {
    const Index base = start - (WARM_UP - 1) * SPAN + at;
    shared.hexamers[at] = strand.word(base - 2, 6);
    has_bases |= strand.code(base) < CODE_N;
  }
  if (!__syncthreads_or(has_bases)) return;

  const Index left = windows - start, most = SEGMENT_SPANS * SPAN;
  Branch<ROWS> branch = {weights, shared};
  branch.walk(table, shares + blockIdx.y * windows + start, int(left < most ? left : most));
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    score_sequence(const Code* codes, Index length, Index first_strand, const Record* table,
                   const uint4* weights, float* shares) {
  score_branch<SEQUENCE_ROWS>(codes, length, first_strand, table, weights, shares);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    score_shape(const Code* codes, Index length, Index first_strand, const Record* table,
                const uint4* weights, float* shares) {
  score_branch<SHAPE_ROWS>(codes, length, first_strand, table, weights, shares);
}
