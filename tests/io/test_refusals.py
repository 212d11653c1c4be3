"""A file of another kind is named, and one that cannot fit in memory is refused before it is unpacked."""

import gzip
import io
import tarfile
import tracemalloc
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from skfrna.io import read_annotations, read_expression, read_gene_map, read_gmt, read_gtf, write_expression
from skfrna.runtime import memory

READERS = [read_expression, read_annotations, read_gene_map, read_gmt, read_gtf]


def archive(kind):
    content = io.BytesIO()
    if kind == "tar":
        with tarfile.open(fileobj=content, mode="w") as packed:
            packed.addfile(tarfile.TarInfo("a.txt"))
    else:
        with zipfile.ZipFile(content, "w") as packed:
            packed.writestr("a.txt", "")
    return content.getvalue()


# What the message calls it, its content, and the readers that take it.
FILES = {
    "tar archive": (gzip.compress(archive("tar")), []),
    "zip archive": (archive("zip"), []),
    "R data file": (gzip.compress(b"X\n\0\0\0\3\0\4"), []),
    "FASTQ": ("@read1\nACGT\n+\nIIII\n", []),
    "web page": ("<!DOCTYPE html>\n<html>", []),
    "GFF3": ("##gff-version 3\nchr1\tx\tgene\t1\t9\t.\t+\t.\tID=A\n", []),
    "GTF": ('#!build 1\nchr1\tx\tgene\t1\t9\t.\t+\t.\tgene_id "A";\n', [read_gtf, read_gene_map]),
    "GCT": ("#1.2\n1\t1\nName\tDescription\ta\nX\tx\t1\n", [read_expression]),
    "RCC": ("<Header>\n</Header>\n", [read_expression]),
    "GEO series": ('!Series_title\t"x"\n', [read_expression, read_annotations]),
    "GEO platform": ("^PLATFORM = GPL1\n", [read_gene_map]),
    "h5ad": (b"\x89HDF\r\n", [read_expression, read_annotations]),
}


@pytest.mark.parametrize("kind", FILES)
def test_each_reader_names_a_file_of_another_kind(file, kind):
    content, takers = FILES[kind]
    for reader in (reader for reader in READERS if reader not in takers):
        with pytest.raises(ValueError, match=f"table.csv: this is .*{kind}.*, not a"):
            reader(file(content))


@pytest.mark.parametrize(
    ("content", "reader", "name"),
    [
        ("gene,a,b\nX,1,2\nY,3,4\n", read_annotations, "a table of genes"),
        (",a,b\nESR1,1,2\nPGR,3,4\n", read_annotations, "a table of genes"),
        ("gene,a,b\nX,1,2\nY,3,4\n", read_gene_map, "a table of values"),
        ("gene,a,b\nX,1,2\nY,3,4\n", read_gmt, "a table, with"),
        ("sample,site,age,months\na,x,61,5\nb,y,48,9\n", read_expression, "a clinical sheet"),
        ("sample,site\na,x\nb,y\n", read_gene_map, "a table of samples"),
        ("sample,site,age\na,x,61\n", read_gmt, "a table, with"),
    ],
)
def test_a_table_of_another_kind_is_named(file, content, reader, name):
    with pytest.raises(ValueError, match=f"this is {name}"):
        reader(file(content))


def test_hdf5_of_another_program_is_named(tmp_path):
    with h5py.File(tmp_path / "abundance.h5", "w") as content:
        content["est_counts"] = [1.0]
    with pytest.raises(ValueError, match=r"HDF5 file of another program.*'est_counts'"):
        read_expression(tmp_path / "abundance.h5")


def large_gzip(path):
    path.write_bytes(gzip.compress(b"gene,a\n") + gzip.compress(b"X,0\n" * (1 << 22)) * 500)


def large_parquet(path):
    pyarrow.parquet.write_table(pa.table({"gene": pa.nulls(10**7, pa.int8()), "a": pa.nulls(10**7, pa.int8())}), path)


def parquet_of_long_text(path):
    names = pa.DictionaryArray.from_arrays(np.zeros(10**4, np.int8), ["X" * 10**6])
    pyarrow.parquet.write_table(pa.table({"gene": names, "a": np.zeros(10**4)}), path, store_schema=False)


def large_h5ad(path):
    write_expression(pd.DataFrame([[1.0]], ["a"], ["X"]), path.with_suffix(".h5ad"))
    with h5py.File(path.with_suffix(".h5ad").rename(path), "r+") as content:
        content.create_dataset("layers/large", (10**5, 10**5), float, compression="gzip")


def large_workbook(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("xl/sharedStrings.xml", bytes(6 * 10**7))


@pytest.mark.parametrize("reader", [read_expression, read_annotations])
@pytest.mark.parametrize("write", [large_gzip, large_parquet, parquet_of_long_text, large_h5ad, large_workbook])
def test_a_file_that_expands_past_the_memory_is_refused_early(tmp_path, monkeypatch, reader, write):
    write(tmp_path / "packed")
    monkeypatch.setattr(memory, "available_memory", lambda: 2 * 10**8)
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError, match=r"packed: .* needs about .* 200 MB is available"):
            reader(tmp_path / "packed")
        assert tracemalloc.get_traced_memory()[1] < 10**8
    finally:
        tracemalloc.stop()


def test_a_formatted_cell_far_away_is_no_part_of_the_table(tmp_path):
    book = openpyxl.Workbook()
    for row in (["sample", "age"], ["a", 61]):
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0.0"
    book.save(tmp_path / "x.xlsx")
    assert read_annotations(tmp_path / "x.xlsx").to_dict() == {"age": {"a": 61}}


def test_cells_in_the_last_column_cost_no_more_than_others(tmp_path):
    book = openpyxl.Workbook()
    for row in range(1000):
        book.active.append(
            {"A": f"G{row}", "B": row, "XFD": "checked"} if row else {"A": "gene", "B": "S1", "XFD": "note"}
        )
    book.save(tmp_path / "x.xlsx")
    tracemalloc.start()
    try:
        assert read_expression(tmp_path / "x.xlsx").loc["S1"].tolist() == list(range(1, 1000))
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_a_workbook_of_scattered_cells_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in range(1, 1000):
        book.active.append({1: "x", 1 + row: 1})
    book.save(tmp_path / "x.xlsx")
    with pytest.raises(ValueError, match="scattered over 999 rows by 1000 columns"):
        read_expression(tmp_path / "x.xlsx")
