"""Estimators and their parameters as text, such as `sklearn.svm.SVC(C=3)`, so that none is ever pickled.

The text is Python, but it is read and never run: it holds literals, and calls of estimators' classes.
"""

import ast
import inspect
import math
import warnings
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

import numpy as np

from evo_core.errors import UserError

WORDS: dict[str, object] = {"true": True, "false": False, "null": None, "inf": math.inf, "nan": math.nan}
WORDS |= {"slice": slice, "float": float, "int": int, "object": object}
BUILDERS = ("make_pipeline", "make_union", "make_column_transformer", "make_column_selector")
SCORES = ("sklearn.feature_selection.", "sklearn.metrics.")  # their functions may be parameters
SCRIPT_CLASSES: dict[str, type] = {}  # those that a worker could not import, by their name in the text


def is_estimator(thing: object) -> bool:
    """Return whether a `thing` is an estimator or a transformer, or the class of one."""
    return hasattr(thing, "get_params")


def written(value: object) -> str:
    """Return a value as text from which `read` makes it again.

    Example:
        >>> from sklearn.svm import SVC
        >>> written(SVC(C=3, class_weight={1: 5.0}))
        'sklearn.svm.SVC(C=3, class_weight={1: 5.0})'
    """
    return str(value) if isinstance(value, str) else _source(value, is_typed=False)


def read(text: str) -> Any:
    """Return a text's value. Text that is no expression, such as `rbf`, stands for itself."""
    node = _expression(text)
    return text if node is None else _value(node)


def _expression(text: str) -> ast.expr | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            node = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        return None
    is_word = isinstance(node, ast.Name) and node.id not in WORDS
    return None if is_word or isinstance(node, ast.BinOp) else node


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) | ast.Name("inf") as number):
            return -_value(number)
        case ast.List(items) | ast.Tuple(items):
            return (list if isinstance(node, ast.List) else tuple)(_value(item) for item in items)
        case ast.Dict(keys, values) if all(keys):
            return {_value(k): _value(v) for k, v in zip(keys, values, strict=True) if k}
        case ast.Name(word) if word in WORDS:
            return WORDS[word]
        case ast.Attribute():
            return _resolved(ast.unparse(node))
        case ast.Call(callee, arguments, keywords) if _can_build(build := _value(callee)):
            given = [_value(argument) for argument in arguments]
            try:
                return build(*given, **{str(k.arg): _value(k.value) for k in keywords})
            except TypeError as error:
                raise UserError(f"{ast.unparse(callee)} cannot be made: {error}.") from None
    raise UserError(
        f"{ast.unparse(node)!r:.80} is neither a plain value nor an estimator by its full name, "
        "such as sklearn.svm.SVC(kernel='rbf')."
    )


def _resolved(name: str) -> Any:
    try:
        thing = SCRIPT_CLASSES.get(name) or resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import {name}: {error}.") from None
    if not _can_name(thing):
        raise UserError(f"{name} is no estimator's class.")
    return thing


def _can_build(thing: object) -> bool:
    if isinstance(thing, type) and (is_estimator(thing) or hasattr(thing, "get_n_splits") or thing is slice):
        return True
    return _home(thing).startswith("sklearn.") and getattr(thing, "__name__", "") in BUILDERS


def _can_name(thing: object) -> bool:
    is_numpy = isinstance(thing, np.ufunc) or (isinstance(thing, type) and issubclass(thing, np.generic))
    is_number = isinstance(thing, float)  # such as numpy.nan
    is_score = inspect.isfunction(thing) and _home(thing).startswith(SCORES)
    return is_numpy or is_number or is_score or _can_build(thing)


def _home(thing: object) -> str:
    return str(getattr(thing, "__module__", "numpy" if isinstance(thing, np.ufunc) else ""))


def _source(value: Any, is_typed: bool = True) -> str:
    """Text within an estimator is typed. In a list from YAML it may be a number that has yet to be read."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    match value:
        case str():
            return value if not is_typed and _expression(value) else repr(str(value))
        case None | int() | float():
            return repr(value)
        case list() | range():
            return f"[{', '.join(_source(item, is_typed) for item in value)}]"
        case tuple():
            return f"({', '.join(map(_source, value))}{',' * (len(value) == 1)})"
        case dict():
            items = (f"{_source(key, is_typed)}: {_source(item, is_typed)}" for key, item in value.items())
            return f"{{{', '.join(items)}}}"
        case slice():
            return f"slice{_source((value.start, value.stop, value.step))}"
    if isinstance(value, type) and WORDS.get(value.__name__) is value:
        return value.__name__
    if _can_name(value):
        return _name(value)
    if _can_build(type(value)):
        return f"{_name(type(value))}({', '.join(f'{k}={_source(v)}' for k, v in _changed(value).items())})"
    raise UserError(
        f"{value!r:.80} cannot be stored as text. Give plain values and estimators: for a function of your "
        "own, write a small estimator class, and for a range, {'low': ..., 'high': ...}"
    )


def _changed(thing: Any) -> dict[str, Any]:
    """The parameters that are not at their defaults."""
    defaults = {name: each.default for name, each in inspect.signature(type(thing)).parameters.items()}
    if is_estimator(thing):
        given = thing.get_params(deep=False)
    else:
        given = {name: getattr(thing, name) for name in defaults if hasattr(thing, name)}
    return {name: v for name, v in given.items() if name not in defaults or repr(v) != repr(defaults[name])}


def _name(thing: Any) -> str:
    """The shortest name that imports, since private modules move between versions."""
    modules = _home(thing).split(".")
    for depth in range(1, len(modules) + 1) if modules != ["__main__"] else ():
        name = ".".join([*modules[:depth], thing.__name__])
        with suppress(ImportError, AttributeError, ValueError):
            if resolve_name(name) is thing:
                return name
    SCRIPT_CLASSES[name := f"__main__.{thing.__name__}"] = thing
    return name
