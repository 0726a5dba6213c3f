"""The shipped table of factors, against what textbooks say."""

import numpy as np
import pytest
from reference import reverse_complement
from scipy.special import softmax

import scanner
from scanner.core.bases import decode, encode
from scanner.models.families import factor_key, families, find_factor, known_factors
from scanner.models.model_files import card_fault
from scanner.motifs.jaspar import Targets


def best_bits(motif, site):
    codes, width = encode("TC" * 6 + site + "TC" * 6), len(motif.log_odds)
    starts = range(len(codes) - width + 1)
    return max(motif.log_odds[np.arange(width), codes[i : i + width]].sum() for i in starts)


def holds_a_match(tf, site):
    motif = find_factor(tf).motif
    return max(best_bits(motif, it) for it in (site, reverse_complement(site))) >= motif.min_bits


def test_factors_are_found_by_the_names_that_people_type():
    names = {"p53": "TP53", "ER": "ESR1", "gr": "NR3C1", "Oct-4": "POU5F1", "Nkx2.5": "NKX2-5"}
    assert {given: find_factor(given).name for given in names} == names
    assert find_factor("no such factor") is None


def test_no_name_stands_for_two_factors():
    for factor in known_factors().values():
        assert {find_factor(name) for name in (factor.name, *factor.aliases)} == {factor}
    assert len({factor_key(name) for name in known_factors()}) == len(known_factors())


def test_families_join_what_sequence_cannot_tell_apart():
    expected = {
        "AP-1": {"FOS", "JUND", "BATF"},
        "CTCF": {"CTCF", "CTCFL"},
        "FOX": {"FOXA1", "FOXM1", "FOXO1"},
        "GATA": {"GATA1", "GATA3"},
        "AR/GR": {"AR", "NR3C1", "PGR"},
        "p53": {"TP53", "TP63"},
    }
    assert all(members <= set(families()[name]) for name, members in expected.items())
    assert families()["CTCF"] == ["CTCF", "CTCFL"]
    found_together = ["TAL1", "GATA1"], ["SOX2", "POU5F1", "NANOG"], ["IRF4", "BATF", "SPI1"]
    for names in found_together:
        assert len({find_factor(name).family for name in names}) == len(names)


CTCF, GATA, SOX = "TGGCCACCAGGGGGCGCTA", "GCAGATAAGG", "CCATTGTTC"


@pytest.mark.parametrize(
    ("tf", "own", "partners"),
    [
        ("TAL1", "AACAGATGGT", GATA),
        ("FOXM1", "CTGTTTACTTA", CTCF),
        ("ZNF143", "ACTACAATTCCCAGAATGCCCCG", CTCF),
        ("YY1", "CAAGATGGCGGC", CTCF),
        ("POU5F1", "TTATGCAAAT", SOX),
        ("NANOG", "GTTAATGATT", "CCATTGTTATGCAAAT"),
        ("IRF4", "GGAACTGAAACT", "ATGACTCAT"),
    ],
)
def test_a_motif_is_the_factors_own_and_not_its_partners(tf, own, partners):
    assert holds_a_match(tf, own) and not holds_a_match(tf, partners)


def test_motifs_are_turned_as_jaspar_writes_them():
    for tf, word in {"CTCF": "AGGGGGCGC", "ELF1": "CGGAAGT", "REST": "GGACAGC"}.items():
        assert word in decode(find_factor(tf).motif.log_odds.argmax(axis=1))


def test_every_motif_suits_a_card_and_can_match():
    for factor in known_factors().values():
        assert (factor.family is not None) == factor.binds_dna
        if motif := factor.motif:
            card = {"name": factor.name, "architecture": "dssca", "motif": motif.as_card()}
            assert factor.binds_dna and factor.matrix and not card_fault(card)
            assert motif.min_bits <= motif.log_odds.max(axis=1).sum(), factor.name


def test_the_shipped_models_agree_with_the_table():
    for model in scanner.shipped_models():
        factor = known_factors()[model.name]
        assert model.card["binds_dna"] == factor.binds_dna
        if factor.binds_dna and model.motif:
            own, its = (softmax(np.log(2) * it.motif.log_odds, axis=1) for it in (factor, model))
            assert Targets([own]).align(its).similarity[0] >= 0.8, model.name
