// From the windows' scores to each base's logit, and from there to the little that the host needs.

// `shares` is parts x strands x windows, each strand in its own direction. One thread makes a base.
extern "C" __global__ void join_strands(const Code* codes, Index length, Index first_strand,
                                        Index strands, const float* shares, Index parts, float bias,
                                        float* logits) {
  const Index base = thread_index(), start = base - WINDOW / 2, windows = length - WINDOW + 1;
  if (base >= length) return;
  int seen = CODE_N;  // N has a bit that no base has
  if (0 <= start && start < windows) {
    seen = 0;
    for (int offset = 0; offset < WINDOW; ++offset) seen |= codes[start + offset];
  }
  if (seen >= CODE_N) {
    logits[base] = __int_as_float(0x7fc00000);  // NaN
    return;
  }
  float sum = 0;
  for (int strand = 0; strand < strands; ++strand) {
    const Index window = first_strand + strand == 1 ? windows - 1 - start : start;
    for (int part = 0; part < parts; ++part) {
      sum += shares[(part * strands + strand) * windows + window];
    }
  }
  logits[base] = sum / strands + bias;
}

// The GPU's form of `scanner.accessibility.cell_types.apply_lines`. One thread makes one base.
extern "C" __global__ void apply_lines(const unsigned short* states, Index step, const float* lines,
                                       float lowest, float knot, float top, Index length,
                                       float* logits) {
  const Index base = thread_index();
  if (base >= length) return;
  const float* line = lines + 4 * states[base / step];
  const float logit = logits[base] < lowest ? lowest : logits[base];  // NaN stays NaN
  const float capped = logit > top ? top : logit;
  const float slope = line[capped < knot ? 1 : 2];
  logits[base] = line[0] + slope * (capped - knot) + line[3] * (logit - capped);
}

struct BinSpan {
  Index start, end, first_bin;
};

// The GPU's form of `scanner.pipeline.scorers.fill_bins`. One thread makes one bin.
extern "C" __global__ void fill_bins(const float* logits, const BinSpan* spans, Index span_count,
                                     Index size, Index use_max, Index bins, unsigned short* track) {
  const Index bin = thread_index();
  if (bin >= bins) return;
  Index begun = 0;  // the spans that begin at or before this bin
  for (Index limit = span_count; begun < limit;) {
    const Index middle = (begun + limit) / 2;
    if (spans[middle].first_bin <= bin) begun = middle + 1;
    else limit = middle;
  }

  double total = 0;
  float highest = 0;
  int count = 0;
  if (begun > 0) {
    const BinSpan span = spans[begun - 1];
    const Index start = span.start + (bin - span.first_bin) * size;
    for (Index base = start; base < start + size && base < span.end; ++base) {
      if (logits[base] != logits[base]) continue;
      const float probability = 1 / (1 + expf(-logits[base]));
      total += probability;
      highest = fmaxf(highest, probability);
      ++count;
    }
  }
  track[bin] = count ? int((use_max ? highest : total / count) * TRACK_SCALE + 0.5) : NO_VALUE;
}

// Tells for each page of PAGE bases whether a logit in it reaches `lowest`.
extern "C" __global__ void mark_pages(const float* logits, Index length, float lowest,
                                      bool* marks) {
  const Index start = thread_index() * PAGE;
  if (start >= length) return;
  bool reaches = false;
  for (Index base = start; base < start + PAGE && base < length; ++base) {
    reaches |= logits[base] >= lowest;
  }
  marks[thread_index()] = reaches;
}

// Copies the first `count` logits of `pages` end to end.
extern "C" __global__ void gather_pages(const float* logits, const Index* pages, Index count,
                                        float* gathered) {
  const Index at = thread_index();
  if (at < count) gathered[at] = logits[pages[at / PAGE] * PAGE + at % PAGE];
}
