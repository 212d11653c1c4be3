"""Rewrite a model as what skops can hold, and back.

Whatever skops cannot store, or would store under a module path that may move, becomes a *record*: a dict of
plain data whose `KIND` says what it stands for. Records are the saved format, so they only ever gain kinds.
"""

import copy
import inspect
import json
from collections.abc import KeysView, ValuesView
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator

import skfrna

KIND = "__skfrna__"
_PLAIN = (type(None), bool, int, float, str)
# Those that touch no file and hold no code.
_CALLBACKS = ("EarlyStopping", "GradientNormClipping", "LRScheduler")


def _record(kind: str, **content: Any) -> dict[str, Any]:
    return {KIND: kind, **content}


def _has_attributes(thing: Any) -> bool:
    return hasattr(thing, "__dict__") and not (
        inspect.isclass(thing) or inspect.isroutine(thing) or isinstance(thing, np.ufunc | np.ndarray)
    )


class Packer:
    """Copies a model, with records in place of what skops should not see. The model is left unchanged."""

    def __init__(self) -> None:
        # Holds each original too, so that its id is not given to another object.
        self._done: dict[int, tuple[Any, Any]] = {}

    def pack(self, thing: Any, where: str = "model") -> Any:
        """The copy of `thing`. `where` names it in errors."""
        if type(thing) in _PLAIN:
            return thing
        if id(thing) not in self._done:
            self._done[id(thing)] = thing, None
            self._done[id(thing)] = thing, self._convert(thing, where)
        if (packed := self._done[id(thing)][1]) is None:
            raise ValueError(f"{where} contains itself")
        return packed

    def _convert(self, thing: Any, where: str) -> Any:
        if isinstance(thing, pd.DataFrame | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
            return self._pandas(thing, where)
        if isinstance(thing, np.ma.MaskedArray):
            return _record("masked", data=self.pack(thing.data, where), mask=np.ma.getmaskarray(thing))
        if isinstance(thing, np.ndarray):
            if thing.dtype != object:
                return np.asarray(thing)
            return _record("objects", items=self.pack(thing.ravel().tolist(), where), shape=thing.shape)
        if type(thing) is list and len(thing) > 8 and set(map(type, thing)) <= {*_PLAIN, np.str_}:
            # skops spends 200 bytes and a tree node on each of 60,000 gene names.
            return _record("json", text=json.dumps(thing))
        if isinstance(thing, frozenset | KeysView | ValuesView):
            return self.pack(list(thing), where)
        if type(thing) in (list, tuple):
            return type(thing)(self.pack(item, f"{where}[{i}]") for i, item in enumerate(thing))
        if type(thing) is dict:
            if KIND in thing or not all(type(key) is str for key in thing):
                return _record(
                    "dict", keys=self.pack(list(thing), where), values=self.pack(list(thing.values()), where)
                )
            return {key: self.pack(value, f"{where}.{key}") for key, value in thing.items()}
        if isinstance(thing, range):
            return _record("range", bounds=(thing.start, thing.stop, thing.step))
        if isinstance(thing, PurePath):
            return _record("path", text=str(thing))
        if isinstance(thing, Memory):
            return _record("memory", folder=thing.location and str(thing.location))
        if thing is pd.NA:
            return _record("missing")
        return self._object(thing, where)

    def _object(self, thing: Any, where: str) -> Any:
        is_definition = inspect.isclass(thing) or inspect.isfunction(thing)
        definition = thing if is_definition else type(thing)
        package, name = str(definition.__module__).partition(".")[0], definition.__qualname__
        if "<" in name or inspect.isgenerator(thing):
            raise ValueError(f"{where} is {name}, which has no importable name. Use a list, or a module's own function")
        if package == "skfrna":
            if (public := _public_name(definition)) is None:
                raise ValueError(f"{where} is {definition.__module__}.{name}, which is not a public estimator")
            if is_definition:
                return _record("name", name=public)
            return _record("estimator", name=public, state=self.pack(thing.__getstate__(), where))
        if package == "torch" and is_definition and _find_optimiser(name) is thing:
            return _record("optimiser", name=name)
        if package == "torch" and not is_definition:
            if name == "device":
                return str(thing)
            raise ValueError(f"{where} is a torch {name}. Only optimiser and scheduler classes can be saved")
        if package == "skorch" and not is_definition and name in _CALLBACKS:
            defaults = _defaults(definition)
            given = {k: v for k, v in vars(thing).items() if not k.endswith("_") and v is not defaults.get(k, KIND)}
            return _record("callback", name=name, parameters=self.pack(given, where))
        if package == "scipy" and _find_distribution(family := getattr(getattr(thing, "dist", None), "name", "")):
            return _record("distribution", name=family, args=thing.args, keywords=thing.kwds)
        if isinstance(thing, dict) and package == "pandas":
            return self.pack(dict(thing), where)
        if isinstance(thing, dict):
            twin = copy.copy(thing)
            twin.update({key: self.pack(value, f"{where}.{key}") for key, value in thing.items()})
            return twin
        if _has_attributes(thing):
            twin = copy.copy(thing)
            vars(twin).update({key: self.pack(value, f"{where}.{key}") for key, value in vars(twin).items()})
            return twin
        return thing

    def _pandas(self, thing: Any, where: str) -> Any:
        def pack(part: Any) -> Any:
            return self.pack(part, where)

        def values(labelled: pd.Series | pd.Index) -> Any:
            return pack(labelled.to_numpy() if isinstance(labelled.dtype, np.dtype) else labelled.array)

        if isinstance(thing, pd.DataFrame):
            dtypes = set(thing.dtypes)
            uniform = len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype)
            data = pack(thing.to_numpy()) if uniform else [values(column) for _, column in thing.items()]
            return _record("frame", data=data, index=pack(thing.index), columns=pack(thing.columns))
        if isinstance(thing, pd.Series):
            return _record("series", data=values(thing), index=pack(thing.index), name=pack(thing.name))
        if isinstance(thing, pd.Index):
            levels = [values(thing.get_level_values(i)) for i in range(thing.nlevels)]
            return _record("index", levels=levels, names=pack(list(thing.names)))
        if isinstance(thing, pd.Categorical):
            return _record("categorical", codes=thing.codes, levels=pack(thing.categories), ordered=bool(thing.ordered))
        return _record("extension", data=pack(thing.to_numpy(object, na_value=None)), dtype=str(thing.dtype))


