"""A simulated FFPE cohort with everything that a study looks for."""

import numpy as np
import pandas as pd
from sklearn.utils import Bunch, check_random_state

from skfrna.cohort.validation import check_number
from skfrna.datasets.draws import check_size, gene_labels, sample_names
from skfrna.typing import Seed

# Sixteen blocks of this share of the genes fill a cohort.
_MODULE_SHARE, _MAX_BLOCKS = 0.06, 16
# A subtype's genes rise by three standard deviations of a module's activity, so that it is plain to see.
_SUBTYPE_ACTIVITY = 3.0
# In natural logs: how far a module moves its genes, and the spread among genes, of noise, depths and batch effects.
_LOADINGS, _GENE_SD, _NOISE_SD, _DEPTH_SD, _BATCH_SD = (0.35, 0.7), 1.2, 0.2, 0.5, 0.4
# As in 3 million reads over 20,000 genes: a shallow library, as FFPE gives.
_READS_PER_GENE = 150
# Nearly half of the patients relapse within their follow-up.
_YEARS_TO_RELAPSE, _LOG_HAZARD_RATIO, _FOLLOW_UP_YEARS = 12, 1.5, (4, 10)
# Grade is a noisy reading of the first module, cut into about equal thirds.
_GRADE_NOISE_SD, _GRADE_CUTS = 1.5, (-0.8, 0.8)


def make_ffpe_cohort(
    n_samples: int = 180,
    n_genes: int = 1000,
    *,
    n_subtypes: int = 3,
    n_modules: int = 4,
    n_batches: int = 3,
    dropout: float = 0.03,
    random_state: Seed = None,
) -> Bunch:
    """Simulate counts with subtypes, gene modules, a batch effect, dropout and relapse.

    Each module is 6% of the genes, following one activity per sample; the first drives relapse and grade.
    Each subtype raises a further 6% of the genes, which thereby form a module too.

    Parameters
    ----------
    n_samples, n_genes, n_subtypes, n_modules, n_batches : int
        The size of the cohort. Subtypes and modules together number 16 at most.
    dropout : float
        The share of counts that are lost, and NaN.
    random_state : int, RandomState or None

    Returns
    -------
    Bunch
        ``counts`` (samples × genes); ``clinical`` (per sample: ``batch``, ``grade``, ``age``, ``relapsed``,
        ``time`` in years to relapse or the end of follow-up, and the true ``subtype``); and the truth:
        ``modules`` (per gene; 0 = none, 1 drives relapse), ``activity`` (samples × modules) and ``rates``
        (expected counts without the batch effect).

    Examples
    --------
    >>> make_ffpe_cohort(60, 200, random_state=0).counts.shape
    (60, 200)
    """
    check_size(n_samples, n_genes)
    check_number("n_subtypes", n_subtypes, 1, whole=True)
    check_number("n_modules", n_modules, 0, whole=True)
    check_number("n_batches", n_batches, 1, whole=True)
    check_number("dropout", dropout, 0, 1)
    check_number("n_subtypes + n_modules", n_subtypes + n_modules, 2, _MAX_BLOCKS, whole=True)
    rng = check_random_state(random_state)
    samples, genes = sample_names(n_samples), gene_labels(n_genes)
    subtype, batch = rng.permutation(n_samples) % n_subtypes, rng.permutation(n_samples) % n_batches
    activity = np.hstack([rng.normal(size=(n_samples, n_modules)), _SUBTYPE_ACTIVITY * np.eye(n_subtypes)[subtype]])

    block = rng.permutation(n_genes) // max(round(_MODULE_SHARE * n_genes), 1)
    module = np.where(block < activity.shape[1], block + 1, 0)
    signal = np.where(module > 0, activity[:, module - 1] * rng.uniform(*_LOADINGS, n_genes), 0)
    abundance = np.exp(rng.normal(0, _GENE_SD, n_genes) + signal + rng.normal(0, _NOISE_SD, signal.shape))
    depth = _READS_PER_GENE * n_genes * rng.lognormal(0, _DEPTH_SD, (n_samples, 1))
    damaged = abundance * rng.lognormal(0, _BATCH_SD, (n_batches, n_genes))[batch]
    counts = rng.poisson(depth * damaged / damaged.sum(axis=1, keepdims=True)).astype(float)
    counts[rng.uniform(size=counts.shape) < dropout] = np.nan

    relapse_time = rng.exponential(_YEARS_TO_RELAPSE * np.exp(-_LOG_HAZARD_RATIO * activity[:, 0]))
    follow_up = rng.uniform(*_FOLLOW_UP_YEARS, n_samples)
    clinical = {
        "batch": [f"run{b + 1}" for b in batch],
        "grade": np.digitize(activity[:, 0] + rng.normal(0, _GRADE_NOISE_SD, n_samples), _GRADE_CUTS) + 1,
        "age": rng.normal(60, 10, n_samples).round(),
        "relapsed": (relapse_time <= follow_up).astype(int),
        "time": np.minimum(relapse_time, follow_up),
        "subtype": [chr(ord("A") + s) for s in subtype],
    }
    return Bunch(
        counts=pd.DataFrame(counts, samples, genes),
        clinical=pd.DataFrame(clinical, samples),
        modules=pd.Series(module, genes, name="module"),
        activity=pd.DataFrame(activity, samples, range(1, activity.shape[1] + 1)),
        rates=pd.DataFrame(depth * abundance / abundance.sum(axis=1, keepdims=True), samples, genes),
    )
