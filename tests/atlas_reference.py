"""The atlas for one window at a time, in float64 and from its description alone."""

import itertools

import numpy as np

WINDOW = 363
ROWS = {}
for _word in itertools.product(range(4), repeat=6):
    ROWS.setdefault(min(_word, tuple(3 - base for base in reversed(_word))), len(ROWS))


def relu(values):
    return np.maximum(values, 0)


def reference_logits(weights, window):
    """Return every output's logit for 363 codes."""
    views = np.array([view_logits(weights, window[at : at + 203]) for at in range(0, 161, 40)])
    near, far = weights["output_blend"].astype(np.float64).T
    shares = np.array([far, near, 1 - 2 * (near + far), near, far])
    return (shares * np.where(np.isnan(views), views[2], views)).sum(0) + 0 * views[2]


def view_logits(weights, window):
    if max(window) > 3:
        return np.full(len(weights["output"]), np.nan)
    w = {name: tensor.astype(np.float64) for name, tensor in weights.items()}
    matches, words = [], []
    for start in range(180):
        site = [int(base) for base in window[start : start + 24]]
        strands = site, [3 - base for base in reversed(site)]
        matches.append(np.max([w["filters"][:, range(24), it].sum(1) for it in strands], axis=0))
        words.append(w["words"][ROWS[min(tuple(it[9:15]) for it in strands)]])
    matches = relu(np.reshape(matches, (9, 20, -1)).max(1) + w["filter_bias"])
    first = relu(matches @ w["cell"].T + w["cell_bias"] + np.reshape(words, (9, 20, -1)).sum(1))
    cells = first
    for mix, bias in zip(w["mix"], w["mix_bias"], strict=True):
        cells = [
            own + relu(mix @ np.r_[own, left + right] + bias)
            for left, own, right in zip(cells, cells[1:], cells[2:], strict=False)
        ]
    middle = matches[1:8].max(0)
    pooled = np.r_[middle, first.mean(0), np.max(cells, 0), np.mean(cells, 0)]
    hidden = relu(w["hidden"] @ pooled + w["hidden_bias"])
    return w["output"] @ np.r_[middle, hidden] + w["output_bias"]


def random_weights(seed=0, filters=64, channels=32, units=64, outputs=37):
    """Return weights with which every layer matters."""
    rng = np.random.default_rng(seed)
    weights = {"words": rng.normal(0, 0.2, (len(ROWS), channels))}
    for name, shape in {
        "cell": (channels, filters),
        "mix": (2, channels, 2 * channels),
        "hidden": (units, filters + 3 * channels),
        "output": (outputs, filters + units),
    }.items():
        weights[name] = rng.normal(0, shape[-1] ** -0.5, shape)
        weights[f"{name}_bias"] = rng.normal(0, 0.3, shape[:-1])
    weights["output_blend"] = rng.uniform(0.05, 0.2, (outputs, 2))
    weights["filters"] = rng.integers(-200, 201, (filters, 24, 4)) / 512
    weights["filter_bias"] = rng.normal(-2, 0.5, filters)
    return {name: tensor.astype(np.float32) for name, tensor in weights.items()}
