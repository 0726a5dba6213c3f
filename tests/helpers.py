"""Sequences, models and readers that the tests share. The engines' tests import no file library."""

import functools
import gzip
from pathlib import Path

import numpy as np
import safetensors.numpy

from scanner.models.model import Model
from scanner.models.networks.dssca import Sizes, tensor_sizes

DATA = Path(__file__).parent / "data"
SLICE = DATA / "chr20_slice.fa.gz"
REFERENCE_FILE = DATA / "reference.safetensors"
REFERENCE = Model(safetensors.numpy.load_file(REFERENCE_FILE), {"name": "ref", "threshold": 0.5})

CTCF_SITE = "TGGCCACCAGGGGGCGCTA"  # the consensus of JASPAR's MA0139.1


@functools.cache
def real_sequence():
    return "".join(gzip.decompress(SLICE.read_bytes()).decode().splitlines()[1:])


def random_sequence(length, seed=0):
    return "".join(np.random.default_rng(seed).choice(list("ACGT"), length, p=[0.3, 0.2, 0.2, 0.3]))


def planted(length, sites, seed=0):
    """Random sequence with `sites`, {centre: motif}."""
    bases = list(random_sequence(length, seed))
    for centre, motif in sites.items():
        start = centre - len(motif) // 2
        bases[start : start + len(motif)] = motif
    return "".join(bases)


def random_model(seed, filters=128, hidden=8, name="random", shape_filters=None):
    """Weights of a trained model's size, with batch-norm scales of both signs and one of zero."""
    rng = np.random.default_rng(seed)
    sizes = Sizes(filters, shape_filters or filters, hidden)
    tensors = {key: rng.normal(0, 0.15, shape) for key, shape in tensor_sizes(sizes).items()}
    for branch, count in (("seq", sizes.sequence), ("shape", sizes.shape)):
        tensors[f"convolution_{branch}_1.2.weight"] = np.r_[0, rng.normal(0, 1, count - 1)]
        tensors[f"convolution_{branch}_1.2.running_var"] = rng.uniform(0.5, 2, count)
    of_shape = tensors["convolution_shape_1.0.weight"]
    of_shape /= 3
    typical_shape = np.array([-6.5, 34.3, 5.1, -6.6, -0.7])
    tensors["convolution_shape_1.0.bias"] -= of_shape[:, 0].sum(axis=2) @ typical_shape
    tensors["output.2.weight"] /= 2
    return Model({key: value.astype(np.float32) for key, value in tensors.items()}, {"name": name})


def jaspar(title, counts):
    rows = (
        f"{base} [ {' '.join(map(str, row))} ]\n"
        for base, row in zip("ACGT", counts.T, strict=True)
    )
    return f">{title}\n" + "".join(rows)


def fasta_text(contigs, width=60):
    return "".join(
        f">{name}\n" + "".join(bases[i : i + width] + "\n" for i in range(0, len(bases), width))
        for name, bases in contigs.items()
    )


def write_fasta(path, contigs, width=60):
    path.write_text(fasta_text(contigs, width), encoding="utf-8")
    return path


def read_track(path, contig):
    """Each base's value by UCSC's reader, NaN in gaps."""
    import bbi

    with bbi.open(str(path)) as file:
        return file.fetch(contig, 0, file.chromsizes[contig], missing=np.nan)


def read_rows(path):
    rows = [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()]
    return [
        [int(field) if field.isdigit() and i else field for i, field in enumerate(row)]
        for row in rows
    ]


def spoil(file, state, another=None, seed=0):
    """Damage a file as a purge, a crash, a bad disk or a careless copy would."""
    content = bytearray(file.read_bytes())
    if state == "gone":
        return file.unlink()
    if state == "flipped":
        bit = np.random.default_rng(seed).integers(8 * len(content))
        content[bit // 8] ^= 1 << bit % 8
    forms = {"empty": b"", "zeros": bytes(len(content)), "short": content[:-3], "flipped": content}
    return file.write_bytes(forms[state] if state in forms else another.read_bytes())


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
