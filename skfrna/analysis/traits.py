"""The annotations and scores that a study's subtypes and modules are compared with."""

import numpy as np
import pandas as pd

from skfrna.analysis.results import Results
from skfrna.analysis.settings import OUTCOME_ROLES, Settings
from skfrna.cohort import annotation_table
from skfrna.cohort.groups import is_categorical
from skfrna.cohort.patients import PATIENT

NON_TUMOUR, KNOWN_SUBTYPE = "non_tumour", "known_subtype"

# A trait is worth a table down to a few samples a level, as with a dozen histological types, and up to a page of rows.
_SAMPLES_PER_LEVEL, _LEVELS_IN_A_TABLE = 5, (8, 24)


def traits_of(study: Results) -> pd.DataFrame:
    """What to test as it is. An outcome with times is not among them: it takes survival tests."""
    samples, outcome, tables, settings = study.samples, study.outcome, study.tables, study.settings
    not_traits = [*settings.columns(*OUTCOME_ROLES), PATIENT]
    traits = annotation_table(samples.X)[[name for name in settings.columns() if name not in not_traits]].copy()
    if outcome is not None and outcome.kind == "class":
        traits[settings.outcome] = outcome.table["event"].to_numpy(float, na_value=np.nan)
    for table, column in (("microenvironment", NON_TUMOUR), ("known_subtypes", KNOWN_SUBTYPE)):
        if table in tables and column in tables[table] and column not in traits:
            traits[column] = tables[table][column]
    return traits.loc[:, traits.nunique() > 1]


def depth_name(settings: Settings) -> str:
    """What the tables call the sequencing depth. A sheet's own "depth", such as that of invasion, keeps its name."""
    return "sequencing_depth" if "depth" in settings.columns() else "depth"


def has_few_levels(trait: pd.Series) -> bool:
    """Whether a cross-table of `trait` can be read."""
    return is_categorical(trait) and trait.nunique() <= np.clip(len(trait) / _SAMPLES_PER_LEVEL, *_LEVELS_IN_A_TABLE)
