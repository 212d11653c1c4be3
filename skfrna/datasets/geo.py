"""Download a series from GEO, the Gene Expression Omnibus."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from skfrna.cohort.names import first_few
from skfrna.decisions import record
from skfrna.exceptions import InputError, Option
from skfrna.typing import FilePath

_FILES = "https://ftp.ncbi.nlm.nih.gov"
_RECORDS = "https://www.ncbi.nlm.nih.gov"
# GEO assembles a platform's table on request, and may be silent for minutes first.
_TIMEOUT_SECONDS = 300


def fetch_geo(
    accession: str,
    *,
    platform: str | None = None,
    columns: list[str] | None = None,
    symbols: bool = True,
    cache: FilePath | None = None,
    progress: bool = True,
    url: str | None = None,
) -> pd.DataFrame:
    """Download a GEO series as an annotated cohort with gene symbols.

    The series comes from ``ftp.ncbi.nlm.nih.gov/geo``, and the platform from GEO's ``acc.cgi`` or, failing that, the
    FTP tree's ``annot.gz``. To work offline, put them in the cache, named as ``GSE19161_series_matrix.txt.gz`` and
    ``GPL9717.soft``, ``.soft.gz`` or ``.annot.gz``.

    Controls are left out. A trait whose name is taken ends in its channel, as in ``tissue_ch2`` or ``sample_ch1``.

    Parameters
    ----------
    accession : str
        Such as ``"GSE19161"``.
    platform : str, optional
        Such as ``"GPL96"``. Needed only for a series with several.
    columns : list of str, optional
        The traits to keep. By default all; one that mixes numbers and words is then kept as text.
    symbols : bool, default=True
        Average each gene's probes under its symbol, and leave out those of no gene or of several. If False, the
        probes keep their ids, and the platform is not downloaded.
    cache : path, optional
        The folder of downloads. By default the one that ``SKFRNA_CACHE`` names, or else the user's cache folder.
    progress : bool, default=True
        Show a bar for each download.
    url : str, optional
        A mirror to use in place of NCBI's servers, with the same paths.

    Returns
    -------
    DataFrame of shape (n_samples, n_genes)
        The submitters' values, with each sample's title and characteristics as annotations.

    Raises
    ------
    ValueError
        If the series has several platforms and none is chosen, or if its matrix has no values.
    ConnectionError
        If a download fails. Nothing incomplete stays in the cache.

    Examples
    --------
    A series of one sample that is in the cache already:

    >>> import gzip
    >>> lines = ['!Sample_geo_accession\\t"GSM1"', '!Sample_characteristics_ch1\\t"age: 61"']
    >>> lines += ["!series_matrix_table_begin", "ID_REF\\tGSM1", "205225_at\\t9.5", "!series_matrix_table_end"]
    >>> with TemporaryDirectory() as folder:
    ...     _ = Path(folder, "GSE1_series_matrix.txt.gz").write_bytes(gzip.compress("\\n".join(lines).encode()))
    ...     fetch_geo("GSE1", columns=["age"], symbols=False, cache=folder)
                205225_at
    sample age
    GSM1   61         9.5
    """
    import pooch

    from skfrna.io import read_cohort, read_gene_map
    from skfrna.io.geo import series_table
    from skfrna.preprocessing import GeneMapper

    series = _checked(accession, "GSE")
    platform = None if platform is None else _checked(platform, "GPL")
    folder = Path(cache or os.environ.get("SKFRNA_CACHE") or pooch.os_cache("skfrna")).expanduser()
    address = f"{_ftp_folder(url, 'series', series)}/matrix/"
    name = _matrix_name(series, platform, folder, address)
    matrix = _cached(address + name, folder / name, lambda data: series_table(data, None), progress)
    platforms, with_commas = _platforms_and_text_traits(matrix)
    if platform and platforms != [platform]:
        raise InputError(f"{series} is on {first_few(platforms)}, not on {platform}.")
    X = read_cohort(matrix, columns=columns, text_columns=with_commas if columns is None else ()).X
    if not symbols:
        return X
    if len(platforms) != 1:
        raise InputError(f"{matrix} does not name one platform. Keep its ids with ", Option("symbols", False), ".")
    table = _platform_table(_checked(platforms[0], "GPL"), folder, url, progress)
    try:
        mapper = GeneMapper(read_gene_map(table), combine="mean", unmapped="drop").fit(X)
    except ValueError as error:
        raise InputError(f"{error} Or keep the probes' ids with ", Option("symbols", False), ".") from error
    record(
        "left out", "probes", X.columns[~mapper.mapped_], "they are controls, or of no gene or of several", "symbols"
    )
    record("merged", "probes", X.columns[mapper.mapped_], "each gene's are averaged under its symbol", "symbols")
    return mapper.transform(X)


def _ftp_folder(url: str | None, kind: str, accession: str) -> str:
    # The last three digits give way to "nnn" in the name of the parent folder.
    return f"{(url or _FILES).rstrip('/')}/geo/{kind}/{re.sub(r'[0-9]{1,3}$', 'nnn', accession)}/{accession}"


def _checked(accession: str, prefix: str) -> str:
    name = str(accession).strip().upper()
    if not re.fullmatch(rf"{prefix}[0-9]+", name):
        raise InputError(f"{accession!r} is not a GEO accession of the form {prefix}1234.")
    return name


def _matrix_name(series: str, platform: str | None, folder: Path, address: str) -> str:
    """The series' one matrix, or that of the `platform`: GEO puts the platform in the name if there are several."""
    plain, chosen = f"{series}_series_matrix.txt.gz", f"{series}-{platform}_series_matrix.txt.gz"
    for name in (chosen, plain):
        if (folder / name).exists():
            return name
    with TemporaryDirectory() as scratch:
        listing = _download(address, Path(scratch, "listing"), progress=False).read_text(errors="replace")
    for name in (chosen, plain):
        if name in listing:
            return name
    platforms = sorted(set(re.findall(rf"{series}-(GPL[0-9]+)_series_matrix\.txt\.gz", listing)))
    if not platforms:
        raise InputError(f"{address} lists no series matrix. Download the series' files by hand.")
    raise InputError(
        f"{series} is on the platforms {first_few(platforms, 20)}. Choose one with ", Option("platform"), "."
    )


