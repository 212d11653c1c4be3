"""The accuracy tables of docs/subtypes.md, from the labelled cohorts in SKFRNA_DATA.

``python benchmarks/subtype_accuracy.py [peers] [ablation] [left_out] [nulls] [new_samples] [evidence]``; by default
all of them. ``peers`` needs R with ConsensusClusterPlus.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from contextlib import nullcontext
from functools import cache
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from skfrna import ConsensusUMAPClusterer, CountNormalizer
from skfrna.cluster import replication, resampling_stability
from skfrna.cluster.consensus import resolution, spectral, structure
from skfrna.cluster.graph import views
from skfrna.cluster.graph.cohort_views import view_cohort
from skfrna.cluster.plan import plan_fit
from skfrna.cohort.patients import patient_codes

DATA = Path(os.environ["SKFRNA_DATA"])
KS = range(2, 11)
# As in its tutorial: median-centred genes, Pearson distance and average linkage. k is the one with the lowest PAC.
PEER = """
x <- t(as.matrix(read.csv("x.csv"))); x <- x - apply(x, 1, median)
library(ConsensusClusterPlus)
fits <- ConsensusClusterPlus(x, maxK = 10, reps = 100, distance = "pearson", seed = 1, plot = "png")
pac <- sapply(fits[-1], function(fit) mean(fit$consensusMatrix > 0.1 & fit$consensusMatrix < 0.9))
write.csv(rbind(pac, sapply(fits[-1], `[[`, "consensusClass")), "labels.csv", row.names = FALSE)
"""


def read(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    [path] = DATA.rglob(f"{name}.*.csv.gz")
    return pd.read_csv(path, index_col=0), pd.read_csv(path.with_name(f"{name}.meta.csv"), index_col=0)


@cache
def cohorts() -> dict[str, tuple[pd.DataFrame, pd.Series]]:
    columns = tomllib.loads((DATA / "cohorts.toml").read_text())["subtypes"]
    loaded = {name: read(name) for name in columns}
    return {name: (X, meta[columns[name]].astype(str)) for name, (X, meta) in loaded.items()}


def figures(truth: pd.Series, chosen: np.ndarray, by_k: dict[int, np.ndarray]) -> dict[str, float]:
    ari = {k: adjusted_rand_score(truth, labels) for k, labels in by_k.items()}
    default = adjusted_rand_score(truth, chosen)
    return {"k": len(set(chosen)), "chosen": default, "told": ari[truth.nunique()], "best": max(ari.values())}


def ours(X: pd.DataFrame, truth: pd.Series, **parameters) -> dict[str, float]:
    first, second = (ConsensusUMAPClusterer(**parameters, random_state=seed).fit(X) for seed in (0, 1))
    by_k = {k: first.labels_at(k) for k in KS}
    return figures(truth, first.labels_, by_k) | {"seeds": adjusted_rand_score(first.labels_, second.labels_)}


def consensus_cluster_plus(X: pd.DataFrame, truth: pd.Series) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        X.to_csv(Path(folder, "x.csv"), index=False)
        subprocess.run(["Rscript", "-e", PEER], cwd=folder, check=True, capture_output=True)
        pac, *labels = pd.read_csv(Path(folder, "labels.csv")).to_numpy()
    by_k = dict(zip(KS, np.transpose(labels).astype(int), strict=True))
    return figures(truth, by_k[KS[pac.argmin()]], by_k)


def peers() -> pd.DataFrame:
    rows = {}
    for name, (X, truth) in cohorts().items():
        k_means = KMeans(truth.nunique(), n_init=10, random_state=0).fit_predict(X)
        methods = {
            "cohort": {"samples": len(X), "classes": truth.nunique()},
            "skfrna": ours(X, truth),
            "ConsensusClusterPlus": consensus_cluster_plus(X, truth),
            "k-means": {"told": adjusted_rand_score(truth, k_means)},
        }
        rows[name] = pd.concat({method: pd.Series(row) for method, row in methods.items()})
    table = pd.DataFrame(rows).T
    return pd.concat([table, table.mean().to_frame("mean").T])


def ablation() -> pd.DataFrame:
    """Each step left out in turn. Where the graph settles the labels, eight runs give what all of them do."""
    few, graph = {"n_embeddings": 8, "n_resamples": 0}, spectral.GraphSpectrum
    variants = {
        "defaults": (few, nullcontext()),
        "three metrics on all genes": (
            few | {"metric": ["euclidean", "centred_cosine", "scaled_cosine"]},
            nullcontext(),
        ),
        "no cap on a gene's weight": (few, patch.object(views, "_CAP_RANK", 0)),
        "no eigengap": (few, patch.object(graph, "eigengap", lambda self, k: 0.0)),
        "the graph's own cut": (few, patch.object(graph, "settle", lambda self, k, start=None: self.cut(k))),
        "no refinement": ({"refine": False, "n_embeddings": 96}, nullcontext()),
        "no refinement, modal k": ({"refine": False, "n_embeddings": 96, "n_clusters": "modal"}, nullcontext()),
    }
    rows = {}
    for name, (parameters, change) in variants.items():
        with change:
            table = pd.DataFrame([ours(X, truth, **parameters) for X, truth in cohorts().values()])
        rows[name] = table.mean().to_dict() | {"worst seeds": table["seeds"].min()}
    return pd.DataFrame(rows).T


def left_out() -> pd.DataFrame:
    """Each cohort's ARI under the resolution and the eigengap's weight that do best on the other cohorts."""
    scores = {}
    for name, (X, truth) in cohorts().items():
        model = ConsensusUMAPClusterer(8, random_state=0)
        graph = plan_fit(model, X).spectrum
        model.fit(X)
        for value, weight in product((0.3, 0.4, 0.5, 0.6, 0.7, 0.8), (0, 0.5, 1, 2)):
            with patch.object(resolution, "RESOLUTION", value):
                merits = [resolution.separation(graph.graph, graph.cut(k)) + weight * graph.eigengap(k) for k in KS]
            labels = model.labels_at(KS[np.argmax(merits)])
            scores.setdefault((value, weight), {})[name] = adjusted_rand_score(truth, labels)
    table = pd.DataFrame(scores)
    print(table.mean().unstack().round(3))
    choices = {name: table.drop(name).mean().idxmax() for name in table.index}
    result = pd.DataFrame({name: (*choice, table.loc[name, choice]) for name, choice in choices.items()}).T
    return pd.concat([result, result.mean().to_frame("mean").T]).set_axis(["resolution", "weight", "ari"], axis=1)


def nulls(n_draws: int = 100) -> pd.DataFrame:
    """How often the test finds subtypes in cohorts that have none."""
    counts, meta = read("tcga_kirc_pairs")
    counts = counts.loc[:, counts.mean() >= 10]
    normal, tumour = counts.div(counts.sum(axis=1), axis=0).groupby(meta["tissue"]).mean().to_numpy()
    breast = cohorts()["tcga_brca_blind"][0].to_numpy()

    def population(rng: np.random.Generator, size: int = 60) -> np.ndarray:
        """Gaussian samples with the means and covariance of real breast tumours."""
        return breast.mean(axis=0) + rng.normal(0, len(breast) ** -0.5, (size, len(breast))) @ (breast - breast.mean(0))

    def purity(rng: np.random.Generator) -> np.ndarray:
        share = rng.beta(*rng.choice([(1, 1), (3, 1), (2, 2)]), size=(100, 1))
        mean = 2e6 * (share * tumour + (1 - share) * normal)
        return CountNormalizer().fit_transform(rng.poisson(mean * rng.gamma(10, 0.1, mean.shape)))

    def passes(X: np.ndarray) -> bool:
        seen = view_cohort(X, lambda: patient_codes(X), None)
        return structure.judge_structure(seen.narrow.scores, seen.patients).score >= structure.MIN_STRUCTURE

    draws = {
        "one population of 20 to 150": lambda rng: population(rng, rng.integers(20, 150)),
        "three replicates each": lambda rng: population(rng, 30).repeat(3, axis=0) + rng.normal(0, 0.15, (90, 998)),
        "two noisy samples each": lambda rng: population(rng, 40).repeat(2, axis=0) + rng.normal(0, 0.6, (80, 998)),
        "one gene on or off": lambda rng: np.c_[population(rng), 12 * rng.integers(2, size=60)],
        "purity gradient": purity,
    }
    rates = {
        name: [passes(draw(np.random.default_rng(seed))) for seed in range(n_draws)] for name, draw in draws.items()
    }
    return pd.DataFrame(rates).mean().to_frame("subtypes found")


def new_samples() -> pd.DataFrame:
    """Fit on four fifths; compare the other fifth's calls with their labels in a fit of the whole cohort."""
    rows = []
    for X, _ in cohorts().values():
        whole = ConsensusUMAPClusterer(8, random_state=0).fit(X)
        for fold in range(3):
            new = np.arange(len(X)) % 5 == fold
            model = ConsensusUMAPClusterer(8, n_clusters=whole.n_clusters_, random_state=0).fit(X[~new])
            renamed = pd.crosstab(model.labels_, whole.labels_[~new]).idxmax(axis=1)
            chances = model.transform(X[new]).to_numpy()
            same = renamed[chances.argmax(axis=1)].to_numpy() == whole.labels_[new]
            kept = np.mean(renamed[model.labels_].to_numpy() == whole.labels_[~new])
            columns = {"same": same, "probability": chances.max(axis=1), "unlike": model.predict(X[new]) < 0}
            rows.append(pd.DataFrame(columns | {"training labels the same": kept}))
    table = pd.concat(rows)
    bands = table.groupby(pd.cut(table["probability"], [0, 0.7, 0.9, 0.99, 1]), observed=True).mean()
    return pd.concat([bands, table.mean().to_frame("all").T])


