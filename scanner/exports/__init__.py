"""Files made from a store: tracks, peaks and tables.

The formats are listed here by class and file name endings, so that `--help` imports none of them.
"""

Formats = dict[str, tuple[str, ...]]

TRACK_FORMATS: Formats = {
    "tracks:BigWig": (".bw", ".bigWig"),
}
PEAK_FORMATS: Formats = {
    "peak_files:Bed": (".bed",),
    "peak_files:TabixBed": (".bed.gz",),
    "peak_files:NarrowPeak": (".narrowPeak",),
    "peak_files:TabixNarrowPeak": (".narrowPeak.gz",),
    "peak_files:BigBed": (".bb", ".bigBed"),
}
TABLE_ENDINGS = (".tsv", ".tsv.gz")  # of the factor × bin table, and of hits


def endings_of(formats: Formats) -> str:
    return ", ".join(ending for endings in formats.values() for ending in endings)
