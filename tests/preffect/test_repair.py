import logging
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from sklearn.utils import Bunch

import skfrna
from skfrna import PreffectImputer, adapt, annotate, for_sharing
from skfrna.decisions import recording

N_GENES = 600


def centred_logs(counts):
    logs = np.log(np.asarray(counts, dtype=float) + 1)
    return logs - logs.mean(axis=1, keepdims=True)


def linear(**params):
    return PreffectImputer(model="linear", random_state=0, **params)


@pytest.fixture(scope="module")
def blocks():
    """30 frozen samples, then 60 FFPE ones, each with its own amount of damage and of noise."""
    rng = np.random.default_rng(0)
    biology = rng.normal(size=(90, 3)) @ rng.normal(0, 0.3, (3, N_GENES)) + rng.normal(0, 0.2, (90, N_GENES))
    truth = np.exp(rng.normal(6, 1, N_GENES) + biology)
    ffpe = np.arange(90) >= 30
    damage, noise = ffpe * rng.uniform(0.2, 2, 90), ffpe * rng.choice([0.05, 0.7], 90)
    technical = np.outer(damage, rng.normal(0, 0.5, N_GENES)) + noise[:, None] * rng.normal(size=truth.shape)
    counts = pd.DataFrame(rng.poisson(truth * np.exp(technical))).add_prefix("g").add_prefix("s", axis=0)
    X = annotate(counts, pd.Series(np.where(ffpe, "FFPE", "frozen"), counts.index, name="kept"))
    return Bunch(X=X, truth=truth, damage=damage, noise=noise)


@pytest.fixture(scope="module")
def model(blocks):
    return linear(batch="kept", reference="frozen").fit(blocks.X[:70])


def errors(counts, truth):
    return (centred_logs(counts) - centred_logs(truth)).std(axis=1)


def test_new_samples_come_near_their_truth_and_good_ones_keep_their_detail(model, blocks):
    shifted = linear(batch="kept").fit(blocks.X[:70]).set_params(reference="frozen").transform(blocks.X[70:])
    poor = blocks.noise[70:] > 0.5
    before, after = (
        centred_logs(each) - centred_logs(blocks.truth[70:]) for each in (shifted, model.transform(blocks.X[70:]))
    )
    assert after[poor].std() < 0.4 * before[poor].std()
    # About the mean error, which is the chance difference between the batches' patients. Each gene's own biology
    # scatters by 0.2, so that is the error of a model that drops it.
    assert after[~poor].std(axis=0).mean() < 0.11 < before[~poor].std(axis=0).mean()


def test_the_expected_counts_are_only_shifted(model, blocks):
    new, frozen = blocks.X[70:], blocks.X[:30]
    shift = linear(batch="kept", output="expected").fit(blocks.X[:70]).set_params(reference="frozen")
    np.testing.assert_allclose(deepcopy(model).set_params(output="expected").transform(new), shift.transform(new))
    towards_cohort = linear(reference="reference_cohort", reference_cohort=frozen, output="expected")
    shifted = towards_cohort.fit_transform(blocks.X[30:])
    assert (centred_logs(shifted).mean(axis=0) - centred_logs(frozen).mean(axis=0)).std() < 0.15


def test_each_samples_damage_and_noise_are_reported(model, blocks):
    quality = model.sample_quality(blocks.X)
    assert quality.index.tolist() == [f"s{row}" for row in range(90)]
    assert np.corrcoef(quality.damage, blocks.damage)[0, 1] > 0.95
    assert quality.noise[blocks.noise > 0.5].min() > 1.5 * quality.noise[blocks.noise < 0.5].max()
    assert model.sample_quality(blocks.X[:1] * 0).isna().all(axis=None)


def test_without_a_reference_damage_is_the_trend_in_the_genes_levels(blocks):
    frozen = blocks.X[:30]
    flattened = frozen[-1:] * (frozen.mean() / frozen.mean(axis=None)) ** -0.3
    quality = linear().fit(frozen[:-1]).sample_quality(pd.concat([frozen[:-1], flattened]))
    assert quality.damage.iloc[-1] == pytest.approx(0.3 / np.log(2), rel=0.2) and quality.damage[:-1].max() < 0.15


def test_a_reference_cohort_serves_as_the_frozen_samples_where_it_has_the_genes(blocks):
    frozen, ffpe, new = blocks.X[:30].iloc[:, 100:], blocks.X[30:70], blocks.X[70:]
    with recording() as decisions:
        model = linear(reference="reference_cohort", reference_cohort=frozen).fit(ffpe)
    assert [(each.what, each.names) for each in decisions] == [("no repair of genes", tuple(ffpe.columns[:100]))]
    repaired, plain = model.transform(new), linear(reference_cohort=frozen).fit(ffpe).transform(new)
    assert errors(repaired.iloc[:, 100:], blocks.truth[70:, 100:]).mean() < 0.2
    assert errors(repaired.iloc[:, :100], plain.iloc[:, :100]).max() < 0.02
    pd.testing.assert_frame_equal(for_sharing(model).transform(new), repaired)
    with pytest.raises(ValueError, match="needs a reference_cohort"):
        linear(reference="reference_cohort").fit(ffpe)


def test_a_reference_that_cannot_serve_is_refused_with_its_cause(blocks):
    with pytest.raises(ValueError, match="reference='frozen' has one sample"):
        linear(batch="kept", reference="frozen").fit(blocks.X[29:])
    with pytest.raises(ValueError, match="not fitted with reference='reference_cohort'"):
        linear().fit(blocks.X[30:]).set_params(reference="reference_cohort").transform(blocks.X[30:])


