"""Save and load fitted models without pickle."""

import inspect
import io
import json
import zipfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import skfrna
from skfrna.cohort.names import first_few
from skfrna.io.source import FilePath, parsing, reading
from skfrna.io.writing import write_atomically

FORMAT_VERSION = 1
# Beside skops' own members, so that a newer format is recognised before anything else is read.
_MANIFEST = "skfrna.json"
_WHAT = "a model written by skfrna.save"


def save(model: Any, path: FilePath, *, trusted: Iterable[Any] = ()) -> None:
    """Save an estimator, a Pipeline or a search, fitted or not, for :func:`load`.

    The content is loaded once before it is written, so a model that could not be opened again is refused now.
    The file is replaced in one step.

    Parameters
    ----------
    model : estimator
    path : path
    trusted : iterable of classes, functions or their full names
        What the model holds from outside skfrna and scikit-learn. :func:`load` will need the same list.

    Raises
    ------
    ValueError
        Naming the part of the model that cannot be saved.

    Examples
    --------
    >>> import tempfile
    >>> from skfrna import GeneFilter
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(GeneFilter(n_top=500), Path(folder, "model.skfrna"))
    ...     load(Path(folder, "model.skfrna"))
    GeneFilter(n_top=500)
    """
    import skops.io

    from skfrna.io.packing import Packer

    if isinstance(model, str | Path):
        raise ValueError("The model comes first: save(model, path).")
    content = io.BytesIO()
    try:
        skops.io.dump(Packer().pack(model), content, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
        with zipfile.ZipFile(content, "a") as archive:
            archive.writestr(_MANIFEST, json.dumps({"format": FORMAT_VERSION, "skfrna": skfrna.__version__}))
        _open(content.getvalue(), trusted)
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"The model cannot be saved: {str(error.__cause__ or error).rstrip('.')}.") from error
    write_atomically(content.getvalue(), path)


def load(path: FilePath, *, trusted: Iterable[Any] = ()) -> Any:
    """Load a model that :func:`save` wrote. No code in the file is run.

    Parameters
    ----------
    path : path
    trusted : iterable of classes, functions or their full names
        What the file may refer to besides skfrna's public estimators and scikit-learn's estimators, splitters
        and scorers. List only what you would let the file's author call.

    Returns
    -------
    estimator

    Raises
    ------
    ValueError
        If the file is damaged, has a newer format, or refers to something untrusted.

    Examples
    --------
    >>> import tempfile
    >>> from skfrna import AnnotationKFold
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(AnnotationKFold("batch"), Path(folder, "folds"))
    ...     load(Path(folder, "folds")).name
    'batch'
    """
    with reading(path):
        return _open(Path(path).expanduser().read_bytes(), trusted)


def _open(content: bytes, trusted: Iterable[Any]) -> Any:
    import skops.io

    from skfrna.io.packing import Unpacker

    with parsing(_WHAT), zipfile.ZipFile(io.BytesIO(content)) as archive:
        manifest = json.loads(archive.read(_MANIFEST))
        version, writer = int(manifest["format"]), manifest["skfrna"]
    if version > FORMAT_VERSION:
        raise ValueError(
            f"the model has format {version}, from skfrna {writer}, and this skfrna ({skfrna.__version__}) reads "
            f"formats up to {FORMAT_VERSION}. Upgrade skfrna."
        )
    with parsing(_WHAT):
        needed = skops.io.get_untrusted_types(data=content)
    allowed = _scikit_learn_names() | set(map(_full_name, [trusted] if isinstance(trusted, str) else trusted))
    if unknown := sorted(set(needed) - allowed):
        raise ValueError(
            f"it refers to {first_few(unknown, 20)}, which skfrna does not vouch for. If you do, list them in trusted=."
        )
    with parsing(_WHAT):
        return Unpacker().unpack(skops.io.loads(content, trusted=needed))


def _full_name(thing: Any) -> str:
    return thing if isinstance(thing, str) else f"{thing.__module__}.{thing.__name__}"


@cache
def _scikit_learn_names() -> frozenset[str]:
    """What searches and selectors hold besides estimators, which skops trusts by itself."""
    from sklearn import feature_selection, metrics, model_selection
    from sklearn.linear_model import Ridge
    from sklearn.utils import Bunch

    scores = [getattr(metrics, name) for name in metrics.__all__ if name.endswith(("_score", "_loss", "_error"))]
    splitters = [thing for thing in vars(model_selection).values() if hasattr(thing, "get_n_splits")]
    tests = [thing for thing in vars(feature_selection).values() if inspect.isfunction(thing)]
    scorers = [type(metrics.check_scoring(Ridge(), scoring)) for scoring in (None, "r2", ["r2"])]
    helpers = [metrics.matthews_corrcoef, Bunch, "numpy.dtype"]
    # Plain settings, which the default scorer holds in scikit-learn 1.7.
    helpers += [f"sklearn.utils._metadata_requests.{name}" for name in ("MetadataRequest", "MethodMetadataRequest")]
    return frozenset(map(_full_name, scores + splitters + tests + scorers + helpers))
