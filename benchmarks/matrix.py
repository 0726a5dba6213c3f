"""Time weight matrices on one core, beside lightmotif and MOODS, and compare their hits.

python benchmarks/matrix.py DATA_FOLDER

The sequence is chr20 beyond 30 Mb. Times are CPU time, the least of several runs, for both strands.
"""

import sys
import time
from pathlib import Path

import lightmotif
import MOODS.scan
import numpy as np

from scanner.engines.base import create_engine
from scanner.genome.references import open_genome
from scanner.kinds.matrix_hits import call_hits
from scanner.models.weight_matrix import WeightMatrix
from scanner.motifs.matrix_loading import load_motifs

START, LENGTH, P_VALUE = 35_000_000, 2_000_000, 1e-4
FACTORS = "MA0004.1,MA0035.4,MA0080.5,MA0139.1,MA0138.2,MA1929.1"


def seconds(work, runs=7):
    times = []
    for _ in range(runs):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def compare(model, codes):
    """Return nanoseconds a base, with each library's sequence and matrix prepared beforehand."""
    sites, engine = WeightMatrix.of(model), create_engine("auto", model)
    floor = sites.logit_or_best(P_VALUE)
    cut_off = floor - sites.mu - 0.002  # for unrounded weights
    text = np.frombuffer(b"ACGTN", np.uint8)[codes].tobytes().decode()
    forward = model.tensors["weights"].T.astype(float)
    both = [forward.tolist(), forward[::-1, ::-1].tolist()]
    striped = lightmotif.stripe(text)
    light = [lightmotif.ScoringMatrix(dict(zip("ACGT", it, strict=True))) for it in both]
    moods = MOODS.scan.Scanner(7)
    moods.set_motifs(both, 4 * [0.25], 2 * [cut_off])

    def our_hits():
        return call_hits(engine.base_logits(codes), codes, engine, "both", floor)

    work = {
        "scores": lambda: engine.base_logits(codes),
        "lightmotif_scores": lambda: [it.calculate(striped) for it in light],
        "hits": our_hits,
        "lightmotif_hits": lambda: [
            list(lightmotif.scan(it, striped, threshold=cut_off)) for it in light
        ],
        "moods_hits": lambda: moods.scan(text),
    }
    row = {name: f"{1e9 * seconds(each) / len(codes):.2f}" for name, each in work.items()}
    ours = {
        (hit["summit"] - sites.width // 2, int(hit["strand"] < 0)): hit["logit"] - sites.mu
        for hit in our_hits()
    }
    theirs = {
        (hit.pos, lane): hit.score for lane, its in enumerate(moods.scan(text)) for hit in its
    }
    return {
        "matrix": model.name,
        "width": sites.width,
        **row,
        "found": len(ours),
        "only_ours": len(ours.keys() - theirs.keys()),
        "only_moods": sum(theirs[hit] > cut_off + 0.004 for hit in theirs.keys() - ours.keys()),
        "worst_nats": f"{max((abs(ours[hit] - theirs[hit]) for hit in ours), default=0):.4f}",
    }


def main(data):
    genome = Path(data) / "genome/chr20.fa.gz"
    codes = open_genome(genome).read("chr20", START, START + LENGTH)
    rows = [compare(model, codes) for model in load_motifs(FACTORS)]
    for row in (rows[0], *(row.values() for row in rows)):
        print(*row, sep="\t")


if __name__ == "__main__":
    main(*sys.argv[1:])
