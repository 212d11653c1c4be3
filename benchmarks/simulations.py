"""The generators, beside SciPy's draws of as many counts, which come without names or truth."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from harness import Case, report
from scipy import stats

from skfrna import datasets

SIZES = ((40, 300), (200, 10_000), (1000, 20_000))


def cases(n_samples: int, n_genes: int) -> Iterator[Case]:
    real = datasets.make_subtype_cohort(n_samples, n_genes, random_state=0)
    counts, subtypes, shape = real.counts, real.clinical.subtype, (n_samples, n_genes)
    for generator, arguments in [
        (datasets.make_nb_counts, shape),
        (datasets.make_subtype_cohort, shape),
        (datasets.make_batch_cohort, shape),
        (datasets.make_ffpe_cohort, shape),
        (datasets.make_matched_tissues, (n_samples, n_genes // 4)),
        (datasets.make_pseudo_synthetic, (counts, subtypes, n_samples)),
    ]:
        ours = partial(generator, *arguments, random_state=0)
        rates = ours().rates.to_numpy()
        yield Case(
            f"`{generator.__name__}`", ours, "nbinom.rvs", lambda mean=rates: stats.nbinom.rvs(5, 5 / (5 + mean))
        )
    yield Case(
        "`add_dropout`",
        lambda: datasets.add_dropout(counts),
        "bernoulli.rvs, pandas mask",
        lambda: counts.mask(stats.bernoulli.rvs(stats.uniform.rvs(0, 0.1, n_genes), size=shape) > 0, 0),
    )

    def graph_by_pandas() -> pd.DataFrame:
        members = pd.get_dummies(subtypes, dtype=float)
        kept = np.triu(stats.bernoulli.rvs(0.5, size=(n_samples, n_samples)), 1)
        return members @ members.T * (kept + kept.T)

    ours = partial(datasets.make_sample_graph, subtypes, false_negatives=0.5)
    yield Case("`make_sample_graph`", ours, "bernoulli.rvs, pandas", graph_by_pandas)


if __name__ == "__main__":
    report(cases, SIZES)
