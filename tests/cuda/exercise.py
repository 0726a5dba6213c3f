"""Run every kernel over ragged input on the first GPU, for compute-sanitizer to watch."""

import numpy as np
from helpers import CTCF_SITE, REFERENCE, planted

from scanner.core.bases import encode
from scanner.engines.base import create_engine
from scanner.engines.cuda.gpu import open_gpu
from scanner.engines.cuda.gpu_engine import GpuCodes
from scanner.engines.cuda.library import cupy
from scanner.pipeline.scorers import gpu_scorer

cupy.cuda.set_allocator(None)  # the pool's spare bytes would hide an overrun

codes = encode(planted(333, {200: CTCF_SITE}))
for name in ("fused", "torchscript"):
    engine = create_engine(name, REFERENCE, "cuda:0")
    with gpu_scorer(codes, open_gpu("cuda:0")) as scorer:
        scorer.score(engine, "both")
        scorer.fill_bins(np.array([[0, 333, 0]]), 10, False, np.empty(34, np.uint16))
        assert len(scorer.peaks(REFERENCE))
        logits = engine.score(GpuCodes(engine.gpu, codes), "both")
        states = engine.gpu.upload(np.zeros(34, np.uint16))
        logits.apply_lines(states, 10, np.ones((1, 4), np.float32), *np.float32([-10, -3, 0]))
