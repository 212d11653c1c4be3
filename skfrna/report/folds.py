"""The folds of a study: whole groups are held out, and no patient is on both sides."""

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

from skfrna.cohort import AnnotationKFold, annotation_table

PATIENT = "patient"
FOLDS = 5


def repeats_patients(X: pd.DataFrame) -> bool:
    """Whether some patient has several samples."""
    return PATIENT in X.index.names[1:] and FOLDS <= annotation_table(X)[PATIENT].nunique() < len(X)


def make_folds(X: pd.DataFrame, y: np.ndarray, held_out: str | None, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The training and test positions of each fold. Every sample is tested once."""
    if held_out is None:
        n_splits = min(FOLDS, np.unique(y, return_counts=True)[1].min())
        return list(StratifiedKFold(n_splits, shuffle=True, random_state=seed).split(X, y))
    folds = list(AnnotationKFold(held_out).split(X, y))
    if not repeats_patients(X):
        return folds
    patients, apart = pd.factorize(annotation_table(X)[PATIENT])[0], []
    for train, test in folds:
        parts = [test]
        # Where the same patients were measured in every batch, half of them must stay to train on.
        if np.isin(patients[train], patients[test]).mean() > 0.5:
            parts = [test[half] for _, half in AnnotationKFold(PATIENT, 2).split(X.iloc[test], y[test])]
        apart += [(train[~np.isin(patients[train], patients[part])], part) for part in parts]
    return apart
