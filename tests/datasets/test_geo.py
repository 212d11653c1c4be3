"""`fetch_geo`, against a server on this machine that has GEO's paths."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from skfrna.cohort import annotation_table
from skfrna.datasets import fetch_geo

VALUES = '"1_at"\t100\t200\n"2_at"\t300\t400\n"3_at"\t5\t5\n"4_at"\t6\t6\n"5_at"\t70\t80\n"AFFX-1_at"\t9\t9\n'
PLATFORM = (
    b"^PLATFORM = GPL1\n#ID = \n!platform_table_begin\nID\tGene Title\tGene Symbol\n"
    b'1_at\t"5 \xb5\tESR1\n2_at\t\tESR1\n3_at\t\tUBB /// UBC\n4_at\t\t---\n'
    b"5_at\t\tPGR\nAFFX-1_at\t\tPGR\n!platform_table_end\n"
)
RECORD = "/geo/query/acc.cgi?acc=GPL1&targ=self&view=data&form=text"


def matrix(platform="GPL1", values=VALUES):
    text = (
        '!Series_title\t"Invented"\n!Series_supplementary_file\t"ftp://example.org/counts.txt.gz"\n'
        f'!Sample_geo_accession\t"GSM1"\t"GSM2"\n!Sample_platform_id\t"{platform}"\t"{platform}"\n'
        '!Sample_characteristics_ch1\t"age: 61"\t"age: >90"\n!Sample_characteristics_ch1\t"months: 5"\t"months: NA"\n'
        f'!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\n{values}!series_matrix_table_end\n'
    )
    return gzip.compress(text.encode(), mtime=0)


def folder(path, files):
    listing = "".join(f'<a href="{name}">{name}</a>\n' for name in files).encode()
    return {path: listing} | {path + name: content for name, content in files.items()}


@pytest.fixture
def geo(tmp_path, monkeypatch):
    pages = {RECORD: PLATFORM}
    pages |= folder("/geo/series/GSE12nnn/GSE12345/matrix/", {"GSE12345_series_matrix.txt.gz": matrix()})
    pages |= folder("/geo/series/GSEnnn/GSE7/matrix/", {"GSE7_series_matrix.txt.gz": matrix(values="")})
    several = {f"GSE20-{name}_series_matrix.txt.gz": matrix(name) for name in ("GPL1", "GPL2")}
    pages |= folder("/geo/series/GSEnnn/GSE20/matrix/", several)
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200 if self.path in pages else 404)
            self.end_headers()
            self.wfile.write(pages.get(self.path, b""))

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("SKFRNA_CACHE", str(tmp_path))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield SimpleNamespace(
            fetch=lambda name, **options: fetch_geo(name, url=url, **options), pages=pages, asked=asked
        )
        server.shutdown()


def test_a_series_comes_annotated_with_symbols_and_is_cached(geo, tmp_path, capsys):
    X = geo.fetch("gse12345")
    assert X.to_dict("list") == {"ESR1": [200, 300], "PGR": [70, 80]}
    assert annotation_table(X)[["age", "months"]].fillna(-1).to_dict("list") == {
        "age": ["61", ">90"],
        "months": [5, -1],
    }
    assert "B/s" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["GPL1.soft", "GSE12345_series_matrix.txt.gz"]
    geo.asked.clear()
    assert geo.fetch("GSE12345").equals(X)
    assert geo.asked == []


def test_one_of_several_platforms_must_be_chosen(geo):
    with pytest.raises(ValueError, match=r"'GPL1', 'GPL2'.*platform="):
        geo.fetch("GSE20")
    assert geo.fetch("GSE20", platform="GPL2", symbols=False).shape == (2, 6)
    with pytest.raises(ValueError, match="is on 'GPL1', not on GPL2"):
        geo.fetch("GSE12345", platform="GPL2")


def test_a_matrix_without_values_names_the_supplementary_files(geo):
    with pytest.raises(ValueError, match=r"holds no values.*count table.*example\.org/counts\.txt\.gz"):
        geo.fetch("GSE7")


@pytest.mark.parametrize("answer", [b"<html>Error</html>", PLATFORM[:-30]])
def test_a_bad_answer_is_not_cached(geo, answer):
    geo.pages[RECORD] = answer
    with pytest.raises(ConnectionError, match="whole platform table"):
        geo.fetch("GSE12345")
    geo.pages[RECORD] = PLATFORM
    assert list(geo.fetch("GSE12345")) == ["ESR1", "PGR"]


@pytest.mark.parametrize(
    "answer",
    [
        b"<html>Error</html>",
        matrix()[:-30],
        matrix()[:-4],
        gzip.compress(b"!Series_", mtime=0),
        matrix(values=VALUES.replace("\t400", "")),
    ],
)
def test_a_bad_matrix_is_not_cached(geo, tmp_path, answer):
    address = "/geo/series/GSE12nnn/GSE12345/matrix/GSE12345_series_matrix.txt.gz"
    geo.pages[address] = answer
    with pytest.raises(ConnectionError, match="Try again"):
        geo.fetch("GSE12345")
    assert list(tmp_path.iterdir()) == []
    geo.pages[address] = matrix()
    assert list(geo.fetch("GSE12345")) == ["ESR1", "PGR"]


def test_the_annotation_serves_if_the_record_is_a_challenge(geo):
    geo.pages[RECORD] = b"<html>Are you a person?</html>"
    geo.pages["/geo/platforms/GPLnnn/GPL1/annot/GPL1.annot.gz"] = gzip.compress(PLATFORM)
    assert list(geo.fetch("GSE12345")) == ["ESR1", "PGR"]


def test_unknown_accessions(geo):
    with pytest.raises(ConnectionError, match="404"):
        geo.fetch("GSE99")
    with pytest.raises(ValueError, match="not a GEO accession"):
        geo.fetch("GSM1")


def test_a_real_pair_in_the_cache(geo, data_folder):
    X = geo.fetch("GSE19161", cache=data_folder / "formats/geo_platform")
    assert len(X) == 61 and "RPL28" in X and not X.columns.str.contains("///|---").any()
    assert annotation_table(X)["survival in months"].dtype.kind in "if"
    assert geo.asked == []
