"""Sequences of one length, each bound or not, read from users' files or made by shuffling."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes, N, encode
from scanner.core.compiling import kernel
from scanner.core.errors import ScanError, UsageError
from scanner.core.paths import PathLike, input_file, listed
from scanner.formats.fasta import is_fasta, read_records
from scanner.formats.sequence_tables import SequenceTable, read_sequence_table

logger = logging.getLogger(__name__)

Files = PathLike | list[PathLike] | tuple[PathLike, ...] | None
_Record = tuple[str, Codes, bool | None]

_LABELS = {
    **dict.fromkeys(("true", "yes", "bound", "positive", "pos"), 1),
    **dict.fromkeys(("false", "no", "unbound", "negative", "neg"), 0),
}
_NUMBER = re.compile(r"([+-]?1|0)(?:[.,]0*)?(?:[eE][+-]?0+)?")
_UNBOUND_NAME = re.compile(
    r"(?i)(?<![a-z])(neg(ative)?s?|(un|non.?|not.?)bound|background|bg|controls?|ctrl|shuf[a-z]*"
    r"|random)(?![a-z])"
)
_LABEL_TITLE = re.compile(r"labels?|class|target|y|(is.?)?bound", re.IGNORECASE)


@dataclass(frozen=True)
class Labelled:
    codes: Codes  # sequences × length, free of N
    bound: NDArray[np.bool_]
    shuffled: NDArray[np.bool_]  # an unbound sequence that is known to be a shuffle

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: NDArray[np.integer] | NDArray[np.bool_] | slice) -> "Labelled":
        return Labelled(self.codes[rows], self.bound[rows], self.shuffled[rows])


def with_shuffles(bound: Codes, rng: np.random.Generator) -> Labelled:
    is_bound = np.arange(2 * len(bound)) < len(bound)
    return Labelled(np.concatenate([bound, dinucleotide_shuffle(bound, rng)]), is_bound, ~is_bound)


def read_labelled(
    sequences: Files, negatives: Files = None, length: int | None = None, seed: int = 0
) -> Labelled:
    """Read tables with labels, or bound and unbound FASTA files, or bound sequences alone.

    Sequences longer than `length` are cut to their middle.
    """
    files = [input_file(path, "sequence") for path in (*listed(sequences), *listed(negatives))]
    contents = [_records(file) for file in files]
    given = _labels_of_files(files, contents, len(listed(negatives)))
    length = length or _common_length(files, contents)
    names, rows, bound, longer = [], [], [], 0
    for file, records, label in zip(files, contents, given, strict=True):
        for name, codes, own in records:
            if (spare := len(codes) - length) < 0:
                raise ScanError(
                    f"{file}: {name[:60]} has {len(codes):,} bases and the model reads {length:,}; "
                    "remove or extend the sequences that are shorter"
                )
            longer += spare > 0
            names.append(name)
            rows.append(codes[spare // 2 :][:length])
            bound.append(label if own is None else own)
    if longer:
        logger.warning(f"{longer:,} longer sequences are cut to their middle {length:,} bases")
    codes = np.stack(rows)
    if not (clean := (codes < N).all(axis=1)).all():
        logger.warning(f"{(~clean).sum():,} sequences hold letters besides ACGT and are left out")
    codes, is_bound = codes[clean], np.array(bound)[clean]
    if not is_bound.any() or (is_bound.all() and not all(bound)):
        kind = "unbound" if is_bound.any() else "bound"
        raise ScanError(f"{files[0]}: no {kind} sequence is free of N, or none is labelled so")
    if is_bound.all():
        logger.warning("no sequence is unbound, so a dinucleotide shuffle of each stands for that")
        return with_shuffles(codes, np.random.default_rng(seed))
    named = np.array([name.endswith("_shuf") for name in names])[clean]  # as the MEME Suite does
    return Labelled(codes, is_bound, ~is_bound & (named | _like_a_bound_one(codes, is_bound)))


def _records(file: Path) -> list[_Record]:
    if not is_fasta(file):
        table = read_sequence_table(file)
        sequences = map(encode, table.cells(table.sequences))
        return list(zip(table.cells(0), sequences, _labels(table), strict=True))
    records = list(read_records(file))
    are_labels = len(records) > 2 and {name for name, _ in records} == {"0", "1"}
    return [(name, codes, name == "1" if are_labels else None) for name, codes in records]


def _label(cell: str) -> int | None:
    return int(number[1]) if (number := _NUMBER.fullmatch(cell)) else _LABELS.get(cell.lower())


def _labels(table: SequenceTable) -> list[bool | None]:
    """Find their column by its title, or else by its content. Sequences alone have none."""
    filled = {i for row in table.rows for i, cell in enumerate(row) if cell}
    if not (others := sorted(filled - {table.sequences})):
        return [None] * len(table.rows)
    named = [i for i in others if _LABEL_TITLE.fullmatch(table.title(i))]
    found = named or [i for i in others if None not in map(_label, table.cells(i))]
    if len(found) > 1:
        raise ScanError(
            f"{table.path}: columns {found[0] + 1} and {found[1] + 1} could each be the label; "
            "head one of them, and only one, 'label'"
        )
    # Failing that, the fault is sought in the column that is most like labels.
    columns = {i: list(map(_label, table.cells(i))) for i in found or others[::-1]}
    column, labels = min(columns.items(), key=lambda item: item[1].count(None))
    table.refuse((it is None for it in labels), column, "is no label; use 1 for bound, 0 for not")
    if 0 in labels:  # -1 then means "ambiguous"
        table.refuse((it == -1 for it in labels), column, "is a third label; remove such rows")
    return [it == 1 for it in labels]


def _labels_of_files(
    files: list[Path], contents: list[list[_Record]], negatives: int
) -> list[bool]:
    """Return for each file the label of those of its sequences that have none."""
    if not files[negatives:]:
        raise UsageError("give --sequences a file")
    for file, records in zip(files[::-1], contents[::-1][:negatives], strict=False):
        if any(label for *_, label in records):
            raise UsageError(f"{file} has sequences labelled as bound; give it to --sequences")
    bare = [file for file, records in zip(files, contents, strict=True) if records[0][2] is None]
    if not negatives and bare and len(files) > 1:
        if len(bare) != 2 or len(files) != 2:
            raise UsageError(
                f"{bare[0]} has no labels; give bound files to --sequences, unbound to --negatives"
            )
        if _UNBOUND_NAME.search(bare[0].name) and not _UNBOUND_NAME.search(bare[1].name):
            raise UsageError(  # *.fa puts neg.fa before pos.fa
                f"{bare[0]} comes first, as the bound file, but is named as an unbound one; "
                "give the bound file to --sequences, and the unbound to --negatives"
            )
        logger.warning(f"taking {bare[0]} as bound and {bare[1]} as unbound")
        negatives = 1
    return [True] * (len(files) - negatives) + [False] * negatives


def _common_length(files: list[Path], contents: list[list[_Record]]) -> int:
    lengths = [len(codes) for records in contents for _, codes, _ in records]
    if min(lengths) < max(lengths):
        raise ScanError(
            f"{', '.join(map(str, files))}: the sequences have {min(lengths):,} to "
            f"{max(lengths):,} bases; make them equally long, or train with --length"
        )
    return lengths[0]


def _like_a_bound_one(codes: Codes, bound: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Tell which sequences have a bound one's dinucleotides, if more do than chance explains."""
    pairs = 4 * codes[:, :-1] + codes[:, 1:]
    counts = np.stack([(pairs == pair).sum(axis=1) for pair in range(16)], axis=1)
    kinds = np.unique(counts, axis=0, return_inverse=True)[1]
    alike = np.isin(kinds, kinds[bound])
    # Short sequences match by chance, as often as the bound ones match each other.
    chance = (np.bincount(kinds[bound])[kinds[bound]] > 1).mean()
    return alike & (alike[~bound].mean() > 0.25 + chance)


