import itertools
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from helpers import CTCF_SITE, planted, write_fasta
from scipy import stats

import scanner
from scanner.analysis import cobinding as counting
from scanner.analysis.cobinding import clustered_heat_map, cobinding, count_overlaps

AP1_SITE = "GGATGACTCATCC"


def p_values(held, groups):
    overlaps = count_overlaps([np.flatnonzero(row) for row in held], groups)
    return overlaps.p[np.triu_indices(len(held), 1)]


def test_moments_are_those_of_every_shuffle():
    groups = np.array([0, 1, 0, 0, 2, 1, 1, 0, 0, 1] + [3] * 10)
    a, b = np.array([0, 1, 4, 8]), np.array([0, 3, 4, 5, 9])
    ways = [
        itertools.combinations(np.flatnonzero(groups == g), np.sum(groups[b] == g))
        for g in range(3)
    ]
    shared = [np.isin(np.concatenate(way), a).sum() for way in itertools.product(*ways)]
    overlaps = count_overlaps([a, b, np.array([], int)], groups)
    assert overlaps.observed[0].tolist() == [4, 2, 0]
    assert overlaps.shuffled[0, 1] == pytest.approx(np.mean(shared))
    assert overlaps.variance[0, 1] == pytest.approx(np.var(shared))
    assert (overlaps.p[0, 2], overlaps.z[0, 2], overlaps.correlation[0, 2]) == (1, 0, 0)


@pytest.mark.parametrize("sites", [(20, 30), (300, 400), (2000, 2500)])
def test_p_is_never_under_the_exact_tail(sites):
    order, groups = np.random.default_rng(0).permutation(10_000), np.zeros(10_000, int)
    exact = stats.hypergeom(10_000, *sites)
    for shared in exact.isf([0.01, 1e-9]).astype(int) + 1:
        a, b = order[: sites[0]], order[sites[0] - shared :][: sites[1]]
        p = count_overlaps([np.sort(a), np.sort(b)], groups).p[0, 1]
        assert exact.sf(shared - 1) <= p < exact.sf(shared - 1) ** 0.3


