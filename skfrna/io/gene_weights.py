"""Read numbers by gene: a signature's weights, or the centroids of known subtypes."""

import pandas as pd

from skfrna.cohort.names import refuse_duplicates
from skfrna.io.delimited import find_table
from skfrna.io.matrix import text_matrix
from skfrna.io.numbers import DecimalMark
from skfrna.io.signatures import read_file
from skfrna.io.source import reading
from skfrna.typing import FilePath


def read_gene_weights(path: FilePath, decimal: DecimalMark | None = None) -> pd.DataFrame:
    """The table's numeric columns, with a row for each gene."""
    with reading(path):
        _, data = read_file(path, "a table of genes", ())
        matrix = text_matrix(find_table(data), (), decimal)
        table = pd.DataFrame(matrix.values, matrix.rows, matrix.columns)
        refuse_duplicates(table.index, "genes")
        return table
