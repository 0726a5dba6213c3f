"""Write matrices as each program does. A matrix is an identifier, a factor and its counts.

`python tests/matrix_writers.py [FILE…]` sends all of JASPAR, and the files' matrices, through each.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from scanner.formats.matrix_files import read_counts
from scanner.motifs.jaspar import core_matrices


def rows(table, labels=None, gap="\t", form="{:.10g}".format, end=""):
    leads = [[] for _ in table] if labels is None else [[str(label)] for label in labels]
    lines = (gap.join([*lead, *map(form, row)]) for lead, row in zip(leads, table, strict=True))
    return "".join(f"{line}{end}\n" for line in lines)


def shares(counts):
    return counts / counts.sum(axis=1, keepdims=True)


def consensus(counts):
    return "".join("ACGT"[base] for base in counts.argmax(axis=1))


def numbered(table, **style):
    return rows(table, [f"{at:02}" for at in range(1, len(table) + 1)], **style)


def grouped(number):
    return f"{number:,.10g}"


def german(number):
    return grouped(number).translate(str.maketrans(",.", ".,"))


def _meme(id, factor, counts):
    facts = f"alength= 4 w= {len(counts)} nsites= {counts[0].sum():.6e} E= 0"
    body = rows(shares(counts), gap="  ", form=" {:.6f}".format)
    return f"MOTIF {id} {factor}\nletter-probability matrix: {facts}\n{body}URL none\n\n"


def _meme_xml(id, factor, counts):
    value = '<value letter_id="{}">{:.6f}</value>\n'.format
    arrays = (
        f"<alphabet_array>{''.join(map(value, 'ACGT', it))}</alphabet_array>"
        for it in shares(counts)
    )
    return (
        f'<motif id="motif_1" name="{id}" alt="{factor}" width="{len(counts)}" sites="50">'
        f"<probabilities><alphabet_matrix>{''.join(arrays)}</alphabet_matrix></probabilities></motif>"
    )


def _streme_xml(id, factor, counts):
    positions = (
        '<pos A="{:g}" C="{:g}" G="{:g}" T="{:g}"/>\n'.format(*it) for it in shares(counts)
    )
    return f'<motif id="{id}" alt="{factor}" width="{len(counts)}">{"".join(positions)}</motif>\n'


def _uniprobe(id, factor, counts):
    labels, energies = ["A:", "C:", "G:", "T:"], -np.log(4 * shares(counts + 1)).T
    return (
        f"# Motif: AC.GT\tEnrichment Score: 0.49\n1\tAC.GT\t0.49\n\n"
        f"Enrichment score matrix\n\n{rows(energies / -9, labels)}\n"
        f"Energy matrix for enoLOGOS\n\n{rows([range(1, len(counts) + 1)], ['PO'])}"
        f"{rows(energies, labels)}\nProbability matrix\n\n{rows(shares(counts).T, labels)}\n\n"
    )


WRITERS = {
    "jaspar": lambda i, f, c: (
        f">{i}\t{f}\n" + rows(c.T, [f"{b}  [" for b in "ACGT"], " ", end=" ]")
    ),
    "jaspar, bare": lambda i, f, c: f">{i} {f}\n" + rows(c.T, gap=" "),
    "hocomoco": lambda i, f, c: f">{f}_HUMAN.H11MO.0.A\n" + rows(c),
    "homer": lambda i, f, c: (
        f">{consensus(c)}\t{f}(Zf)/K562-{i}/Homer\t6.04\t-1.7e+03\t0\tT:9(5%),B:2(1%),P:1e-9\n"
        + rows(shares(c), form="{:.3f}".format)
    ),
    "cis-bp": lambda i, f, c: (
        f"TF\tT1_2.00\nTF Name\t{f}\nGene\tG1\nMotif\t{i}\nFamily\tC2H2 ZF\nSpecies\tMus_musculus\n"
        f"Pos\tA\tC\tG\tT\n{rows(shares(c), range(1, len(c) + 1))}\n\n"
    ),
    "uniprobe": lambda i, f, c: (
        f"Gene:  {f}_primary  Motif:  AC.GT  Enrichment Score:  0.49\n"
        + rows(shares(c).T, ["A:", "C:", "G:", "T:"])
    ),
    "uniprobe, whole": _uniprobe,
    "encode": lambda i, f, c: f">{f}_known1 {f}_jaspar_{i}\n" + rows(shares(c), consensus(c), " "),
    "transfac": lambda i, f, c: (
        f"AC  {i}\nXX\nID  V${f}_01\nXX\nNA  {f}\nXX\nP0 A C G T\n{numbered(c, end=' N')}XX\n//\n"
    ),
    "stamp": lambda i, f, c: f"DE\t{f}\t{i}\n{numbered(c, end=chr(9) + 'X')}XX\n",
    "meme": _meme,
    "meme's xml": _meme_xml,
    "streme's xml": _streme_xml,
    "csv": lambda i, f, c: f">{f},,,,\n,A,C,G,T\n" + rows(c, range(len(c)), ","),
    "decimal commas": lambda i, f, c: f">{f}\n" + rows(shares(c).T, "ACGT", ";", german),
    "thousands commas": lambda i, f, c: f">{f}\n" + rows(c.T, "ACGT", form=grouped),
    "thousands points": lambda i, f, c: f">{f}\nA;C;G;T\n" + rows(c, gap=";", form=german),
    "quoted": lambda i, f, c: f">{f}\n" + rows(c.T, "ACGT", ",", lambda it: f'"{grouped(it)}"'),
}
_AROUND = {
    "meme": "MEME version 4\n\nALPHABET= ACGT\n\n{}",
    "meme's xml": "<?xml version='1.0'?>\n<MEME version='5'><motifs>{}</motifs></MEME>\n",
    "streme's xml": "<STREME version='5'><motifs>{}</motifs></STREME>\n",
}


def written(layout, matrices):
    return _AROUND.get(layout, "{}").format("".join(WRITERS[layout](*it[:3]) for it in matrices))


def survives(matrix, read):
    same_shape = read.table.shape == matrix[2].shape
    return same_shape and np.allclose(shares(read.table), shares(matrix[2]), atol=0.002)


if __name__ == "__main__":
    from scanner import ScanError

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "matrices")
        for collection in [core_matrices(None), *map(read_counts, sys.argv[1:])]:
            matrices = [(it[0], it[1] or it[0].split(".")[0], it[2]) for it in collection]
            for layout in WRITERS:
                file.write_text(written(layout, matrices))
                together = sum(map(survives, matrices, read_counts(file)))
                wrong, refused = [], []
                for matrix in matrices:
                    file.write_text(written(layout, [matrix]))
                    try:
                        (read,) = read_counts(file)
                        wrong += [] if survives(matrix, read) else [matrix[0]]
                    except ScanError as error:
                        refused.append(str(error))
                print(f"{layout}: {together} of {len(matrices)} in one file; alone,", end=" ")
                print(f"{len(wrong)} wrong, {len(refused)} refused", *wrong[:5], *refused[:2])
