from itertools import chain

from skfrna.genome import annotate_genes, gene_symbols, hallmarks, microenvironment_markers
from skfrna.genome.tables import read_table


def test_symbols_keep_what_is_unknown_or_ambiguous():
    assert gene_symbols(["CDC2", 7157, "Esr1", "ENSG00000091831.9"]).tolist() == ["CDC2", "7157", "Esr1", "ESR1"]
    assert gene_symbols(["CDC2", "POLD1"]).tolist() == ["CDK1", "POLD1"]
    assert gene_symbols([]).tolist() == []


def test_annotations_are_indexed_by_the_given_names():
    table = annotate_genes(["probe", "HER2"])
    assert table.loc["probe"].isna().all()
    assert table.loc["HER2"].tolist() == ["ERBB2", "2064", "ENSG00000141736", "protein-coding", "17", "17q12"]


def test_each_symbol_and_id_names_one_gene_and_is_no_alias():
    genes = read_table("genes")
    aliases = set("|".join(genes["aliases"]).upper().split("|"))
    for column in ("symbol", "entrez_id", "ensembl_id"):
        names = genes.loc[genes[column] != "", column].str.upper()
        assert names.is_unique
        assert aliases.isdisjoint(names)


def test_the_sets_are_whole_and_each_caller_has_its_own():
    hallmarks()["HALLMARK_HYPOXIA"].clear()
    sets, markers = hallmarks(), microenvironment_markers()
    assert (len(sets), len(set(chain(*sets.values()))), len(sets["HALLMARK_HYPOXIA"])) == (50, 4384, 200)
    assert (len(markers), len(set(chain(*markers.values())))) == (10, 111)
