from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from skfrna import CountNormalizer, GeneAligner, GeneMapper, MetaGeneSurvival, load, save
from skfrna.cli import main
from skfrna.cohort.gene_lengths import stated_lengths
from skfrna.io import read_cohort, read_expression, read_gene_map, read_gtf
from skfrna.prognosis import survival_outcome

FOLDER = Path(__file__).with_name("transcripts")
ROWS = [line.split("\t") for line in (FOLDER / "tx2gene.tsv").read_text().splitlines()]
GTF_LINE = 'chr1\tx\texon\t1\t9\t.\t+\t.\tgene_id "{1}"; transcript_id "{0}"; gene_name "{2}"; gene_type "{3}";\n'
GTF = "".join(GTF_LINE.format(*row, "lncRNA" if row[2] == ROWS[0][2] else "protein_coding") for row in ROWS)
MAPS = {
    "three columns": (FOLDER / "tx2gene.tsv").read_text(),
    "two columns": "TXNAME,GENEID\n" + "".join(f"{tx},{symbol}\n" for tx, _, symbol in ROWS),
    "BioMart, without versions": "Gene stable ID,Gene name,Transcript stable ID\n"
    + "".join(f"{gene[:-2]},{symbol},{tx[:-2]}\n" for tx, gene, symbol in ROWS),
    "GTF": GTF,
}


def tximport(tool, counts="lengthScaledTPM"):
    return pd.read_csv(FOLDER / f"tximport_{tool}_{counts}.csv", index_col=0).T.rename_axis("sample").astype(float)


@pytest.mark.parametrize("tool", ["salmon", "kallisto"])
@pytest.mark.parametrize("form", MAPS)
def test_gene_counts_are_those_of_tximport(file, tool, form):
    found = read_cohort(FOLDER / tool, gene_map=file(MAPS[form]))
    assert found.scale == "counts"
    pd.testing.assert_frame_equal(found.X, tximport(tool), rtol=1e-12)
    decided = found.decisions.set_index(["action", "what"])
    assert decided.option["converted", "the counts of"] == "length_correction"
    assert len(decided.names["left out", "transcripts"]) == 2
    summed = read_expression(FOLDER / tool, gene_map=file(MAPS[form]), length_correction=False)
    pd.testing.assert_frame_equal(summed, tximport(tool, "no"), rtol=1e-12)
    mapper = GeneMapper(read_gene_map(file(MAPS[form])), unmapped="drop")
    pd.testing.assert_frame_equal(mapper.fit_transform(read_expression(FOLDER / tool)), summed, rtol=1e-12)


@pytest.fixture
def isoforms(file):
    """Write 40 samples of salmon whose genes switch isoforms at random, for their gene map and times to death."""
    rng, lengths = np.random.default_rng(0), np.tile([3000, 600], 100)
    names = [f"tx{gene}{isoform}" for gene in range(100) for isoform in "LS"]
    gene_map = file("".join(f"{name},GN{name[2:-1]}\n" for name in names))
    levels, trait = rng.lognormal(3, 1, 100), rng.normal(size=40)
    for i, value in enumerate(trait):
        molecules = levels * rng.gamma(20, 1 / 20, 100) * np.exp(0.4 * value * (np.arange(100) < 30))
        reads = rng.poisson((rng.dirichlet([1, 1], 100) * molecules[:, None]).ravel() * lengths / 50)
        tpm = 1e6 * reads / lengths / (reads / lengths).sum()
        table = pd.DataFrame({"Name": names, "EffectiveLength": lengths, "TPM": tpm, "NumReads": reads})
        file(table.to_csv(sep="\t", index=False), f"salmon/T{i:02}/quant.sf")
    return gene_map, rng.exponential(np.exp(-2 * trait))


