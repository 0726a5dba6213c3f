"""Make the table of factors: their aliases, own motifs and families.

python workflows/factors/build.py DATA

DATA holds peaks/, gtrd/, genome/ and motifs/hocomoco13.meme.gz, as docs/accuracy.md describes them.
"""

import json
import logging
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from vouching import Collections, Published, as_jaspar_writes, is_named, likeness, read_published

from scanner.core.bases import Codes
from scanner.core.paths import written_whole
from scanner.formats.matrix_files import Matrix
from scanner.genome.references import open_genome
from scanner.genome.regions import read_bed, select_regions
from scanner.models.families import TABLE
from scanner.models.model import Motif
from scanner.motifs.jaspar import Targets
from scanner.training.peak_examples import gather_sites, pool_summits
from scanner.training.summit_motif import MIN_Z, Centrality, SummitSequences

LABELS = Path(__file__).with_name("labels.toml")
TEST_CONTIG = "chr20"
MOST_SITES = 3000
MOST_BY_CHANCE = 0.1  # of the flanks hold a match, so that few summits move to a chance one
SAME_FAMILY = 0.8  # mean likeness


def training_sites(data: Path) -> Iterator[tuple[str, Codes]]:
    """Yield each factor, and the sequence around those of its summits that most peaks support."""
    # Or each file would get a notice of the contigs that a partial genome lacks.
    logging.getLogger("scanner.genome").setLevel(logging.ERROR)
    genome, files = open_genome(data / "genome/partial.fa.gz"), defaultdict(list)
    unseen = [data / "genome/hg19.blacklist.bed.gz", *genome.lengths.keys() & {TEST_CONTIG}]
    regions = select_regions(genome.lengths, None, unseen)
    for path in sorted([*data.glob("peaks/*.gz"), *data.glob("gtrd/*.gz")]):
        files[path.name.split("__")[0].split(".")[0]].append(path)
    for factor in sorted(files):
        peaks = [read_bed(path, genome.lengths) for path in files[factor]]
        sites = gather_sites(genome, pool_summits(peaks, regions))
        order = np.lexsort((np.random.default_rng(0).random(len(sites)), -sites["support"]))
        yield factor, sites["codes"][order[:MOST_SITES]]


def log_odds(probabilities: Matrix) -> Matrix:
    return np.log2(4 * probabilities).round(2)


def most_central(matrices: list[Published], sites: Codes) -> tuple[Published, Centrality]:
    """Return the matrix that best marks the summits, and how it does so at its cut-off."""
    sequences, judged = SummitSequences(sites), []
    for matrix in matrices:
        *lower, highest = sequences.centralities(log_odds(matrix.probabilities))
        allowed = [*(it for it in lower if it.by_chance <= MOST_BY_CHANCE), highest]
        judged.append((max(allowed, key=lambda it: it.z), allowed[0], matrix))
    clearest, _, matrix = max(judged, key=lambda row: row[0].z)
    if clearest.z >= MIN_Z:
        return matrix, clearest
    # The summits say too little to choose, so take the most typical matrix and the lowest cut-off.
    _, lowest, matrix = max(judged, key=lambda row: likeness(row[2], matrices).sum().round(6))
    return matrix, lowest


def group(matrices: dict[str, list[Published]], names: dict[str, str]) -> dict[str, str]:
    """Return each factor's family. One that has no name is named after its members.

    Two factors are as alike as each one's first matrix is to the nearest of the other's, since
    collections have both single and paired sites of many factors.
    """
    targets = Targets([it.probabilities for own in matrices.values() for it in own])
    starts = np.cumsum([0, *map(len, matrices.values())])[:-1]
    alike = [targets.align(own[0].probabilities).similarity for own in matrices.values()]
    nearest = np.maximum.reduceat(alike, starts, axis=1)
    distances = 1 - (nearest + nearest.T) / 2
    tree = linkage(squareform(distances.clip(0), checks=False), "average")
    clusters, family_of = defaultdict(list), {}
    for factor, number in zip(matrices, fcluster(tree, 1 - SAME_FAMILY, "distance"), strict=True):
        clusters[number].append(factor)
    for members in clusters.values():
        name = next((name for name in names if names[name] in members), "/".join(members))
        family_of |= dict.fromkeys(members, name)
    return family_of


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=Path, default=TABLE, help="By default, into the package.")
def main(data: Path, out: Path) -> None:
    labels = tomllib.loads(LABELS.read_text())
    published = read_published(data / "motifs/hocomoco13.meme.gz", labels)
    collections, rows, own = Collections(published, labels["relatives"]), {}, {}
    for factor, sites in training_sites(data):
        binds_dna = factor not in labels["recruited"]
        rows[factor] = {
            "name": factor,
            "aliases": labels["aliases"].get(factor, []),
            "binds_dna": binds_dna,
            "family": factor if binds_dna else None,
            **dict.fromkeys(("matrix", "summit_share", "motif")),
        }
        if binds_dna and (vouched := collections.vouched(factor)):
            matrix, centrality = most_central(vouched, sites)
            own[factor] = [matrix, *(it for it in vouched if is_named(it, factor))]
            turned = as_jaspar_writes(matrix.probabilities, factor)
            rows[factor] |= {
                "matrix": matrix.id,
                "summit_share": round(max(centrality.share, 0.0), 2),
                "motif": Motif(log_odds(turned), centrality.min_bits).as_card(),
            }
    for factor, family in group(own, labels["family_names"]).items():
        rows[factor]["family"] = family
    with written_whole(out) as partial:
        lines = (json.dumps(row, separators=(",", ":")) + "\n" for row in rows.values())
        partial.write_text("".join(lines))


if __name__ == "__main__":
    main()
