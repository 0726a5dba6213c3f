import io
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import reference
from Bio import motifs
from browsing import start_chromium
from helpers import CTCF_SITE, REFERENCE, planted, random_model, random_sequence, write_fasta

import scanner
from scanner import load_model
from scanner.analysis.explain import explanation as explaining
from scanner.analysis.explain.channels import Branch
from scanner.analysis.explain.explanation import explain
from scanner.analysis.explain.learnt import Learnt
from scanner.analysis.explain.site_search import Search, simulate, windows_of
from scanner.analysis.explain.subjects import given_site
from scanner.analysis.variants.reporting import score_variants
from scanner.core.bases import encode
from scanner.engines.base import create_engine
from scanner.models.model import Model, Motif
from scanner.models.shapes import SHAPES, shape_rows
from scanner.models.weight_matrix import matrix_model
from scanner.motifs.jaspar import Jaspar, Targets

SITE = planted(301, {150: CTCF_SITE}, seed=5)
WEIGHTS = np.random.default_rng(0).normal(0, 2, (8, 4)).round()
MATRIX = matrix_model("eight", WEIGHTS)
JASPAR = Jaspar("vertebrates")
HOSTILE = "=<script>alert(1)<img>"
DELTAS = [f"delta_{base}" for base in "ACGT"]


@pytest.fixture(autouse=True)
def few_windows(monkeypatch):
    monkeypatch.setattr(explaining, "_BOUND_WINDOWS", 100)
    monkeypatch.setattr(explaining, "_PROBED_SITES", 16)
    monkeypatch.setattr(explaining, "_MAX_BASES", 1_000_000)


def stretches(seed, site=""):
    return np.array([encode(planted(301, {150: site}, seed + i)) for i in range(60)])


def test_branches_add_up_to_the_definition():
    model, windows = random_model(1, filters=24), [random_sequence(101, seed) for seed in range(40)]
    codes = np.array([encode(window) for window in windows])
    branches = Branch(model, "seq"), Branch(model, "shape")
    logits = sum(it.logits(it.run(it.rows(codes))) for it in branches)
    expected = [reference.logit(model.tensors, window) for window in windows]
    assert logits + model.tensors["output.2.bias"] == pytest.approx(expected, abs=1e-4)
    assert np.allclose(branches[1].rows(codes)[0].T, reference.shape_rows(windows[0]), atol=1e-5)
    assert np.isnan(shape_rows(encode("ACGTACGNTACGTAC"))[5:9]).all()


def test_effects_add_up_to_the_lead_and_an_unread_input_has_none():
    tensors = {name: tensor.copy() for name, tensor in REFERENCE.tensors.items()}
    tensors["convolution_shape_1.0.weight"][:, 0, SHAPES.index("Roll")] = 0
    tensors["convolution_seq_1.0.weight"][7] = 0
    model, bound, unbound = Model(tensors, {"name": "x"}), stretches(0, CTCF_SITE), stretches(100)
    learnt, engine = Learnt(model, bound, unbound, JASPAR), create_engine("auto", model)
    high, low = (engine.base_logits(rows.ravel())[150::301].mean() for rows in (bound, unbound))
    assert learnt.lead == pytest.approx(high - low, abs=1e-3)
    assert sum(learnt.inputs.values()) == pytest.approx(high - low, abs=1e-3)
    assert learnt.effects.sum() == pytest.approx(high - low, rel=0.01)
    assert learnt.inputs["Roll"] == learnt.effects[7] == 0


def test_a_motif_that_lowers_the_score_is_called_avoided():
    tensors = REFERENCE.tensors | {"output.2.weight": -REFERENCE.tensors["output.2.weight"]}
    without, holding = stretches(100), stretches(0, CTCF_SITE)
    learnt = Learnt(Model(tensors, {"name": "x"}), without, holding, JASPAR)
    best = learnt.tables()["motifs"].iloc[0]
    assert (best.role, best.jaspar_name) == ("avoided", "CTCF")
    assert "MOTIF x_1_avoided MA0139" in learnt.meme()


