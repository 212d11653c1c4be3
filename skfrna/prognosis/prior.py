"""What is known about the risk before any outcome is seen, as a weight for each gene."""

from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from skfrna.cohort.names import first_few
from skfrna.decisions import record
from skfrna.exceptions import InputError, Option
from skfrna.genome import hallmarks, match_genes
from skfrna.typing import BoolArray, FloatArray, NameArray

Prior: TypeAlias = Literal["general"] | pd.Series | pd.DataFrame | None

# Proliferation, growth and hypoxia, which go with a poor outcome in most cancers.
_GENERAL_SETS = ("E2F_TARGETS", "G2M_CHECKPOINT", "MYC_TARGETS_V1", "MTORC1_SIGNALING", "GLYCOLYSIS", "HYPOXIA")
# Fewer say more about themselves than about the programs. Of a short signature, half will do.
_LEAST_GENES = 30


def prior_weights(prior: Prior, genes: NameArray, usable: BoolArray, centring: FloatArray) -> FloatArray | None:
    """The weight of each of the `genes`, in any unit; None if there is no prior, or the cohort cannot be scored by it.

    Each sample's mean, by the weights in `centring`, is taken out.
    """
    if prior is None:
        return None
    is_general = isinstance(prior, str) and prior == "general"
    listed = _general_weights() if is_general else _checked_weights(prior)
    places = match_genes(listed.index, genes, any_case=True)
    found = (places >= 0) & usable[places]
    if not is_general and not found.any():
        raise InputError(
            "None of the genes of ", Option("prior"), f", such as {first_few(listed.index)}, is in X and varies there."
        )
    weights, least = np.zeros(len(genes)), min(_LEAST_GENES, (len(listed) + 1) // 2)
    weights[places[found]] = listed[found] / listed[found].abs().max()
    weights -= centring * weights.sum()
    if found.sum() < least:
        why = f"{found.sum()} of its genes are measured, and it needs {least}"
    elif np.allclose(weights, 0):
        why = "it weights all genes of X alike, and each sample's mean is taken out: give X other genes too"
    else:
        return weights
    record("left out", "prior", ["general" if is_general else "gene weights"], why, "prior")
    return None


def _general_weights() -> pd.Series:
    """In how many of the sets each gene is."""
    sets = hallmarks()
    return pd.Series([gene for name in _GENERAL_SETS for gene in sets[f"HALLMARK_{name}"]]).value_counts()


def _checked_weights(prior: Prior) -> pd.Series:
    weights = prior.get("log_hazard_ratio") if isinstance(prior, pd.DataFrame) else prior
    if not isinstance(weights, pd.Series) or weights.infer_objects().dtype.kind not in "fiub":
        got = repr(prior) if isinstance(prior, str) else f"a {type(prior).__name__}"
        got += f" that holds {first_few(weights)}" if isinstance(weights, pd.Series) else ""
        raise InputError(
            Option("prior"), f" takes 'general', None, a Series of numbers by gene, or a gene_risk_ table; got {got}."
        )
    weights = weights.astype(float)
    if not weights.any():
        raise InputError(Option("prior"), " has no weight other than zero.")
    wrong = ~np.isfinite(weights) | weights.index.duplicated()
    if wrong.any():
        raise InputError(Option("prior"), f" needs one finite weight for each of {first_few(weights.index[wrong])}.")
    return weights[weights != 0]
