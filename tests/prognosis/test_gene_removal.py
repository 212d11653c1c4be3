import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

from skfrna import MetaGeneClassifier, WGCNATransformer
from skfrna.metrics import delong_test
from skfrna.prognosis import gene_performance, gene_removal_curve


def test_gene_table(relapse_study):
    model, X, y = relapse_study.model, relapse_study.X, relapse_study.y
    table = gene_performance(model, X, y)
    assert (relapse_study.modules[table.index] == 1).mean() > 0.8
    gene, meta_gene = table.kme.idxmax(), model[:-1].transform(X)[model[-1].selected_[0]]
    assert_allclose(table.auc[gene], roc_auc_score(y, X[gene]))
    assert_allclose(table.pvalue[gene], delong_test(y, X[gene], meta_gene).pvalue)
    assert gene not in gene_performance(model, X.drop(columns=gene), y).index
    with pytest.raises(ValueError, match="no module 'M99'"):
        gene_performance(model, X, y, "M99")


@pytest.mark.parametrize("shared", [0, 1], ids=["no common factor", "common factor"])
def test_curve_matches_a_plain_loop(shared):
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    X = pd.DataFrame(rng.normal(size=(120, 30)) + shared * rng.normal(size=(120, 1))).add_prefix("g")
    X.iloc[:, :8] -= 2 * y[:, None]
    model = make_pipeline(WGCNATransformer(modules={"all": list(X)}), MetaGeneClassifier()).fit(X, y)
    result = gene_removal_curve(model, X, y, max_removed=20)
    signed = -X * np.sign(model[0].kme_["all"])
    for removed, auc in result.curve.auc.items():
        rest = scale(signed.drop(columns=result.curve.gene[1 : removed + 1]))
        component = PCA(1, svd_solver="full").fit_transform(rest)[:, 0]
        assert_allclose(auc, roc_auc_score(y, component * np.sign(component @ rest.mean(axis=1))))
    assert result.sparse_module
    assert set(result.sparse_module) <= set(X.columns[:8])
