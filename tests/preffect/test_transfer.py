from copy import deepcopy

import numpy as np
import pytest

from skfrna import PreffectImputer, annotate
from skfrna.datasets import make_ffpe_cohort, make_matched_tissues, make_nb_counts
from skfrna.metrics import median_relative_error


def warm(**params):
    return PreffectImputer(**{"warm_start": True, "random_state": 0, "max_epochs": 5} | params)


def test_fine_tuning_beats_the_untuned_model_and_the_small_cohort_alone(hide):
    counts = make_ffpe_cohort(170, 300, n_modules=12, n_batches=1, dropout=0, random_state=0).counts
    small = (counts[:20] * np.random.default_rng(0).lognormal(0, 0.3, 300)).round()
    masked, model = hide(small), warm().fit(counts[20:])
    untuned, tuned, alone = (
        median_relative_error(small, each, masked.isna())
        for each in (model.transform(masked), model.fit_transform(masked), warm().fit_transform(masked))
    )
    assert tuned < 0.8 * untuned and tuned < 0.95 * alone


@pytest.mark.parametrize("graph", [None, "knn"])
def test_fine_tuning_learns_a_new_batch_and_keeps_the_old(graph, study, log_error):
    new = (study.clinical.batch == "run3").to_numpy()
    model = warm(batch="batch", graph=graph).fit(study.X[~new])
    before = model.transform(study.X[~new])
    after = model.fit(study.X[new]).transform(study.X)
    assert log_error(after[~new], before) < 0.04
    assert log_error(after[new].mean().to_frame().T, after[~new].mean().to_frame().T) < 0.2


def test_fine_tuning_on_known_batches_and_samples_memorises_nothing():
    cohort = make_nb_counts(40, 300, mean=200, theta=5, random_state=0)
    X = annotate(cohort.counts, (cohort.counts.iloc[:, 0] % 2).rename("batch"))
    model = warm(batch="batch", output="expected").fit(X[:30]).fit(X[20:])
    assert median_relative_error(cohort.rates, model.transform(X)) < 0.1


def test_the_new_cohort_may_lack_a_tissue():
    cohort = make_matched_tissues(120, 15, random_state=0)
    model, new = (
        warm(tissues=cohort.tissues, output="expected").fit(cohort.counts[:100]),
        cohort.counts[100:].astype(float),
    )
    new.iloc[:, 30:] = np.nan
    assert median_relative_error(cohort.rates.to_numpy()[100:, :30], model.fit_transform(new)) < 0.25


def test_a_warm_start_needs_the_same_genes_and_structure(study):
    model = warm().fit(study.counts)
    with pytest.raises(ValueError, match="feature names"):
        model.fit(study.counts.iloc[:, 1:])
    with pytest.raises(ValueError, match="n_latent changed"):
        model.set_params(n_latent=5).fit(study.counts)


def test_a_model_that_has_been_used_follows_its_next_fit(study):
    model = warm().fit(study.X[:40])
    before = model.transform(study.X[:3])
    after = model.fit(study.X[40:]).transform(study.X[:3])
    assert after.equals(deepcopy(model).transform(study.X[:3])) and not after.equals(before)