def evidence(n_draws: int = 100) -> pd.Series:
    """How true `stability`, `distinct` and `replicated` are."""
    model, rows = ConsensusUMAPClusterer(8, n_resamples=0, random_state=0), {}
    gaps = []
    for X, _ in cohorts().values():
        X = X.sample(min(len(X), 150), random_state=0)
        own = ConsensusUMAPClusterer(8, random_state=0).fit(X)
        refits = resampling_stability(model, X, own.labels_, random_state=1).clusters
        gaps += list(own.clusters_["stability"] - refits["jaccard"])
    rows["stability less that of whole refits"], rows["the same, absolute"] = np.mean(gaps), np.abs(gaps).mean()

    breast = cohorts()["tcga_brca_blind"][0][:200].to_numpy()
    _, sizes, axes = np.linalg.svd(breast - breast.mean(axis=0), full_matrices=False)
    leading = {
        "mixtures of three tissues": lambda rng, n: 6 * (rng.dirichlet([1, 1, 1], n) - 1 / 3),
        "skewed factors": lambda rng, n: (rng.gamma(4, size=(n, 3)) - 4) / 2,
    }
    for name, draw in leading.items():
        called = []
        for rng in map(np.random.default_rng, range(n_draws)):
            n_samples = rng.integers(60, 400)
            scores = np.c_[draw(rng, n_samples), rng.normal(size=(n_samples, len(sizes) - 3))]
            called.append(model.fit(scores * sizes @ axes / np.sqrt(len(breast))).clusters_["distinct"].any())
        rows[f"a distinct subtype in {name}"] = np.mean(called)

    X, subtypes = cohorts()["tcga_brca_blind"]
    two = subtypes[subtypes.isin(["Basal", "LumA"])]
    for size in 6, 10, 20:
        draws = [two.groupby(two).sample(size, random_state=seed).index for seed in range(n_draws)]
        called = [model.fit(X.loc[ids]).clusters_["distinct"].any() for ids in draws]
        rows[f"a distinct subtype among {size} Basal and {size} LumA"] = np.mean(called)

    for kind, pairs in tomllib.loads((DATA / "cohorts.toml").read_text())["replication"].items():
        loaded = [(read(first)[0], read(second)[0]) for first, second in pairs]
        table = pd.concat([replication(X, model.fit_predict(X), other, random_state=0) for X, other in loaded])
        rows[f"replicated, {kind}, of {len(table)}"] = table["replicated"].sum()
    return pd.Series(rows)


if __name__ == "__main__":
    for section in (peers, ablation, left_out, nulls, new_samples, evidence):
        if section.__name__ in (sys.argv[1:] or [section.__name__]):
            print(section().round(3).to_string(), end="\n\n", flush=True)
