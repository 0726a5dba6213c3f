"""D-SSCA as defined, a window at a time in float64, sharing no code with the package."""

import csv
from importlib.resources import files

import numpy as np

with (files("scanner.models") / "data/pentamers.tsv").open() as table:
    PENTAMERS = {row.pop("pentamer"): row for row in csv.DictReader(table, delimiter="\t")}


def reverse_complement(sequence):
    return sequence[::-1].translate(str.maketrans("ACGTacgt", "TGCAtgca"))


def shape_rows(window):
    rows = {name: np.zeros(101) for name in ("EP", "HelT", "MGW", "ProT", "Roll")}
    centred = {i: PENTAMERS[window[i - 2 : i + 3]] for i in range(2, 99)}
    for name in ("EP", "MGW", "ProT"):
        rows[name][2:99] = [float(centred[i][name]) for i in range(2, 99)]
    for name in ("HelT", "Roll"):
        rows[name][1] = float(centred[2][name + "1"])
        for i in range(2, 98):
            rows[name][i] = (float(centred[i][name + "2"]) + float(centred[i + 1][name + "1"])) / 2
        rows[name][98] = float(centred[98][name + "2"])
    return np.array(list(rows.values()))


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


def branch(tensors, name, rows):
    def get(template):
        return tensors[template.format(name)].astype(np.float64)

    def attend(pooled):
        for layer in "02":
            weight = get("attention_{}.shared_layer." + layer + ".weight")
            pooled = np.maximum(
                weight @ pooled + get("attention_{}.shared_layer." + layer + ".bias"), 0
            )
        return pooled

    patches = np.array([rows[:, i : i + 16].ravel() for i in range(0, 86, 2)])
    filters = get("convolution_{}_1.0.weight")
    maps = np.maximum(
        patches @ filters.reshape(len(filters), -1).T + get("convolution_{}_1.0.bias"), 0
    )
    maps -= get("convolution_{}_1.2.running_mean")
    maps /= np.sqrt(get("convolution_{}_1.2.running_var") + 1e-5)
    maps = maps * get("convolution_{}_1.2.weight") + get("convolution_{}_1.2.bias")
    maps = np.maximum(maps[:-1], maps[1:])
    return sigmoid(attend(maps.mean(axis=0)) + attend(maps.max(axis=0))) * maps.max(axis=0)


def logit(tensors, window):
    window = window.upper()
    if set(window) - set("ACGT"):
        return np.nan
    one_hot = np.array([[base == row for base in window] for row in "ACGT"], np.float64)
    joined = [*branch(tensors, "seq", one_hot), *branch(tensors, "shape", shape_rows(window))]
    return tensors["output.2.weight"][0].astype(np.float64) @ joined + float(
        tensors["output.2.bias"][0]
    )


def logits(tensors, sequence):
    """The forward logit of each window."""
    return np.array([logit(tensors, sequence[i : i + 101]) for i in range(len(sequence) - 100)])


def track(tensors, sequence, strand="both"):
    """The probability at each base, NaN where it has none."""
    strands = []
    if strand != "reverse":
        strands.append(logits(tensors, sequence))
    if strand != "forward":
        strands.append(logits(tensors, reverse_complement(sequence))[::-1])
    values = np.full(len(sequence), np.nan)
    if len(sequence) > 100:
        values[50:-50] = sigmoid(np.mean(strands, axis=0))
    return values