def test_a_patient_who_is_read_alone_gets_the_same_risk(isoforms, tmp_path):
    gene_map, times = isoforms
    X = read_cohort(tmp_path / "salmon", gene_map=gene_map).X
    y = survival_outcome(np.ones(40, bool), times)
    save(make_pipeline(GeneAligner(), CountNormalizer(), MetaGeneSurvival()).fit(X, y), tmp_path / "model")
    model, alone = load(tmp_path / "model"), read_cohort(tmp_path / "salmon/T07", gene_map=gene_map).X
    assert not np.allclose(alone, X.loc[["T07"]], rtol=0.1)
    assert model.predict(X).std() > 0.01
    np.testing.assert_allclose(model.predict(alone), model.predict(X)[7], rtol=1e-6)


def test_the_commands_give_that_patient_the_same_risk(isoforms, file, tmp_path, monkeypatch):
    gene_map, times = isoforms
    sheet = pd.DataFrame({"sample": [f"T{i:02}" for i in range(40)], "dead": [1, 1, 1, 0] * 10, "years": times})
    file(sheet.to_csv(index=False), "sheet.csv")
    monkeypatch.chdir(tmp_path)

    def command(line):
        assert main([*line.split(), "--gene-map", str(gene_map)]) == 0

    command("run salmon --annotations sheet.csv --outcome dead --time years --only risk --jobs 1 --quiet --out out")
    command("predict out/risk_model.skfrna salmon --out all.csv")
    command("predict out/risk_model.skfrna salmon/T07 --out alone.csv")
    together, alone = (pd.read_csv(name, index_col=0).risk_score for name in ("all.csv", "alone.csv"))
    assert together.std() > 0.01
    assert alone["T07"] == pytest.approx(together["T07"], rel=1e-6)


def test_the_lengths_do_not_hinder_pandas(tmp_path):
    apart = [read_expression(FOLDER / "salmon" / name, gene_map=FOLDER / "tx2gene.tsv") for name in ("T1", "T2")]
    apart[0].to_parquet(tmp_path / "x.parquet")
    assert stated_lengths(pd.read_parquet(tmp_path / "x.parquet")).equals(stated_lengths(apart[0]))
    assert stated_lengths(pd.concat(apart)) is None


def test_a_gtf_gives_the_gene_types_and_the_transcripts(file):
    coding = read_expression(FOLDER / "salmon", gene_map=file(GTF), protein_coding=True)
    pd.testing.assert_frame_equal(coding, tximport("salmon").iloc[:, 1:])
    assert read_gtf(file(GTF), transcripts=True).iloc[:, :3].to_numpy().tolist() == ROWS
    with pytest.raises(ValueError, match="no gene the type protein_coding"):
        read_expression(FOLDER / "salmon", gene_map=FOLDER / "tx2gene.tsv", protein_coding=True)


def test_the_map_of_another_transcriptome_is_refused(file):
    with pytest.raises(ValueError, match="lacks 22 of the 24 transcripts"):
        read_expression(FOLDER / "salmon", gene_map=file("".join(f"{row[0]},{row[2]}\n" for row in ROWS[:2])))


def test_gencode_names_carry_their_genes(file, tmp_path):
    genes = [("ESR1", "protein_coding"), ("ESR1", "retained_intron"), ("XIST", "lncRNA")]
    rows = [
        f"ENST{i:011}.1|ENSG{i:011}.1|-|-|{g}-20{i}|{g}|900|{kind}|\t900\t512\t{i + 1}\t{i + 1}\n"
        for i, (g, kind) in enumerate(genes)
    ]
    file("Name\tLength\tEffectiveLength\tTPM\tNumReads\n" + "".join(rows), "salmon/T1/quant.sf")
    assert read_expression(tmp_path / "salmon").to_dict("index") == {"T1": {"ESR1": 3, "XIST": 3}}
    assert read_expression(tmp_path / "salmon", protein_coding=True).to_dict("list") == {"ESR1": [3]}
    table = file("ENST00000000000,A\nENST00000000001,B\nENST00000000002,B\n")
    assert read_expression(tmp_path / "salmon", gene_map=table).to_dict("list") == {"A": [1], "B": [5]}


def test_a_folder_of_two_tools_is_refused():
    with pytest.raises(ValueError, match="files of salmon and kallisto"):
        read_expression(FOLDER)