def _platforms_and_text_traits(matrix: Path) -> tuple[list[str], list[str]]:
    """The platforms of a series matrix, and the traits with commas, which may be lists rather than decimals."""
    from skfrna.io.clinical import read_sheet
    from skfrna.io.source import reading

    with reading(matrix):
        traits = read_sheet(matrix, None, "sheet").columns
    with_commas = [name for name, cells in traits.items() if any("," in cell for cell in cells)]
    return sorted(set(traits.get("platform_id", []))), with_commas


def _platform_table(platform: str, folder: Path, url: str | None, progress: bool) -> Path:
    """The submitter's table, or else GEO's own annotation: the first address can answer a program with a challenge."""
    from skfrna.io.geo import platform_columns

    submitted, annotation = folder / f"{platform}.soft", folder / f"{platform}.annot.gz"
    for path in (folder / f"{platform}.soft.gz", submitted, annotation):
        if path.exists():
            return path
    addresses = {
        submitted: f"{(url or _RECORDS).rstrip('/')}/geo/query/acc.cgi?acc={platform}&targ=self&view=data&form=text",
        annotation: f"{_ftp_folder(url, 'platforms', platform)}/annot/{annotation.name}",
    }
    failures = []
    for path, address in addresses.items():
        try:
            return _cached(address, path, platform_columns, progress)
        except ConnectionError as error:
            failures.append(str(error))
    raise ConnectionError(f"{' '.join(failures)} Or save the whole platform table from a browser as {submitted}.")


def _cached(address: str, path: Path, parse: Callable[[bytes], object], progress: bool) -> Path:
    """The file at `path`, which a download becomes only once it parses.

    GEO answers an error with a page, and may send no length by which to tell that a file was cut short.
    """
    from skfrna.io.source import as_utf8, read_bytes, reading

    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as scratch:
        download = _download(address, Path(scratch, path.name), progress)
        try:
            with reading(address):
                parse(as_utf8(read_bytes(download)))
        except ValueError as error:
            raise ConnectionError(f"{error} The server may have sent a web page, or a part. Try again.") from error
        return download.replace(path)


def _download(address: str, path: Path, progress: bool) -> Path:
    import pooch

    downloader = pooch.HTTPDownloader(progressbar=progress, timeout=_TIMEOUT_SECONDS)
    # pooch would advise pinning a checksum, and GEO's files change with each revision.
    logger, level = pooch.get_logger(), pooch.get_logger().level
    logger.setLevel("WARNING")
    try:
        return Path(pooch.retrieve(address, None, path.name, path.parent, downloader=downloader))
    except OSError as error:
        raise ConnectionError(f"Cannot download {address}: {error}. Check the accession and the network.") from error
    finally:
        logger.setLevel(level)
