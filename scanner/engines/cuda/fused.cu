// The sliding form of one branch of D-SSCA. `lanes.py` prepares the weights.
//
// A block walks along a segment of one strand, a span of 80 windows at a time, and has a warp for
// every 16 channels. Warps of dead channels come last, and have only a gate.
//
// The windows on even and on odd bases are two streams, in which step s stands for base 2s.
// In a tile, rows g and g + 8 are the two streams at step 5g + i of the span, where i counts a
// thread's five tiles. Convolutions, pools and maxima never leave the registers.
//
// Pool j is the larger of convolutions j and j + 1. A window has a first pool of its own, 40 shared
// ones, and a last of its own. The shared ones are the end of one span and the start of the next,
// so the thread that opens a window closes it a span later: van Herk's method, for sums and maxima.
// The mean only feeds the gate's linear squeeze, so lanes exchange sums as 8 hidden units.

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

struct OfWarp {
  Hidden squeezed[TILES][2][32];  // its share of the hidden units
  Channels carried[2][4];         // the last two convolutions of the span before
  float gated[SPAN];              // its share of the logits
};

struct Shared {
  Halves hidden[TILES][2][32];          // the hidden units beside their residues
  Halves patches[SHAPE_ROWS][PATCHES];  // four taps of an input row, for both streams
  Record records[2][RECORDS];           // of this span and the next
  unsigned short hexamers[HEXAMERS];
  OfWarp warps[MOST_WARPS];  // only the block's own have memory, so that small blocks share an SM
};
static_assert(sizeof(OfWarp) == WARP_BYTES &&
                  sizeof(Shared) == BLOCK_BYTES + MOST_WARPS * WARP_BYTES,
              "source.py must agree");
static_assert(sizeof(LaneWeights) == 4 * LANE_WORDS, "lanes.py must agree");

template <int ROWS>
struct Branch {
  static constexpr bool HAS_EDGES = ROWS == SHAPE_ROWS;

  const uint4* own_weights;  // the quads of LaneWeights, 32 apart
  int live_warps;
  Shared& shared;
  // Of the windows opened in the span before: from the first pool to the last of this thread's.
  // Their sums wait in `squeezed`, since the registers have no room for them.
  Channels opening_top[TILES] = {};
  Between<16, Larger> other_tops = {};
  Between<8, Sum> other_sums = {};
  LaneWeights weights = {};

  // There are too few registers to keep them all, so each phase reads those it uses again.
  INLINE void fetch_weights() {
    UNROLLED for (int i = 0; i < LANE_WORDS / 4; ++i) {
      const uint4 quad = own_weights[32 * i];
      memcpy(reinterpret_cast<char*>(&weights) + i * sizeof quad, &quad, sizeof quad);
    }
  }

  INLINE static int warp() { return threadIdx.x / 32; }
  INLINE static int warps() { return blockDim.x / 32; }
  INLINE OfWarp& own() const { return shared.warps[warp()]; }
  // The first warps have more to activate, so the last take the first of other chores.
  INLINE static int from_last() { return blockDim.x - 1 - threadIdx.x; }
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

  INLINE void squeeze_top(int tile, const Channels& top) const {
    own().squeezed[tile][TOP][lane()] = add_product(Hidden{}, top, weights.squeeze);
  }

  // Convolves a span and closes windows. Leaves their maxima in `top`, and their squeezed pools in
  // `shared`. The thread's pool i lies between conv[i + 1] and conv[i + 2].
  INLINE void close(const Record* records, Channels (&conv)[TILES + 2], Channels (&top)[TILES]) {
    UNROLLED for (int i = TILES - 1; i >= 0; --i) conv[i + 2] = convolve(i);
    UNROLLED for (int i = 0; i < 2; ++i) {
      conv[i] = from_lane(conv[TILES + i], (lane() + 28) % 32);
      if (lane_row() == 0) {  // what comes round from the last row is for the next span
        const Channels kept = own().carried[i][lane()];
        own().carried[i][lane()] = conv[i];
        conv[i] = kept;
      }
    }

    // Other lanes' maxima can come in first or last. Each branch has the order that spills nothing.
    Channels highest = conv[1];
    if (HAS_EDGES) {
      UNROLLED for (int i = 2; i < TILES + 2; ++i) highest = maximum(highest, conv[i]);
    }
    highest = HAS_EDGES ? other_tops.between(clip(highest)) : clip(highest);

    Channels total;
    UNROLLED for (int i = 0; i < TILES; ++i) {
      const Record* right = records + 2 * step(i) + LEAD + TAPS - 2;
      const Channels inner = clip(conv[i + 1]), pool = maximum(inner, clip(conv[i + 2]));
      const Channels last = maximum(inner, clip(at_edge(conv[i + 2], right, weights.right)));
      top[i] = maximum(opening_top[i], maximum(highest, last));
      if (HAS_EDGES) squeeze_top(i, top[i]);
      Hidden& sum = own().squeezed[i][MEAN][lane()];
      sum = add_product(sum, i ? total + last : last, weights.squeeze);
      highest = maximum(highest, pool);
      total = i ? total + pool : pool;
    }

    if (!HAS_EDGES) highest = other_tops.between(highest);
    const Hidden middle = other_sums.between(add_product(Hidden{}, total, weights.squeeze));
    UNROLLED for (int i = 0; i < TILES; ++i) {
      if (!HAS_EDGES) squeeze_top(i, top[i] = maximum(top[i], highest));
      own().squeezed[i][MEAN][lane()] = own().squeezed[i][MEAN][lane()] + middle;
    }
  }

