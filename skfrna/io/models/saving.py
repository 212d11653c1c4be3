"""Save and load fitted models without pickle."""

import io
import json
from pathlib import Path
from zipfile import ZipFile

import skfrna
from skfrna.io.models.archive import WHAT, member_info, read_members, write_members
from skfrna.io.models.format1 import read_format_1
from skfrna.io.models.names import Trusted
from skfrna.io.models.size import check_size, within_limit
from skfrna.io.source import parsing, reading
from skfrna.io.writing import write_atomically
from skfrna.typing import FilePath, Model

FORMAT_VERSION = 4
# The same in every format, so that a newer one is recognised before anything else is read.
_MANIFEST = "skfrna.json"


def save(model: Model, path: FilePath, *, trusted: Trusted = ()) -> None:
    """Save an estimator, a Pipeline or a search, fitted or not, for :func:`load`.

    The content is loaded once before it is written, so a model that could not be opened again is refused now.
    The file is replaced in one step.

    Besides estimators, a model may hold:

    - skfrna's and scikit-learn's splitters, named scorers, arrays, tables, paths and scipy's distributions;
    - torch's optimiser and scheduler classes, and skorch's ``EarlyStopping``, ``LRScheduler`` and
      ``GradientNormClipping``, without their training state;
    - frozen sets and a dict's keys or values, which come back as lists;
    - a joblib ``Memory``, which comes back as its folder's name, as ``Pipeline`` takes it. Loading creates no folder.

    Lambdas, local functions, generators and tensors are refused.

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
    if isinstance(model, str | Path):
        raise ValueError("The model comes first: save(model, path).")
    content = io.BytesIO()
    try:
        with ZipFile(content, "w") as archive:
            write_members(model, archive)
            manifest = {"format": FORMAT_VERSION, "skfrna": skfrna.__version__}
            archive.writestr(member_info(_MANIFEST), json.dumps(manifest))
        saved = within_limit(content.getvalue())
        _open(saved, trusted)
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"The model cannot be saved: {str(error.__cause__ or error).rstrip('.')}.") from error
    write_atomically(saved, path)


def load(path: FilePath, *, trusted: Trusted = ()) -> Model:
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
        If the file is damaged, has a newer format, refers to something untrusted, or would take more memory than
        500 MB plus 50 times its own size.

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


def _open(content: bytes, trusted: Trusted) -> Model:
    check_size(content)
    with parsing(WHAT):
        archive = ZipFile(io.BytesIO(content))
        manifest = json.loads(archive.read(_MANIFEST))
        version, writer = int(manifest["format"]), manifest["skfrna"]
    if version > FORMAT_VERSION:
        raise ValueError(
            f"the model has format {version}, from skfrna {writer}, and this skfrna ({skfrna.__version__}) reads "
            f"formats up to {FORMAT_VERSION}. Upgrade skfrna."
        )
    return read_format_1(content, trusted) if version == 1 else read_members(archive, version, trusted)
