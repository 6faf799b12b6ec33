"""Checks JSON against the request types of the providers' own SDKs, which only a type checker otherwise reads."""

import collections.abc
import functools
import types
import typing

import typing_extensions


@functools.cache
def fields_of(kind):
    hints = typing_extensions.get_type_hints(kind, include_extras=True)
    return hints, {name for name, hint in hints.items() if typing.get_origin(hint) is typing.Required}


def problem(value, kind, path="body"):
    """What is wrong with `value` as a `kind`, or None."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return problem(value, arguments[0], path)
    if origin in (typing.Union, types.UnionType):
        problems = [problem(value, each, path) for each in arguments]
        return max(problems, key=lambda text: text.count(".") + text.count("[")) if all(problems) else None
    if origin in (typing.Literal, typing_extensions.Literal):
        return None if value in arguments else f"{path}: not one of {arguments}"
    if typing_extensions.is_typeddict(kind) and isinstance(value, dict):
        hints, required = fields_of(kind)
        if wrong := (set(value) - set(hints)) | (required - set(value)):
            return f"{path}: unknown or missing {sorted(wrong)}"
        return next(filter(None, (problem(inner, hints[key], f"{path}.{key}") for key, inner in value.items())), None)
    if origin in (dict, collections.abc.Mapping):
        return None if isinstance(value, dict) else f"{path}: not an object"
    if origin is not None and isinstance(value, list):
        return next(filter(None, (problem(it, arguments[0], f"{path}[{n}]") for n, it in enumerate(value))), None)
    is_plain = kind in (str, int, float, bool, type(None))
    fits = kind in (object, typing.Any) or (is_plain and (type(value) is kind or (kind, type(value)) == (float, int)))
    return None if fits else f"{path}: of the wrong type"
