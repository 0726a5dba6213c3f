"""Files made from a store: tracks, peaks and tables.

The formats are listed here by class and file name endings, so that `--help` imports none of them.
"""

Formats = dict[str, tuple[str, ...]]

TRACK_FORMATS: Formats = {
    "bigwig:BigWig": (".bw", ".bigWig"),
}
PEAK_FORMATS: Formats = {
    "bed:Bed": (".bed",),
    "tabix:TabixBed": (".bed.gz",),
    "bed:NarrowPeak": (".narrowPeak",),
    "tabix:TabixNarrowPeak": (".narrowPeak.gz",),
    "bigbed:BigBed": (".bb", ".bigBed"),
}
TABLE_ENDINGS = (".tsv", ".tsv.gz")  # of the factor × bin table, and of hits


def endings_of(formats: Formats) -> str:
    return ", ".join(ending for endings in formats.values() for ending in endings)
