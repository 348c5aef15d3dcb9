"""Private copies of scikit-learn's test modules, whose `from sklearn... import` lines yield our names.

scikit-learn itself is never patched: the hand-offs and the other tests' oracles need the real thing.
"""

import builtins
import importlib.util
import inspect
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from sklearn import cluster

import gpuclust


def _over_our_estimator(function: Callable, estimator: str) -> Callable:
    """One of scikit-learn's functions that only fit an estimator, made to fit ours."""
    theirs = inspect.unwrap(function)
    namespace = theirs.__globals__ | {estimator: getattr(gpuclust, estimator)}
    ours = FunctionType(theirs.__code__, namespace, argdefs=theirs.__defaults__)
    ours.__kwdefaults__ = theirs.__kwdefaults__
    return ours


_WRAPPERS = {
    "dbscan": _over_our_estimator(cluster.dbscan, "DBSCAN"),
    "k_means": _over_our_estimator(cluster.k_means, "KMeans"),
}


def replacement(name: str) -> Any:
    return _WRAPPERS.get(name) or getattr(gpuclust, name)


def load(module_name: str, names: tuple[str, ...]) -> ModuleType:
    """The swap happens as the module runs, so that its decorators and tables capture our names too."""

    def swapping_import(source: str, *arguments: Any) -> Any:
        found, wanted = builtins.__import__(source, *arguments), arguments[2] or ()
        if source.partition(".")[0] != "sklearn" or not set(wanted) & set(names):
            return found
        return SimpleNamespace(
            **{name: replacement(name) if name in names else getattr(found, name) for name in wanted}
        )

    path = importlib.util.find_spec(module_name).origin
    spec = importlib.util.spec_from_file_location(f"swapped_{module_name.replace('.', '_')}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    module.__builtins__ = vars(builtins) | {"__import__": swapping_import}
    spec.loader.exec_module(module)
    return module