  // Opens the next windows. With edges, this waits for a barrier: the compiler would else mix it
  // into `close`, and run out of registers.
  INLINE void open(const Record* records, const Channels (&conv)[TILES + 2],
                   Hidden (&sums)[TILES]) {
    Channels highest, total;
    UNROLLED for (int i = TILES - 1; i >= 0; --i) {
      const Record* left = records + 2 * step(i);
      const Channels inner = clip(conv[i + 1]), pool = maximum(inner, clip(conv[i + 2]));
      const Channels first = maximum(clip(at_edge(conv[i], left, weights.left)), inner);
      highest = i < TILES - 1 ? maximum(highest, pool) : pool;
      total = i < TILES - 1 ? total + pool : pool;
      opening_top[i] = maximum(highest, first);
      sums[i] = add_product(Hidden{}, total + first, weights.squeeze);
    }
  }

  // Adds up the warps' shares of the hidden units.
  INLINE void activate() const {
    ROLLED for (int item = warp(); item < 2 * TILES; item += warps()) {
      const int tile = item / 2, kind = item % 2;
      Hidden sum = shared.warps[0].squeezed[tile][kind][lane()];
      ROLLED for (int other = 1; other < live_warps; ++other) {
        sum = sum + shared.warps[other].squeezed[tile][kind][lane()];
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
      if (lane_column() < 2) own().gated[2 * step(i) + parity] = sum;
    }
  }

  // Lays out the taps so that one load, free of bank conflicts, is a tensor core's whole input.
  INLINE void cut_patches(const Record* records) const {
    ROLLED for (int patch = from_last(); patch < ROWS * PATCHES; patch += blockDim.x) {
      const int row = patch / PATCHES, at = patch % PATCHES;
      unsigned x[5];
      UNROLLED for (int k = 0; k < 5; ++k) x[k] = records[LEAD + 2 * at + k].field(row);
      shared.patches[row][at] = {x[0] | x[1] << 16, x[1] | x[2] << 16, x[2] | x[3] << 16,
                                 x[3] | x[4] << 16};
    }
  }

  INLINE void write(float* shares, int start, int windows) const {
    if (start < 0) return;
    ROLLED for (int window = from_last(); window < SPAN; window += blockDim.x) {
      float sum = 0;
      ROLLED for (int other = 0; other < warps(); ++other) sum += shared.warps[other].gated[window];
      if (start + window < windows) shares[start + window] = sum;
    }
  }

  INLINE void look_up(const Record* table, int span) const {
    ROLLED for (int base = threadIdx.x; base < RECORDS; base += blockDim.x) {
      shared.records[span % 2][base] = table[shared.hexamers[span * SPAN + base]];
    }
  }

  // Round r pools span r, cuts the patches of span r + 1 and looks up the records of span r + 2.
  INLINE void walk(const Record* table, float* shares, int windows) {
    const int rounds = WARM_UP + (windows + SPAN - 1) / SPAN;
    look_up(table, 0);
    look_up(table, 1);
    __syncthreads();
    cut_patches(shared.records[0]);
    __syncthreads();

    for (int round = 0; round < rounds; ++round) {
      const Record* records = shared.records[round % 2];
      Channels conv[TILES + 2] = {}, top[TILES] = {};
      Hidden opening_sum[TILES] = {};
      if (warp() < live_warps) {
        fetch_weights();
        close(records, conv, top);
        if (!HAS_EDGES) open(records, conv, opening_sum);
      }
      __syncthreads();
      fetch_weights();
      activate();
      cut_patches(shared.records[(round + 1) % 2]);
      write(shares, (round - WARM_UP - 1) * SPAN, windows);
      if (HAS_EDGES && warp() < live_warps) open(records, conv, opening_sum);
      __syncthreads();
      UNROLLED for (int i = 0; i < TILES; ++i) own().squeezed[i][MEAN][lane()] = opening_sum[i];
      if (round + 2 < rounds) look_up(table, round + 2);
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
                         const uint4* weights, Index live_warps, float* shares) {
  Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared_memory);
  const Strand strand = {codes, length, first_strand + blockIdx.y == 1};
  const Index windows = length - WINDOW + 1, start = Index(blockIdx.x) * SEGMENT_SPANS * SPAN;

  bool has_bases = false;
  for (int at = threadIdx.x; at < HEXAMERS; at += blockDim.x) {
    const Index base = start - (WARM_UP - 1) * SPAN + at;
    shared.hexamers[at] = strand.word(base - 2, 6);
    has_bases |= strand.code(base) < CODE_N;
  }
  if (!__syncthreads_or(has_bases)) return;

  const Index left = windows - start, most = SEGMENT_SPANS * SPAN;
  Branch<ROWS> branch = {weights + threadIdx.x / 32 * 8 * LANE_WORDS + lane(), int(live_warps),
                         shared};
  branch.walk(table, shares + blockIdx.y * windows + start, int(left < most ? left : most));
}

extern "C" __global__ void __launch_bounds__(32 * MOST_WARPS, 1)
    score_sequence(const Code* codes, Index length, Index first_strand, const Record* table,
                   const uint4* weights, Index live_warps, float* shares) {
  score_branch<SEQUENCE_ROWS>(codes, length, first_strand, table, weights, live_warps, shares);
}

extern "C" __global__ void __launch_bounds__(32 * MOST_WARPS, 1)
    score_shape(const Code* codes, Index length, Index first_strand, const Record* table,
                const uint4* weights, Index live_warps, float* shares) {
  score_branch<SHAPE_ROWS>(codes, length, first_strand, table, weights, live_warps, shares);
}
