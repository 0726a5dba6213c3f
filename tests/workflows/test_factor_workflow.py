"""`workflows/factors`, from end to end on made-up data."""

import gzip
import importlib
import sys
from pathlib import Path

from helpers import fasta_text, planted

from scanner.core.bases import decode
from scanner.models.families import read_factors

FOLDER = Path(__file__).parents[2] / "workflows/factors"
GATA, E_BOX, ZINC, OTHER = "AGATAAGA", "ACCATCTGTT", "GTCCGTACGA", "TCGCTAGTGC"
MATRICES = {
    "GATA1.H13CORE.0.PS.A": GATA,
    "GATA2.H13CORE.0.P.B": GATA,
    "TAL1.H13CORE.0.P.B": GATA,
    "ZN998.H13CORE.0.P.B": GATA,
    "ZN999.H13CORE.0.P.B": OTHER,
    "ZN999.H13CORE.1.P.B": ZINC,
}
SUMMITS = range(500, 60_000, 500)


def meme_text():
    text = "MEME version 4\n\nALPHABET= ACGT\n\n"
    for name, site in MATRICES.items():
        text += f"MOTIF {name}\nletter-probability matrix: alength= 4 w= {len(site)} nsites= 100\n"
        for base in site:
            text += " ".join("0.97" if base == other else "0.01" for other in "ACGT") + "\n"
    return text


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()))


def test_each_factor_gets_its_own_most_central_motif(tmp_path, monkeypatch, caplog):
    sites = {"chr1": GATA, "chr2": ZINC, "chr20": OTHER}
    contigs = {name: planted(61_000, dict.fromkeys(SUMMITS, site)) for name, site in sites.items()}
    write(tmp_path / "genome/partial.fa.gz", fasta_text(contigs))
    write(tmp_path / "genome/hg19.blacklist.bed.gz", "chr1\t0\t100\n")
    write(tmp_path / "motifs/hocomoco13.meme.gz", meme_text())

    def peaks(contig, summits=SUMMITS):
        return "".join(f"{contig}\t{at}\t{at + 1}\n" for at in summits)

    for tf in ("GATA1", "GATA2", "TAL1", "EP300", "ZNF998"):
        write(tmp_path / f"peaks/{tf}__K562.bed.gz", peaks("chr1"))
    write(tmp_path / "gtrd/ZNF999.bed.gz", peaks("chr2", SUMMITS[:60]) + peaks("chr20"))

    caplog.set_level("NOTSET", "scanner.genome")  # so that the level which it sets is undone
    monkeypatch.syspath_prepend(FOLDER)
    try:
        words = [str(tmp_path), "--out", str(tmp_path / "table")]
        importlib.import_module("build").main(words, standalone_mode=False)
    finally:
        sys.modules.pop("build", None)  # other folders of scripts use the name
    table = read_factors(tmp_path / "table")

    assert table["GATA1"].family == table["GATA2"].family == "GATA"
    assert table["GATA2"].summit_share > 0.8 > 0.1 > table["TAL1"].summit_share
    assert decode(table["TAL1"].motif.log_odds.argmax(axis=1)) == E_BOX
    assert table["ZNF999"].matrix == "ZN999.H13CORE.1.P.B"  # and not what marks the test contig
    assert (table["ZNF998"].family, table["ZNF998"].motif) == ("ZNF998", None)
    assert (table["EP300"].binds_dna, table["EP300"].aliases) == (False, ("p300",))