def test_a_motif_is_found_at_its_offset_and_strand():
    matrices = np.random.default_rng(0).dirichlet([0.3] * 4, (3, 12))
    query = np.pad(matrices[1][::-1, ::-1], ((3, 1), (0, 0)), constant_values=0.25)
    similarity, offset, reverse = Targets(list(matrices)).align(query)
    assert (similarity[1], offset[1], reverse[1]) == (pytest.approx(1), 3, True)
    assert max(similarity[[0, 2]]) < 0.7
    matches = JASPAR.nearest(np.eye(4)[encode("TGACTCA")], 2, "pu.1")
    assert [match.name.upper() == "SPI1" for match in matches] == [False, False, True]


def test_simulated_sites_pass_the_cut_off_and_are_unrelated():
    model = load_model("USF1")
    found = simulate(Search(model, create_engine("auto", model), model.threshold, 20, 0))
    bound, unbound = (
        [reference.track(model.tensors, "".join("ACGT"[c] for c in row))[50] for row in rows]
        for rows in map(windows_of, (found.bound, found.unbound))
    )
    assert np.mean(np.array(bound) >= model.threshold) >= 0.8
    assert max(unbound) < model.threshold / 2
    identity = (windows_of(found.bound)[:, None] == windows_of(found.bound)).mean(axis=2)
    assert identity[np.triu_indices(20, 1)].max() < 0.55