class Unpacker:
    """Rebuilds the model from what skops has loaded. It calls nothing that the file chooses freely."""

    def __init__(self) -> None:
        self._done: dict[int, tuple[Any, Any]] = {}

    def unpack(self, thing: Any) -> Any:
        """What `thing` stands for."""
        if id(thing) not in self._done:
            self._done[id(thing)] = thing, self._convert(thing)
        return self._done[id(thing)][1]

    def _convert(self, thing: Any) -> Any:
        if type(thing) in (list, tuple):
            return type(thing)(map(self.unpack, thing))
        if isinstance(thing, dict):
            thing.update({key: self.unpack(value) for key, value in thing.items()})
            return _BUILDERS[thing.pop(KIND)](**thing) if KIND in thing else thing
        if _has_attributes(thing):
            vars(thing).update({key: self.unpack(value) for key, value in vars(thing).items()})
        return thing


def _public_name(definition: Any) -> str | None:
    """The name under which users import an estimator, splitter or metric of skfrna."""
    name, package = definition.__name__, definition.__module__.split(".")[1]
    public = name if name in skfrna.__all__ else f"{package}.{name}"
    return public if _find_public(public) is definition else None


def _find_public(name: str) -> Any:
    package, _, attribute = name.rpartition(".")
    if package and (package not in dir(skfrna) or not inspect.ismodule(getattr(skfrna, package))):
        return None
    module = getattr(skfrna, package) if package else skfrna
    found = getattr(module, attribute, None) if attribute in getattr(module, "__all__", ()) else None
    is_estimator = inspect.isclass(found) and issubclass(found, BaseEstimator | BaseCrossValidator)
    return found if is_estimator or package == "metrics" else None


def _required(found: Any, name: str) -> Any:
    if found is None:
        raise ValueError(f"it needs {name!r}, which this installation of skfrna {skfrna.__version__} does not offer")
    return found


def _defaults(cls: type) -> dict[str, Any]:
    return {name: p.default for name, p in inspect.signature(cls).parameters.items() if p.default is not p.empty}


def _estimator(name: str, state: dict[str, Any]) -> Any:
    cls = _required(_find_public(name), name)
    estimator = cls.__new__(cls)
    # A parameter added since the file was written takes its default.
    restore = getattr(estimator, "__setstate__", vars(estimator).update)
    restore({**_defaults(cls), **state})
    return estimator


def _find_optimiser(name: str) -> Any:
    optim = import_module("torch.optim")
    found = getattr(optim, name, None) or getattr(optim.lr_scheduler, name, None)
    return (
        found
        if inspect.isclass(found) and issubclass(found, optim.Optimizer | optim.lr_scheduler.LRScheduler)
        else None
    )


def _find_callback(name: str) -> Any:
    return getattr(import_module("skorch.callbacks"), name) if name in _CALLBACKS else None


def _find_distribution(name: str) -> Any:
    found = getattr(stats, name, None)
    return found if isinstance(found, stats.rv_continuous | stats.rv_discrete) else None


def _objects(items: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _index(levels: list[Any], names: list[Any]) -> pd.Index:
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    return pd.Index(levels[0], levels[0].dtype, name=names[0], tupleize_cols=False)


def _frame(data: Any, index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    if isinstance(data, np.ndarray):
        return pd.DataFrame(data, index, columns, data.dtype)
    return pd.DataFrame(dict(enumerate(data)), index).set_axis(columns, axis=1)


_BUILDERS: dict[str, Any] = {
    "estimator": _estimator,
    "name": lambda name: _required(_find_public(name), name),
    "optimiser": lambda name: _required(_find_optimiser(name), name),
    "callback": lambda name, parameters: _required(_find_callback(name), name)(**parameters),
    "distribution": lambda name, args, keywords: _required(_find_distribution(name), name)(*args, **keywords),
    "objects": _objects,
    "masked": np.ma.MaskedArray,
    "json": lambda text: json.loads(text),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "range": lambda bounds: range(*bounds),
    "path": lambda text: Path(text),
    # scikit-learn takes a cache's folder in place of the Memory, which would create that folder on loading.
    "memory": lambda folder: folder or Memory(None),
    "missing": lambda: pd.NA,
    "frame": _frame,
    "series": lambda data, index, name: pd.Series(data, index, data.dtype, name),
    "index": _index,
    "categorical": lambda codes, levels, ordered: pd.Categorical.from_codes(codes, levels, ordered),
    "extension": lambda data, dtype: pd.array(data, dtype),
}
