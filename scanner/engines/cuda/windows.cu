// Batches of whole windows, for a network that takes them one by one.

// Writes `count` windows from `start` on: sequence is count x 4 x WINDOW, shape count x 5 x WINDOW.
// `into` and `out_of` are the tables of `pentamer_shapes`. One thread makes one column.
extern "C" __global__ void build_windows(const Code* codes, Index length, Index is_reverse,
                                         Index start, Index count, const float* into,
                                         const float* out_of, float* sequence, float* shape) {
  const Index window = thread_index() / WINDOW;
  const int column = thread_index() % WINDOW;
  if (window >= count) return;
  const Strand strand = {codes, length, is_reverse == 1};
  const Index base = start + window + column;

  const int code = strand.code(base);
  for (int row = 0; row < 4; ++row) sequence[(window * 4 + row) * WINDOW + column] = code == row;

  // A pentamer counts only if it lies inside the window. A step averages those that do.
  const bool has_own = 2 <= column && column < WINDOW - 2;
  const bool has_next = 1 <= column && column < WINDOW - 3;
  const int own = strand.word(base - 2, 5), next = strand.word(base - 1, 5);
  for (int row = 0; row < 5; ++row) {
    float value = has_own ? out_of[5 * own + row] : 0;
    if (STEP_ROW_BITS >> row & 1 && has_next) {
      value = has_own ? (value + into[5 * next + row]) / 2 : into[5 * next + row];
    }
    shape[(window * 5 + row) * WINDOW + column] = value;
  }
}
