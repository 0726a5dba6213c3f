"""Log-odds, QP and BEEML on sites simulated from a known energy matrix near saturation.

python benchmarks/energies.py [--plot FILE.png] [--repeats N]

A random library of 10-mers is selected once. A site is a sequence that is at least half occupied.
BEEML is fitted to the reads, QP to 100 known sites, and log-odds to each. The ROC curves are for
telling sites among all 4^10 sequences. `slope` is that of fitted against true energies.
"""

import logging
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from scanner.motifs.energy_fitting import fit_motif
from scanner.motifs.logos import decode_words

WIDTH, READS, KNOWN_SITES = 10, 50_000, 100
MU, NONSPECIFIC = 5.0, 13.0  # kT above the best site, which is then 99.3% occupied
EVERY = (np.arange(4**WIDTH)[:, None] // 4 ** np.arange(WIDTH) % 4).astype(np.uint8)
FITS = {
    "BEEML, reads": ("reads.tsv", {"method": "beeml"}),
    "log-odds, reads": ("reads.tsv", {"method": "logodds", "column": 2}),
    "log-odds, 100 sites": ("sites.txt", {"method": "logodds"}),
    "QP, 100 sites": ("sites.txt", {"method": "qp"}),
}


def simulate(folder: Path, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Write reads.tsv and sites.txt; return the matrix, and which sequences are sites."""
    truth = rng.uniform(0.5, 4.5, (WIDTH, 4))
    truth[np.arange(WIDTH), rng.integers(4, size=WIDTH)] = 0
    energy = truth[np.arange(WIDTH), EVERY].sum(axis=1)
    occupancy = 1 / (1 + np.exp(-np.logaddexp(-energy, -NONSPECIFIC) - MU))
    counts = rng.multinomial(READS, occupancy / occupancy.sum())
    rows = zip(decode_words(EVERY[counts > 0]), counts[counts > 0], strict=True)
    (folder / "reads.tsv").write_text("".join(f"{word}\t{count}\n" for word, count in rows))
    bound = occupancy * (energy < MU)
    known = rng.choice(len(EVERY), KNOWN_SITES, p=bound / bound.sum())
    (folder / "sites.txt").write_text("\n".join(decode_words(EVERY[known])))
    return truth, energy < MU


def agreement(truth: np.ndarray, fitted: np.ndarray) -> tuple[float, float]:
    """Return r and the slope. Energies count from their column's mean, which has no meaning."""
    x, y = ((m - m.mean(axis=1, keepdims=True)).ravel() for m in (truth, fitted))
    return np.corrcoef(x, y)[0, 1], x @ y / (x @ x)


def roc(energies: np.ndarray, is_site: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Return the true positive rate at each false positive rate."""
    hits = is_site[np.argsort(energies)]
    return (hits.cumsum() / hits.sum())[~hits][(rates * np.sum(~hits)).astype(int)]


def plot(curves: dict[str, list[np.ndarray]], rates: np.ndarray, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.6, 3.2), layout="constrained")
    axes = figure.subplots()
    for label, found in curves.items():
        axes.semilogx(rates, np.mean(found, axis=0), label=label)
    axes.set(xlabel="false positive rate", ylabel="true positive rate", xlim=rates[[0, -1]])
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=100)


@click.command(help=__doc__)
@click.option("--plot", "picture", type=click.Path(path_type=Path), default="roc.png")
@click.option("--repeats", default=5, help="How many matrices.")
def main(picture: Path, repeats: int) -> None:
    logging.disable()
    rates, curves = np.geomspace(1e-6, 1e-2, 201), {label: [] for label in FITS}
    print("matrix\tfit\tr\tslope\tfound_at_1e-4\tmu\tnonspecific\tcpu_s")
    for seed in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            truth, is_site = simulate(Path(folder), np.random.default_rng(seed))
            for label, (data, options) in FITS.items():
                began = time.process_time()
                motif = fit_motif(Path(folder, data), **options)
                seconds = time.process_time() - began
                curves[label].append(roc(motif.energy(EVERY), is_site, rates))
                figures = [*agreement(truth, motif.energies), curves[label][-1][100], motif.mu]
                figures += [motif.quality.get("nonspecific_energy"), seconds]
                cells = ["NA" if figure is None else f"{figure:.4f}" for figure in figures]
                print(seed, label, *cells, sep="\t")
    plot(curves, rates, picture)


if __name__ == "__main__":
    main()