def test_with_no_genome_and_no_torch_ctcf_has_its_own_motif(tmp_path):
    script = (
        "import sys; sys.modules['torch'] = None; from scanner.cli.main import main; "
        "import scanner.analysis.explain.explanation as it; it._BOUND_WINDOWS = 100; "
        "it._MAX_BASES = 0; "
        "sys.exit(main('explain --tf ctcf --out x.html'.split()))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    best = pd.read_csv(tmp_path / "x.motifs.tsv", sep="\t").iloc[0]
    assert best.jaspar_name.startswith("CTCF") and best.similarity > 0.8
    first = motifs.parse(io.StringIO((tmp_path / "x.meme").read_text()), "minimal")[0]
    assert re.search("AG..GGC", str(first.consensus))  # as at a peak on the + strand
    assert "the sequences are simulated" in (tmp_path / "x.html").read_text(encoding="utf-8")


def test_unequal_branches_keep_their_filters_apart():
    model = random_model(2, filters=5, shape_filters=2)
    learnt = Learnt(model, stretches(0, CTCF_SITE), stretches(100), JASPAR)
    table = learnt.tables()["filters"].set_index("filter")
    assert sorted(table.index) == [*(f"seq_{i}" for i in range(5)), "shape_0", "shape_1"]
    assert table.effect.filter(like="shape").sum() == pytest.approx(learnt.shape_lead, abs=1e-3)


@pytest.fixture(scope="module")
def on_a_genome(tmp_path_factory):
    """A hostile name on a model, and on a contig with many sites."""
    folder, name = tmp_path_factory.mktemp("explain"), HOSTILE
    sites = dict.fromkeys(range(500, 75_000, 500), CTCF_SITE)
    genome = write_fasta(folder / "g.fa", {name: planted(75_000, sites), "one": SITE})
    model = Model(REFERENCE.tensors, {"name": name, "threshold": 0.5})
    options = {"regions": ["one:151", f"{name}:1-90"], "out": folder / "a b.html", "quiet": True}
    return explain(model=model, genome=genome, **options), folder


def test_changes_equal_the_definition(on_a_genome):
    table = on_a_genome[0].sites.query("chrom == 'one'").set_index("pos")
    assert (table.index[0], table.index[-1], "".join(table.ref)) == (101, 201, SITE[100:201])

    def allele(sequence):
        strands = sequence, reference.reverse_complement(sequence)
        return np.mean([reference.logits(REFERENCE.tensors, strand) for strand in strands])

    for pos, base in (101, "A" if SITE[100] != "A" else "C"), (151, "T"):
        left, right = SITE[pos - 101 : pos - 1], SITE[pos : pos + 100]
        delta = allele(left + base + right) - allele(left + SITE[pos - 1] + right)
        assert table.loc[pos, f"delta_{base}"] == pytest.approx(delta, abs=1e-3)
    shapes = reference.shape_rows(SITE[100:201]).T
    assert table[list(SHAPES)][2:98].to_numpy() == pytest.approx(shapes[2:98], abs=1e-4)


def test_changes_equal_those_of_a_vcf(on_a_genome):
    explanation, folder = on_a_genome
    table = explanation.sites.query("chrom == 'one'")
    lines = [f"one\t{it.pos}\t.\t{it.ref}\tA,C,G,T\n" for it in table.itertuples()]
    (folder / "x.vcf").write_text("".join(lines))
    effects = score_variants(folder / "g.fa", vcf=folder / "x.vcf", model=REFERENCE, quiet=True)
    assert table[DELTAS].to_numpy().ravel() == pytest.approx(effects.delta.fillna(0), abs=1e-4)


def test_the_genomes_own_sites_are_used(on_a_genome):
    explanation, folder = on_a_genome
    assert "best peaks in 75,101 bp searched in g.fa" in explanation.html
    profile = "".join(explanation.profile[list("ACGT")].idxmax(axis=1))
    assert CTCF_SITE in profile  # as in JASPAR, since this model has no motif of its own
    assert "\t=" not in (folder / "a b.sites.tsv").read_text()


@pytest.mark.parametrize("site", [CTCF_SITE, reference.reverse_complement(CTCF_SITE)])
def test_motifs_read_as_the_models_own_does(site):
    own = Motif(np.where(np.eye(4)[encode(site)], 1.5, -2.0), 10)
    model = REFERENCE.with_card(motif=own.as_card())
    learnt = Learnt(model, stretches(0, CTCF_SITE), stretches(100), JASPAR)
    assert site in "".join(learnt.profile()[list("ACGT")].idxmax(axis=1))
    assert site[5:14] in learnt.tables()["motifs"].consensus[0].upper()
    assert site[6:13] in learnt.tables()["filters"].consensus[0].upper()


def test_a_model_whose_shape_filters_are_dead_gives_shape_no_share(genome):
    dead = np.full_like(REFERENCE.tensors["convolution_shape_1.0.bias"], -1e4)
    model = Model(REFERENCE.tensors | {"convolution_shape_1.0.bias": dead}, REFERENCE.card)
    explanation = explain(model=model, genome=genome, regions="chr2:401", quiet=True)
    assert explanation.inputs.share.tolist() == pytest.approx([1, 0, 0, 0, 0, 0], abs=1e-5)
    assert "gives 0% of the lead" in explanation.html and "<dd>0% of the" in explanation.html
    assert "Gates of the sequence" in explanation.html
    assert "Gates of the shape" not in explanation.html


def test_shapes_total_share_is_that_of_its_five_features(on_a_genome):
    share = on_a_genome[0].inputs.set_index("input").share[list(SHAPES)].sum()
    assert f"gives {share:.0%} of the lead in all" in on_a_genome[0].html


def test_the_atlas_is_explained_as_it_scans_and_scores_variants(tmp_path):
    """Its windows lie on a grid, so the contig's offset matters."""
    reverse = reference.reverse_complement(CTCF_SITE)
    sites = {at: (CTCF_SITE, reverse)[at % 2] for at in range(700, 20_000, 1013)}
    genome = write_fasta(tmp_path / "g.fa", {"c": planted(20_000, sites)})
    options = {"tf": "CTCF", "network": "atlas", "quiet": True}
    explanation = explain(genome=genome, regions="c:1714", out=tmp_path / "x.html", **options)
    best = explanation.motifs.iloc[0]
    assert "CTCF" in best.jaspar_name and best.sites >= 12 and "AGGGGGC" in best.consensus
    assert explanation.filters is None and (tmp_path / "x.meme").exists()

    table = explanation.sites
    store = scanner.scan(genome=genome, store=tmp_path / "s.zarr", bin=1, workers=1, **options)
    track = store.track(f"c:{table.pos.min()}-{table.pos.max()}")
    assert table.probability.to_numpy() == pytest.approx(track, abs=1e-3)
    peak = store.peak_frame().query("1700 < summit < 1730").probability.item()
    assert f"</a> of {peak:.3g}</b>" in explanation.html
    table = table[::7]
    lines = [f"c\t{it.pos}\t.\t{it.ref}\tA,C,G,T\n" for it in table.itertuples()]
    (tmp_path / "x.vcf").write_text("".join(lines))
    effects = score_variants(genome, vcf=tmp_path / "x.vcf", **options)
    assert table[DELTAS].to_numpy().ravel() == pytest.approx(effects.delta.fillna(0), abs=1e-4)


def test_the_shortest_sequence_that_the_atlas_takes_has_a_score():
    engine = create_engine("auto", load_model("CTCF", network="atlas"))
    sequence = random_sequence(engine.window + engine.step - 1)
    options = {"network": "atlas", "sites_only": True}
    assert explain("CTCF", sequence=sequence, **options).sites.probability.notna().any()
    with pytest.raises(scanner.UsageError, match=f"needs {len(sequence)} of"):
        explain("CTCF", sequence=sequence[1:], **options)


def test_the_other_strand_of_a_site_is_the_site_of_the_other_strand():
    search = Search(REFERENCE, create_engine("auto", REFERENCE), 0.5, 1, 0)
    (site,), (other,) = (
        given_site(search, it)[0] for it in (SITE, reference.reverse_complement(SITE))
    )
    assert site.turned().letters == other.letters
    for name in "probability", "deltas", "shapes":
        ours, theirs = getattr(site.turned(), name), getattr(other, name)
        assert ours[:-3] == pytest.approx(theirs[:-3], abs=1e-3, nan_ok=True)


def test_no_peak_beside_a_gap_is_not_taken_for_no_binding(genome):
    options = {"model": REFERENCE, "genome": genome, "sites_only": True}
    assert "cannot score every base" in explain(regions="chr2:1290", **options).html
    assert "cannot score every base" not in explain(regions="chr2:150", **options).html


def test_a_site_without_the_factors_motif_names_the_one_that_matters():
    explanation = explain(model=REFERENCE, sequence=SITE, sites_only=True)
    assert "the motif of <b>CTCF" in explanation.html and explanation.motifs is None


def test_own_sites_come_first_and_an_indirect_peak_is_called_so(tmp_path):
    weaker = CTCF_SITE[:-2] + "GG"
    genome = write_fasta(tmp_path / "g.fa", {"c": planted(2000, {500: CTCF_SITE, 1500: weaker})})
    motif = Motif(np.where(np.eye(4)[encode(weaker)], 1.5, -2.0), 10).as_card()
    model = REFERENCE.with_card(motif=motif, own_sites={"min_bits": 25})
    options = {"model": model, "genome": genome, "sites": 1, "sites_only": True, "quiet": True}
    own, other = explain(**options), explain(regions="c:501", **options)
    assert own.sites.pos.median() == 1501 and "reports it only with" not in own.html
    assert "reports it only with <code>--indirect" in other.html


IN_VIEW = """
    const seen = it => { const box = it.getBoundingClientRect();
        return box.width && box.left >= 0 && box.right <= innerWidth && box.bottom <= innerHeight };
    return [...document.querySelectorAll(arguments[0])].filter(seen).map(it => it.textContent)"""


def test_the_page_in_a_browser(on_a_genome, tmp_path):
    explanation, folder = on_a_genome
    far_right = planted(480, {400: reference.reverse_complement(CTCF_SITE)})
    explain("CTCF", sequence=far_right, sites_only=True, out=tmp_path / "x.html")
    browser = start_chromium()
    try:
        browser.get((folder / "a b.html").as_uri())
        run = browser.execute_script
        assert run("return document.querySelector('h1').innerText") == HOSTILE
        assert (
            run("return document.scripts.length + performance.getEntriesByType('resource').length")
            == 0
        )
        cells = run("return document.querySelectorAll('.wide rect').length")
        assert cells == 3 * len(explanation.sites)
        links = run("return [...document.querySelectorAll('footer a')].map(a => a.href)")
        assert set(links) == {path.as_uri() for path in folder.glob("a b.*[ve]")}
        terms = "[...document.querySelectorAll('a[href^=\"#\"]')]"
        assert run(f"return {terms}.every(a => document.querySelector(a.hash))")

        for width in 1280, 360:
            screen = {"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": False}
            browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
            for page in folder / "a b.html", tmp_path / "x.html":
                browser.get(page.as_uri())
                assert run("return document.documentElement.scrollWidth <= innerWidth")
            assert CTCF_SITE in "".join(run(IN_VIEW, ".close .bases text"))
            assert run(IN_VIEW, ".close .label b") == ["Motif of CTCF", "Importance", "Each change"]
            browser.find_element("css selector", "label").click()
            assert far_right[391:410] in "".join(run(IN_VIEW, ".close .bases text"))
        assert browser.get_log("browser") == []
    finally:
        browser.quit()


def test_a_long_region_shows_its_peaks_and_a_small_genome_is_owned_up_to(genome, caplog):
    explanation = explain(model=REFERENCE, genome=genome, regions="chr2", quiet=True)
    centres = sorted(explanation.sites.groupby("site").pos.median())
    assert centres == pytest.approx([400, 1000, 2100], abs=12)
    assert "too few" in caplog.text and "so the sequences are simulated" in explanation.html


def test_a_model_that_never_reaches_its_cut_off_still_gets_a_page():
    tensors = {name: 0 * tensor for name, tensor in random_model(0, filters=8).tensors.items()}
    model = Model(tensors, {"name": "flat", "threshold": 0.9})
    explanation = explain(model=model, sites=1, quiet=True)
    assert explanation.motifs.empty and "0 of them" in explanation.html
    assert not re.search(r"\bnan\b", explanation.html)


def test_a_matrix_gets_the_site_part(tmp_path):
    word = "".join("ACGT"[base] for base in WEIGHTS.argmax(axis=1))
    genome = write_fasta(tmp_path / "g.fa", {"c": planted(900, {504: word})})
    found = explain(model=MATRIX, genome=genome, sites=1, out=tmp_path / "m.html", quiet=True)
    assert found.motifs is None and found.sites.pos.median() == 505
    assert {path.name for path in tmp_path.glob("m.*")} == {"m.html", "m.sites.tsv"}
    alone = explain(model=MATRIX, sequence=f" {word.lower()}\r\n", quiet=True).sites
    assert alone[DELTAS].to_numpy() == pytest.approx(WEIGHTS - WEIGHTS.max(axis=1, keepdims=True))
    assert explain(model=MATRIX, quiet=True).sites.groupby("site").probability.max().min() >= 0.5


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--tf CTCF,MAX", 2, "one model"),
        ("--tf CTCF --tf MAX", 2, "one model"),
        ("--tf CTCF --regions chr2", 2, "needs the --genome"),
        ("--tf CTCF --sequence ACGT", 2, "needs 101"),
        ("--tf CTCF --sequence=", 2, "needs 101"),
        ("--tf CTCF --sequence site.fa", 2, "holds '.'"),
        ("--tf CTCF --sequence " + "A" * 501, 2, "limit of 500"),
        ("--tf CTCF --sites 0", 2, "from 1 to 50"),
        ("--tf CTCF --taxon birds", 2, "vertebrates"),
        ("--tf CTCF --out x.pdf", 2, ".html"),
        ("--tf CTCF --out mine.html", 1, "mine.meme exists"),
        ("--tf CTCF --genome genome.fa --regions gap", 1, "no 101 of A, C, G and T"),
        (
            "--tf CTCF --genome genome.fa --regions gap --regions chr2:1301-1400 --sites 1",
            1,
            "no 101",
        ),
    ],
)
def test_refusals_write_nothing(command, tmp_path, genome, words, status, message):
    (tmp_path / "mine.meme").write_text("mine")
    result = command("explain", "--out", "x.html", *words.split())
    assert result.status == status and message in result.err
    assert {path.name for path in tmp_path.iterdir()} == {"genome.fa", "mine.meme"}


def test_force_replaces_no_pipe(command, tmp_path):
    os.mkfifo(tmp_path / "x.html")
    assert "is a pipe" in command("explain", "--tf", "CTCF", "--out", "x.html", "--force").err
    assert (tmp_path / "x.html").is_fifo()
