"""Build the tables beside this script from their sources, which README.md names.

python build.py org.Hs.eg.sqlite h.all.v7.0.symbols.gmt.gz mcp_counter_markers.csv
"""

import gzip
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd

# NCBI's mitochondrial symbols are not HGNC's, and COX2 more often means PTGS2.
_MITOCHONDRIAL = {"^COX": "CO", "^CYTB": "CYB", "^TRN": "T", "^": "MT-"}
# The source lacks the Ensembl ids of the mitochondrial ribosomal RNAs, which take many of the reads.
_RIBOSOMAL = {"MT-RNR1": "ENSG00000211459", "MT-RNR2": "ENSG00000210082"}


def gene_table(database: sqlite3.Connection) -> pd.DataFrame:
    """A row for each gene."""

    def column(table: str, name: str) -> pd.Series:
        return pd.read_sql(f"SELECT _id, {name} FROM {table} ORDER BY _id, {name}", database, index_col="_id")[name]

    genes = pd.DataFrame(
        {
            "symbol": column("gene_info", "symbol"),
            "entrez_id": column("genes", "gene_id").astype(int),
            "gene_type": column("genetype", "gene_type"),
            # A pseudoautosomal gene counts as on X.
            "chromosome": column("chromosomes", "chromosome").groupby("_id").first(),
            "band": column("cytogenetic_locations", "cytogenetic_location").groupby("_id").first(),
        }
    )
    mitochondrial = genes["chromosome"] == "MT"
    for pattern, replacement in _MITOCHONDRIAL.items():
        genes.loc[mitochondrial, "symbol"] = genes["symbol"].str.replace(pattern, replacement, regex=True)
    aliases = column("alias", "alias_symbol")
    aliases = aliases[~aliases.str.upper().isin(genes["symbol"].str.upper()) & ~aliases.str.fullmatch(r"[\d.]+|.*\|.*")]

    # Of genes that share a symbol or an Ensembl id, the first in this order has it.
    unnamed = genes["symbol"].str.fullmatch(r"LOC\d+")
    order = genes.assign(unnamed=unnamed, noncoding=genes["gene_type"] != "protein-coding")
    genes = genes.loc[order.sort_values(["unnamed", "noncoding", "entrez_id"]).index]
    genes = genes[~genes["symbol"].str.upper().duplicated() & (genes["gene_type"] != "biological-region")]
    # NCBI's own links come first. Ensembl's add the copies on alternative haplotypes, which serve as aliases.
    links = [column(table, "ensembl_id") for table in ("ncbi2ensembl", "ensembl")]
    ids = pd.concat([each.loc[genes.index.intersection(each.index, sort=False)] for each in links]).drop_duplicates()
    genes.insert(2, "ensembl_id", ids.groupby("_id").first())
    genes["ensembl_id"] = genes["ensembl_id"].fillna(genes["symbol"].map(_RIBOSOMAL))
    genes["aliases"] = pd.concat([aliases, ids[ids.index.duplicated()]]).groupby("_id").agg("|".join)
    has_other_names = genes[["ensembl_id", "aliases"]].notna().any(axis=1)
    return genes[has_other_names | ~unnamed.loc[genes.index]].sort_values("entrez_id")


def main(database: str, hallmarks: str, markers: str) -> None:
    """Write the three tables."""
    with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as connection:
        genes = gene_table(connection)
    with gzip.open(hallmarks, "rt") as lines:
        rows = [(name, gene) for name, _, *members in map(str.split, lines) for gene in members]
    populations = pd.read_csv(markers)
    # By Entrez id, since the source misspells a symbol.
    symbols = populations["entrez_id"].map(genes.set_index("entrez_id")["symbol"])
    populations["gene"] = symbols.fillna(populations["gene"])
    tables = {
        "genes": genes,
        "hallmarks": pd.DataFrame(rows, columns=["set", "gene"]),
        "mcp_counter": populations.rename(columns={"population": "set"})[["set", "gene"]],
    }
    for name, table in tables.items():
        path = Path(__file__).with_name(f"{name}.tsv.gz")
        table.to_csv(path, sep="\t", index=False, compression={"method": "gzip", "mtime": 0})


if __name__ == "__main__":
    main(*sys.argv[1:])
