"""The parameters of a `PreffectImputer`: their checks, and those that a fitted model is bound to."""

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, get_args

from skfrna.cohort.design import as_names
from skfrna.cohort.validation import check_choice, check_number
from skfrna.exceptions import InputError, Option
from skfrna.preffect.covariates import HandleUnknown
from skfrna.preffect.fitted_model import Structure
from skfrna.preffect.neighbours import check_graph
from skfrna.preffect.outputs import LibrarySize, Output
from skfrna.preffect.repair import REFERENCE_COHORT
from skfrna.preffect.tissues import per_tissue
from skfrna.preffect.vae.settings import ModelName, Training, check_training

if TYPE_CHECKING:
    from skfrna.preffect.imputer import PreffectImputer

# Under a smaller penalty a sample's leverage nears 1, and leaving it out magnifies rounding error.
_LEAST_PENALTY = 0.01


def structure_of(imputer: "PreffectImputer") -> Structure:
    """The parameters that shape the model."""
    given = {name: getattr(imputer, name) for name in Structure._fields}
    return Structure(**given)._replace(
        tissues=None if imputer.tissues is None else as_names(imputer.tissues),
        batch=per_tissue("batch", imputer.batch, imputer.tissues),
        graph=[graph is not None for graph in per_tissue("graph", imputer.graph, imputer.tissues)],
        remove=as_names(imputer.remove),
        preserve=as_names(imputer.preserve),
    )


def training_of(imputer: "PreffectImputer") -> Training:
    """The parameters of the networks' training."""
    given = Training(**{name: getattr(imputer, name) for name in Training._fields})
    return given._replace(callbacks=list(imputer.callbacks or []))


def check_structure(imputer: "PreffectImputer", names: Sequence[str], way_out: str) -> None:
    """Raise a `ValueError` if one of the parameters `names` is not what the model was fitted with."""
    now, fitted = structure_of(imputer), imputer.state_.structure
    changed = [name for name in names if getattr(now, name) != getattr(fitted, name)]
    if changed:
        raise ValueError(f"{', '.join(changed)} changed since the model was fitted. {way_out}")


def check_parameters(imputer: "PreffectImputer") -> None:
    """Raise a `ValueError` for a parameter that no cohort could make right."""
    check_choice("model", imputer.model, get_args(ModelName))
    check_choice("likelihood", imputer.likelihood, ("nb", "zinb"))
    check_choice("handle_unknown", imputer.handle_unknown, get_args(HandleUnknown))
    check_choice("output", imputer.output, get_args(Output))
    check_choice("library_size", imputer.library_size, get_args(LibrarySize))
    for name in ("n_latent", "n_hidden", "n_layers", "n_neighbors", "n_heads", "patience"):
        check_number(name, getattr(imputer, name), 1, whole=True)
    if imputer.max_epochs != "auto":
        check_number("max_epochs", imputer.max_epochs, 0, whole=True)
    for name in ("kl_weight", "lr", "weight_decay"):
        check_number(name, getattr(imputer, name), 0)
    for name in ("rank", "batch_size"):
        if getattr(imputer, name) is not None:
            check_number(name, getattr(imputer, name), 1, whole=True)
    if imputer.penalty is not None:
        check_number("penalty", imputer.penalty, _LEAST_PENALTY)
    if not isinstance(imputer.missing_values, Real) or imputer.missing_values < 0:
        raise ValueError(f"missing_values must be NaN or a count, such as 0; got {imputer.missing_values!r}.")
    if not all(isinstance(batch, str | None) for batch in per_tissue("batch", imputer.batch, imputer.tissues)):
        raise ValueError("batch must be the name of an annotation: add the labels to X with skfrna.annotate.")
    if imputer.reference == REFERENCE_COHORT:
        if imputer.reference_cohort is None and not imputer.warm_start:
            raise InputError(Option("reference", REFERENCE_COHORT), " needs a ", Option("reference_cohort"), ".")
    elif imputer.reference is not None and per_tissue("batch", imputer.batch, imputer.tissues)[0] is None:
        raise InputError(Option("reference"), " picks a batch, so ", Option("batch"), " must be set too.")
    for graph in per_tissue("graph", imputer.graph, imputer.tissues):
        check_graph(graph)
        if graph is not None and imputer.model == "linear":
            raise InputError(
                "Only the networks use a ", Option("graph"), ", and ", Option("model", "linear"), " has none."
            )
    if imputer.model == "vae" and imputer.max_epochs == 0:
        raise InputError(Option("model", "vae"), " trains the networks, which ", Option("max_epochs", 0), " forbids.")
    check_training(training_of(imputer))