def test_biology_that_only_good_ffpe_samples_have_is_kept(blocks):
    carriers = (blocks.noise == 0.05) & (np.arange(90) % 2 == 0)
    others, X = (blocks.noise == 0.05) & ~carriers, blocks.X.copy()
    X.iloc[carriers, :24] *= 4
    logs = centred_logs(linear(batch="kept", reference="frozen").fit_transform(X)) - centred_logs(blocks.truth)
    assert (logs[carriers, :24].mean() - logs[others, :24].mean()) / np.log(4) > 0.85


def test_a_tissue_that_no_frozen_sample_has_is_not_taken_for_damage(real_cohort):
    counts, meta = real_cohort("ccrcc_ffpe_rnalater")
    ffpe, tumour = (meta.preservation == "FFPE").to_numpy(), (meta.tissue == "tumour").to_numpy()
    X = annotate(counts.loc[:, counts.mean() >= 20].iloc[:, ::12], meta[["preservation"]])
    repaired = linear(batch="preservation", reference="RNAlater").fit(X[ffpe | tumour]).transform(X)
    before, after = (
        logs[ffpe & tumour].mean(axis=0) - logs[ffpe & ~tumour].mean(axis=0)
        for logs in map(centred_logs, (X, repaired))
    )
    assert after @ before / (before @ before) > 0.8


def test_an_amplified_gene_survives_in_a_good_library(model, blocks):
    good = blocks.X[70:][blocks.noise[70:] < 0.5]
    amplified = good.assign(g0=good.g0 * 100)
    assert (model.transform(amplified).g0 / model.transform(good).g0).min() > 50


def test_an_undamaged_batch_on_a_small_panel_keeps_its_values(blocks):
    X = blocks.X[:30].iloc[:, :15].droplevel("kept")
    X = annotate(X, pd.Series(["a", "b"] * 15, X.index, name="run"))
    shifted = linear(batch="run").fit(X).set_params(reference="a").transform(X)
    assert errors(linear(batch="run", reference="a").fit_transform(X), shifted).mean() < 0.07


def test_a_row_is_repaired_on_its_own_and_after_saving(model, blocks, tmp_path, hide):
    new = hide(blocks.X[66:74].astype(float))
    new.iloc[0], new.iloc[1] = 0, np.nan
    together = model.transform(new)
    assert np.isfinite(together).all(axis=None) and not together.iloc[0].any()
    np.testing.assert_allclose(pd.concat(model.transform(new[row : row + 1]) for row in range(8)), together, rtol=1e-5)
    skfrna.save(model, tmp_path / "model")
    pd.testing.assert_frame_equal(skfrna.load(tmp_path / "model").transform(new), together)
    np.testing.assert_allclose(model.sample(new[2:], 200, 0).mean(axis=0), together[2:], rtol=0.5)


@pytest.mark.parametrize("learn", [adapt, lambda model, X: model.set_params(warm_start=True).fit(X)])
def test_a_later_batch_is_repaired_too(learn, blocks):
    later = annotate(blocks.X[60:], pd.Series("later", blocks.X.index.get_level_values(0), name="kept"))
    model = learn(linear(batch="kept", reference="frozen").fit(blocks.X[:60]), later)
    assert errors(model.transform(later), blocks.truth[60:]).mean() < 0.25


def test_too_few_frozen_samples_give_a_shift_and_say_so(blocks, caplog):
    X = blocks.X[28:]
    with caplog.at_level(logging.INFO, "skfrna"):
        result = linear(batch="kept", reference="frozen").fit_transform(X)
    assert "no repair" in caplog.text
    pd.testing.assert_frame_equal(result, linear(batch="kept").fit(X).set_params(reference="frozen").transform(X))


def test_without_a_reference_only_a_shallow_noisy_library_is_shrunk(blocks):
    rng, model = np.random.default_rng(0), linear().fit(blocks.X[:25])
    truth = blocks.truth[[25, 25]]
    strayed = truth * rng.lognormal(0, 0.7, N_GENES) * np.array([[1], [0.2]])
    counts = pd.DataFrame(rng.poisson(strayed), columns=blocks.X.columns)
    deep, shallow = errors(model.transform(counts), truth)
    assert deep > 0.65 and shallow < 0.4


def test_the_sarcomas_come_nearer_their_twins_than_by_a_shift(real_cohort):
    counts, meta = real_cohort("sarcoma_ffpe_ff")
    counts = counts.loc[:, counts.mean() >= 20].iloc[:, ::12]
    X = annotate(counts, meta[["preservation"]])
    held_out = meta.patient.isin(meta.patient.unique()[::3]).to_numpy()
    ffpe, frozen = (held_out & (meta.preservation == kind).to_numpy() for kind in ("FFPE", "frozen"))
    assert meta.patient[ffpe].tolist() == meta.patient[frozen].tolist()
    shift = linear(batch="preservation").fit(X[~held_out]).set_params(reference="frozen")
    repair = linear(batch="preservation", reference="frozen").fit(X[~held_out])

    def error(model):
        result, twins = (1e6 * each.div(each.sum(axis=1), axis=0) for each in (model.transform(X[ffpe]), X[frozen]))
        return np.mean(errors(result, twins) ** 2)

    assert error(repair) < 0.6 * error(shift)