_LETTERS = N + 1


def dinucleotide_shuffle(codes: Codes, rng: np.random.Generator) -> Codes:
    """Shuffle each row of sequences × length. Every possible result is equally likely.

    A sequence is a walk whose edges are its dinucleotides (Altschul and Erickson 1985). Another
    walk uses the same edges if the last exits from its bases form a tree that leads to the final
    base. Wilson's algorithm draws that tree without bias, and the other exits take any order
    (Kandel et al. 1996).
    """
    shuffled = np.array(codes, np.uint8, order="C")
    if shuffled.size:
        _shuffle(shuffled, rng.integers(2**64, size=1, dtype=np.uint64))
    return shuffled


@kernel
def _random_below(limit: int, state: NDArray[np.uint64]) -> int:
    """Draw from SplitMix64, which is far quicker to compile and to call than numpy's generators."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = (state[0] ^ state[0] >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return int((z >> np.uint64(33)) * np.uint64(limit) >> np.uint64(31))


@kernel
def _shuffle(rows: Codes, state: NDArray[np.uint64]) -> None:
    exits = np.empty((_LETTERS, rows.shape[1]), np.uint8)
    count, last = np.empty(_LETTERS, np.int64), np.empty(_LETTERS, np.int64)
    rooted = np.empty(_LETTERS, np.bool_)
    for row in rows:
        for base in range(_LETTERS):
            count[base], rooted[base] = 0, base == row[-1]
        for i in range(len(row) - 1):
            exits[row[i], count[row[i]]] = row[i + 1]
            count[row[i]] += 1

        for first in range(_LETTERS):
            base = first
            while count[base] and not rooted[base]:
                last[base] = _random_below(count[base], state)
                base = np.int64(exits[base, last[base]])  # type: ignore[assignment]
            base = first
            while count[base] and not rooted[base]:
                rooted[base] = True
                # The tree's edge is set aside, behind the exits that are drawn freely.
                count[base] -= 1
                target = exits[base, last[base]]
                exits[base, last[base]] = exits[base, count[base]]
                last[base] = target
                base = np.int64(target)  # type: ignore[assignment]

        for i in range(len(row) - 1):
            base = row[i]
            if count[base]:
                drawn = _random_below(count[base], state)
                count[base] -= 1
                row[i + 1] = exits[base, drawn]
                exits[base, drawn] = exits[base, count[base]]
            else:
                row[i + 1] = last[base]
