import dataclasses
import json

import numpy as np
import pytest
from helpers import CTCF_SITE, REFERENCE, REFERENCE_FILE, read_track, real_sequence, write_fasta
from reference import sigmoid
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import scanner
from scanner.core.bases import encode
from scanner.formats.matrix_files import read_counts
from scanner.models.cutoffs import CutOff
from scanner.training.calibration import calibrate, cut_off_table, fit_line
from scanner.training.outcomes import ROW, Outcomes

COUNTS = np.array([[17 if base == b else 1 for b in "ACGT"] for base in CTCF_SITE])
BITS = np.log2(4 * (COUNTS + 0.25) / 21)
JASPAR = ">M1 CTCF\n" + "".join(
    f"{b} [ {' '.join(map(str, row))} ]\n" for b, row in zip("ACGT", COUNTS.T, strict=True)
)


def lines(rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


MATRIX_FILES = {
    "jaspar": JASPAR,
    "windows": "\ufeff" + JASPAR.replace("\n", "\r\n"),
    "rows": lines(COUNTS.T),
    "labelled rows": ">M1\n"
    + lines([base, "|", *row] for base, row in zip("ACGT", COUNTS.T, strict=True)),
    "columns": ">M1\n" + lines(COUNTS),
    "bare meme": "MEME version 5\nMOTIF M1\n\nletter-probability matrix: nsites= 20.0\n"
    + lines(COUNTS / 20),
    "meme": "MEME version 4\n\nALPHABET= ACGT\n\nBackground letter frequencies\n"
    "A 0.25 C 0.25 G 0.25 T 0.25\n\nMOTIF M1\n"
    "letter-probability matrix: alength= 4 w= 19 nsites= 20 E= 0\n" + lines(COUNTS / 20),
    "transfac": "ID M1\nP0 A C G T\n"
    + lines([f"{i:02}", *row] for i, row in enumerate(COUNTS, 1))
    + "//\n",
}


@pytest.mark.parametrize("layout", MATRIX_FILES)
def test_matrix_files_read_alike(tmp_path, layout):
    (tmp_path / "m").write_text(MATRIX_FILES[layout], newline="")
    (matrix,) = read_counts(tmp_path / "m")
    np.testing.assert_allclose(matrix.table, COUNTS)


@pytest.mark.parametrize(
    "text", ["", "chr1\t5\t20\n", "<html>[404]</html>", JASPAR[:70], "1 2\n3 4\n5 6\n7 -8\n"]
)
def test_other_files_are_no_matrix(tmp_path, text):
    (tmp_path / "m").write_text(text)
    with pytest.raises(scanner.ScanError, match=r"holds no matrix|cut short|log-odds"):
        read_counts(tmp_path / "m")


def matrix_scores(bases):
    """The better strand of the site centred on each base."""
    windows = np.lib.stride_tricks.sliding_window_view(encode(bases), 19)
    tables = (np.c_[bits, np.full(19, np.nan)] for bits in (BITS, BITS[::-1, ::-1]))
    best = np.maximum(*(table[np.arange(19), windows].sum(axis=1) for table in tables))
    return np.pad(best.round(6), 9, constant_values=np.nan)


def test_the_measure_is_that_of_the_scanned_track(scan, command, tmp_path):
    bases = real_sequence()[:120_050] + "N" * 777 + real_sequence()[120_050:330_000]
    genome = write_fasta(
        tmp_path / "real.fa", {"with": bases, "without": real_sequence()[-50_000:]}
    )
    result = scan(genome=genome)
    strong = result.store.peaks(threshold=0.2)
    summits = np.union1d(
        strong["summit"][strong["contig"] == "with"][::2], range(5000, 330_000, 19_000)
    )
    summits = summits[np.diff(summits, prepend=0) > 200]
    for name, shift in (("a.bed", -20), ("b.bed", 20)):  # each pair merges into one summit
        (tmp_path / name).write_text(
            "".join(f"with\t{at + shift}\t{at + shift + 1}\n" for at in summits)
        )
    (tmp_path / "m.jaspar").write_text(JASPAR.replace("M1", "M2").replace("17", "1", 9) + JASPAR)

    words = ["--model", REFERENCE_FILE, "--genome", genome, "--peaks", "a.bed", "b.bed"]
    words += ["--exclude", "with:50,101-70,000", "--motif", "m.jaspar"]
    report = json.loads(command("evaluate", *words, "--plot", "pr.png", "--json").out)

    tracks = {"": read_track(result.track, "with"), "matrix_": matrix_scores(bases)}
    for prefix, track in tracks.items():
        bound = [
            np.nanmax(track[at - 100 : at + 101]) for at in summits if not 50_100 <= at < 70_000
        ]
        unbound = [
            np.nanmax(track[at : at + 200])
            for at in range(0, len(bases) - 199, 200)
            if "N" not in bases[at : at + 200]
            and np.abs(summits - at - 100).min() > 400
            and not 50_100 - 200 < at < 70_000
        ]
        expected = average_precision_score([1] * len(bound) + [0] * len(unbound), bound + unbound)
        assert report[f"{prefix}average_precision"] == pytest.approx(expected, rel=1e-3)
        assert (report["summits"], report["unbound_tiles"]) == (len(bound), len(unbound))
    assert report["matrix"] == "M1"
    alone = command("evaluate", *words[2:], "--motif-name", "M1", "--json")
    assert json.loads(alone.out)["average_precision"] == report["matrix_average_precision"]
    assert command("evaluate", *words[2:]).status == 2
    assert command("evaluate", *words, "--tf", "MAX").status == 2
    assert (tmp_path / "pr.png").read_bytes().startswith(b"\x89PNG")
    assert command("evaluate", *words, "--plot", "pr.png").status == 1
    header, row = command("evaluate", *words).out.splitlines()
    assert dict(zip(header.split("\t"), row.split("\t"), strict=True))["summits"] == str(len(bound))


def simulated(count, slope, intercept, seed):
    rng, rows = np.random.default_rng(seed), np.zeros(count, ROW)
    rows["logit"], rows["weight"] = rng.normal(-2, 2, count), 1
    rows["is_true"] = rng.random(count) < sigmoid(slope * rows["logit"] + intercept)
    rows["segment"] = np.arange(count) * 100 // count
    return rows


def test_the_calibration_line_is_a_weighted_logistic_regression():
    rows = simulated(5000, 0.4, -4, seed=0)
    rows["weight"][rows["logit"] < -3] = 20
    fitted = LogisticRegression(C=np.inf, tol=1e-8).fit(
        rows["logit"][:, None].astype(float), rows["is_true"], rows["weight"].astype(float)
    )
    assert fit_line(rows) == pytest.approx(
        (fitted.coef_.item(), fitted.intercept_.item()), abs=1e-3
    )


def test_stated_precision_holds_on_fresh_peaks():
    peaks, fresh = simulated(20_000, 0.7, -1, seed=1), simulated(200_000, 0.7, -1, seed=2)
    model, (slope, intercept) = calibrate(
        REFERENCE, Outcomes(peaks, peaks, peaks[peaks["is_true"]]), "here"
    )
    assert (slope, intercept) == pytest.approx((0.7, -1), abs=0.06)
    np.testing.assert_allclose(
        model.tensors["output.2.weight"], slope * REFERENCE.tensors["output.2.weight"], rtol=1e-6
    )

    def observed(cut_off):
        return fresh["is_true"][
            sigmoid(slope * fresh["logit"] + intercept) >= cut_off.for_model(model)
        ].mean()

    low, high = model.card["measured"]["precision_interval"]
    assert low - 0.02 < observed(CutOff()) < high + 0.02 and high - low < 0.06
    assert 0.6 <= observed(CutOff(precision=0.6)) < 0.68


def test_a_precision_that_rests_on_few_peaks_is_refused_with_the_best():
    peaks = np.zeros(110, ROW)
    peaks["logit"], peaks["weight"] = np.repeat([5, 0], [10, 100]), 1
    peaks["is_true"][:55] = True
    table = cut_off_table(Outcomes(peaks, peaks, peaks[:55]))
    model = dataclasses.replace(REFERENCE, card={"name": "few", "cut_offs": table})
    with pytest.raises(
        scanner.ScanError, match=r"few cannot promise a precision of 0.9.* is 0.45,"
    ):
        CutOff(precision=0.9).for_model(model)
    with pytest.raises(scanner.ScanError, match="no measured precision"):
        CutOff(precision=0.9).for_model(REFERENCE)
