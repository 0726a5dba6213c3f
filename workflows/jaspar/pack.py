"""Rebuild the JASPAR matrices that come with the package, from the database that pyjaspar holds.

pip install pyjaspar && python workflows/jaspar/pack.py
"""

import lzma

from pyjaspar import jaspardb

from scanner.motifs.jaspar import MATRIX_FILE, RELEASE

CREDIT = (
    f"# {RELEASE} CORE, every version (https://jaspar.elixir.no; Rauluseviciute et al. 2024, "
    "Nucleic Acids Res. 52:D174), under CC BY 4.0. Only the layout is changed."
)


def main() -> None:
    lines = [CREDIT, "id\tname\ttaxon\tclass\tfamily\tcounts (all of A, then C, G and T)"]
    for motif in jaspardb(RELEASE).fetch_motifs("CORE", all_versions=True):
        counts = " ".join(f"{count:.15g}" for base in "ACGT" for count in motif.counts[base])
        groups = ("::".join(map(str.strip, it or ())) for it in (motif.tf_class, motif.tf_family))
        lines.append("\t".join([motif.matrix_id, motif.name, motif.tax_group, *groups, counts]))
    MATRIX_FILE.write_bytes(lzma.compress("\n".join([*lines, ""]).encode()))


if __name__ == "__main__":
    main()
