import subprocess
import sys

import numpy as np
import pytest

from skfrna.decisions import recording
from skfrna.genome import as_entrez_ids, match_genes
from skfrna.genome.tables import read_table


def matches(wanted, given, **options):
    return [given[position] if position >= 0 else None for position in match_genes(wanted, given, **options)]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("NUF2", "CDCA1"),
        ("NUF2", "nuf2"),
        ("CDCA1", "NUF2R"),
        ("CDCA1", "ENSG00000143228.13"),
        ("TP53", "ENSG00000141510"),
        ("TP53", "GeneID:7157"),
        ("ENSG00000141510.11", "ENSG00000141510.18"),
        ("ENSMUSG00000059552.3", "ENSMUSG00000059552"),
        ("C1orf112", "C1ORF112"),
        ("MT-CO1", "ENSG00000198804"),
        ("CDK1", "CDC2"),
    ],
)
def test_two_names_of_a_gene_match_both_ways(one, other):
    assert matches(["ACTB", one], [other, "ESR1"]) == [None, other]
    assert matches([other, "ESR1"], ["ACTB", one]) == [one, None]
    assert matches([one], [other], exact=True) == [None]


@pytest.mark.parametrize(
    ("one", "other"),
    [("CEBPZ", "DDIT3"), ("LBP", "EHHADH"), ("TP53", "7157"), ("ESR1", "Esr1"), ("Cdk1", "Cdc2"), ("", "ESR1")],
)
def test_current_symbols_numbers_and_mouse_genes_are_no_aliases(one, other):
    assert matches([one], [other]) == matches([other], [one]) == [None]


def test_the_surest_name_wins():
    assert matches(["CDCA1"], ["NUF2", "CDCA1"]) == ["CDCA1"]
    assert matches(["NUF2"], ["CDCA1", "ENSG00000143228"]) == ["ENSG00000143228"]
    assert matches(["NUF2"], ["CDCA1", "NUF2R"]) == [None]


def test_an_alias_of_two_genes_needs_one_of_them_to_be_left():
    # CDC2 has named both CDK1 and POLD1.
    assert matches(["CDK1", "POLD1"], ["CDC2"]) == [None, None]
    assert matches(["CDK1", "POLD1"], ["CDC2", "POLD1"]) == ["CDC2", "POLD1"]
    assert matches(["CDC2"], ["CDK1", "POLD1"]) == [None]
    assert matches(["CDC2", "POLD1"], ["CDK1", "POLD1"]) == ["CDK1", "POLD1"]


def test_a_gene_is_used_once_unless_it_may_be_reused():
    assert matches(["CDCA1", "NUF2"], ["NUF2"]) == [None, "NUF2"]
    assert matches(["CDCA1", "NUF2"], ["NUF2"], reuse=True) == ["NUF2", "NUF2"]


def test_options():
    assert matches(["ESR1"], ["Esr1"], any_case=True) == ["Esr1"]
    assert matches(["TP53", "ESR1"], as_entrez_ids([2099.0, "7157"])) == ["GeneID:7157", "GeneID:2099"]
    assert matches(["7157"], ["GeneID:7157"], exact=True) == ["GeneID:7157"]
    assert matches([], ["ESR1"]) == []
    assert matches(["ESR1"], []) == [None]


def test_no_gene_is_taken_for_another_and_order_does_not_matter():
    rng, genes = np.random.default_rng(0), read_table("genes").query("ensembl_id != ''")
    some = genes.iloc[rng.choice(len(genes), 3000, replace=False)]
    ids = (some["ensembl_id"] + ".2").tolist()
    assert matches(some["symbol"][:2000], ids[1000:]) == [None] * 1000 + ids[1000:2000]

    aliases = sorted({listed.split("|")[0] for listed in some["aliases"]} - {""})
    found = matches(some["symbol"], aliases)
    assert found == matches(some["symbol"][::-1], rng.permutation(aliases).tolist())[::-1]
    taken = [alias for alias in found if alias]
    assert len(set(taken)) == len(taken) > 0.9 * len(aliases)


def test_matches_and_misses_are_on_the_record():
    with recording() as made:
        match_genes(["NUF2", "ESR1", "PGR"], ["ESR1", "CDCA1"], of="the model")
        match_genes(["ESR1"], ["ESR1", "PGR"], of="the centroids")
    assert [(each.action, each.names) for each in made] == [("renamed", ("CDCA1 as NUF2",)), ("left out", ("PGR",))]


def test_exact_names_read_no_table():
    code = (
        "from skfrna.genome import match_genes, tables; match_genes(['ESR1', 'PGR'], ['PGR', 'ACTB', 'ESR1']);"
        "print(tables.read_table.cache_info().misses)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "0"


def test_numbered_features_are_not_taken_for_each_other():
    features = [f"P{number}" for number in range(1, 100)]
    assert not any(matches(features[::2], features[1::2]))