# Hot spots narrower than a neighbourhood are allowed for only in part.
@pytest.mark.parametrize(
    ("run", "hot_spot", "most"), [(1, 100, 0.05), (4, 100, 0.05), (1, 25, 0.1)]
)
def test_independent_factors_that_like_the_same_places_do_not_stand_out(run, hot_spot, most):
    rng, count = np.random.default_rng(0), 40_000
    gc, near = rng.integers(4, size=count // 4).repeat(4), np.arange(count) // 100
    rate = 0.005 / run * 2.0**gc * rng.lognormal(0, 0.8, count // hot_spot).repeat(hot_spot)
    seeds = rng.random((40, count)) < rate
    held = np.any([np.roll(seeds, step, axis=1) for step in range(run)], axis=0)
    p = p_values(held, 4 * near + gc)
    assert np.mean(p < 0.05) < most and p.min() > 0.05 / len(p)
    # A real partner, at half of one factor's sites, does.
    held[1] |= held[0] & (rng.random(count) < 0.5)
    assert p_values(held[:2], 4 * near + gc)[0] < 1e-3


def test_p_is_a_probability_where_the_excess_cancels_the_variance():
    variance = np.linspace(0.01, 1, 400).reshape(20, 20)
    p = counting.Overlaps(9 * np.eye(20), np.nextafter(1.5 * variance, 0), variance, 1).p
    p = p[~np.eye(20, dtype=bool)]
    assert 0.999 < p.min() <= p.max() <= 1


def test_rare_partners_in_adjacent_tiles_are_not_taken_to_avoid_each_other():
    groups, tiles = np.arange(1000) // 100, np.array([10, 11, 500])
    groups[500] = 10  # alone in its class of GC
    assert count_overlaps([tiles, tiles], groups).correlation[0, 1] > 0.5


def test_parts_of_a_genome_add_up(monkeypatch):
    rng = np.random.default_rng(0)
    groups = np.arange(5000) // 100 * 4 + rng.integers(4, size=5000)
    factors = [np.flatnonzero(row).astype(np.uint32) for row in rng.random((3, 5000)) < 0.1]
    whole = count_overlaps(factors, groups)
    monkeypatch.setattr(counting, "_TILES_AT_ONCE", 730)
    assert np.allclose(count_overlaps(factors, groups, workers=2)[:3], whole[:3])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cobinding")
    sites = dict.fromkeys(range(300, 25_000, 1000), CTCF_SITE)
    sites |= dict.fromkeys(range(900, 25_000, 1000), AP1_SITE)
    first = planted(25_050, sites)
    contigs = {"a": first[:5390] + "N" + first[5391:], "b": planted(25_000, sites, 1), "c": "ACGT"}
    genome = write_fasta(folder / "g.fa", contigs)
    options = {"track": False, "workers": 1, "quiet": True, "regions": ["a:451-25,050", "b", "c"]}
    return scanner.scan(genome, tf="CTCF,FOS,RAD21,JUND", store=folder / "s.zarr", **options)


def test_counts_equal_a_plain_count(store):
    text = (store.path.parent / "g.fa").read_text()
    contigs = {it[0]: "".join(it.split()[1:]) for it in text.split(">")[1:]}
    rows = {
        (name, start // 200): (name, start // 20_000, sum(map(tile.count, "CG")) // 4)
        for name, bases in contigs.items()
        for start in range(600 if name == "a" else 0, len(bases) - 199, 200)
        if "N" not in (tile := bases[start : start + 200])
    }
    tiles = pd.DataFrame({"group": list(rows.values())})
    for name in store.factors:
        held = {(peak.contig, peak.summit // 200) for peak in store.peaks(name, threshold=0.1)}
        tiles[name] = [tile in held for tile in rows]
    table = cobinding(store, threshold=0.1, quiet=True)
    assert len(table) == 6
    np.testing.assert_allclose(table.q, stats.false_discovery_control(table.p))
    for row in table.itertuples():
        a, b = tiles[row.tf_a], tiles[row.tf_b]
        assert (row.sites_a, row.sites_b, row.observed) == (a.sum(), b.sum(), (a & b).sum())
        rate_a, rate_b = (it.groupby(tiles.group).transform("mean") for it in (a, b))
        after_a, after_b = np.roll(a, 1), np.roll(b, 1)
        met = b[after_a].sum() + a[after_b].sum()
        crowding = (met + 5) / (rate_b[after_a].sum() + rate_a[after_b].sum() + 5)
        assert row.expected == pytest.approx(rate_b[a].sum() * max(crowding, 1))
        assert row.enrichment == pytest.approx(row.observed / row.expected)


def test_the_command_finds_the_partners(command, store, tmp_path):
    assert command("cobinding", store.path, "--out", "p.tsv", "--threshold", 0.1).status == 0
    table = pd.read_csv(tmp_path / "p.tsv", sep="\t")
    clear = table[:2].query("q < 0.01")
    assert set(clear.tf_a + "+" + clear.tf_b) == {"CTCF+RAD21", "FOS+JUND"}
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_factors_without_sites_have_no_p(store):
    (row,) = cobinding(store.path, tf="fos,ctcf", threshold=1, quiet=True).itertuples()
    assert (row.observed, row.p, row.q) == (0, 1, 1) and np.isnan(row.enrichment)


def test_the_heat_map_puts_partners_side_by_side():
    correlation = np.eye(4) + 0.5 * np.roll(np.eye(4), 2, axis=0)
    svg = clustered_heat_map(["a1", "b1", "a2", r"b$\x$"], correlation, "svg")
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    labels = [
        it.text.strip() for it in ElementTree.fromstring(svg, parser).iter(ElementTree.Comment)
    ]
    assert "".join(label[0] for label in labels[:4]) in ("aabb", "bbaa")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--tf CTCF", 1, "needs two factors"),
        ("--tf CTCF,MAX", 1, "name a factor"),
        ("--tile 10", 2, "--tile must be"),
        ("--out p.csv", 2, "must end in .tsv"),
        ("--out mine.tsv", 1, "mine.png exists"),
        ("--genome genome.fa", 1, "is not the genome"),
    ],
)
def test_refusals_write_nothing(command, store, genome, tmp_path, words, status, message):
    (tmp_path / "mine.png").write_text("mine")
    result = command("cobinding", store.path, "--out", "p.tsv", *words.split())
    assert result.status == status and message in result.err
    assert {path.name for path in tmp_path.iterdir()} == {"genome.fa", "mine.png"}


def test_regions_shorter_than_a_tile_are_refused(genome, tmp_path):
    options = {"regions": "chr2:351-450", "track": False, "workers": 1, "quiet": True}
    short = scanner.scan(genome, tf="FOS,JUN", store=tmp_path / "s.zarr", **options)
    with pytest.raises(scanner.ScanError, match="no whole tile of 200 bp"):
        cobinding(short, quiet=True)
