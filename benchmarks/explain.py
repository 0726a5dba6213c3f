"""Each main factor's top motif, from simulated DNA and from chr20, and the time of its page.

python benchmarks/explain.py DATA [FACTOR…]
"""

import sys
import time
from pathlib import Path

from scanner.analysis.explain.explanation import explain

on_chr20 = {
    "genome": Path(sys.argv[1]) / "genome/chr20.fa.gz",
    "regions": "chr20:30,000,001-62,000,000",
}
for factor in sys.argv[2:] or ["CTCF", "SPI1", "REST", "MAX", "CEBPB", "MAFK", "USF1"]:
    effects = []
    for source, options in ("simulated", {}), ("chr20", on_chr20):
        began = time.process_time()
        explanation = explain(factor, workers=1, quiet=True, **options)
        top = explanation.motifs.iloc[0]
        effects.append(explanation.filters.set_index("filter").effect)
        print(
            f"{factor} {source}: {time.process_time() - began:.1f} s, {top.consensus} "
            f"{top.share:.0%}; {top.jaspar_id} {top.jaspar_name} {top.similarity:.3f}; "
            f"{top.other_matches}"
        )
    print(f"{factor}: the filters' effects correlate at {effects[0].corr(effects[1]):.2f}")
