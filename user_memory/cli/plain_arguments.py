"""Reading a plain command line straight from a command's signature.

Typer checks arguments with pydantic, whose import is a third of the time of `add`. So a line with
nothing unusual in it is read here. Any other, and so every mistake and --help, is left to Typer.
"""

import inspect
from collections.abc import Iterable, Sequence
from enum import Enum
from types import NoneType, UnionType
from typing import Any, NamedTuple, get_args, get_origin

from typer.models import ArgumentInfo


class _Parameter(NamedTuple):
    name: str
    kind: Any  # its type, without `| None`
    info: Any  # what `typer.Option` or `typer.Argument` returned


def plain_arguments(
    parameters: Iterable[inspect.Parameter], words: Sequence[str]
) -> dict[str, Any] | None:
    """Return what Typer would pass to the command, or None if the line is not plain."""
    values = {parameter.name: parameter.default for parameter in parameters}
    try:
        values |= _given(*_spellings(parameters), list(words))
    except (LookupError, ValueError):
        return None
    return None if inspect.Parameter.empty in values.values() else values


def _spellings(
    parameters: Iterable[inspect.Parameter],
) -> tuple[dict[str, tuple[_Parameter, bool]], list[_Parameter]]:
    """Return the options by flag, with whether the flag turns each on, and the positional ones."""
    options, positional = {}, []
    for each in parameters:
        kind, info = get_args(each.annotation)
        if get_origin(kind) is UnionType or NoneType in get_args(kind):
            kind = get_args(kind)[0]
        parameter = _Parameter(each.name, kind, info)
        if isinstance(info, ArgumentInfo):
            positional.append(parameter)
            continue
        # Inside `Annotated`, Typer takes the first flag for the default.
        for declared in (info.default, *(info.param_decls or ())):
            for place, flag in enumerate(str(declared).split("/")):
                options[flag] = (parameter, place == 0)
    return options, positional


def _given(
    options: dict[str, tuple[_Parameter, bool]], positional: list[_Parameter], words: list[str]
) -> dict[str, Any]:
    given: dict[str, Any] = {}
    while words:
        word = words.pop(0)
        if word == "-" or not word.startswith("-"):
            parameter = positional.pop(0)
            given[parameter.name] = _converted(parameter, parameter.kind, word)
            continue
        parameter, turns_on = options[word]
        if parameter.name in given and parameter.kind != list[str]:
            raise ValueError(f"{word} is repeated")
        if parameter.kind is bool:
            given[parameter.name] = turns_on
        elif parameter.kind == list[str]:
            given.setdefault(parameter.name, []).append(_converted(parameter, str, words.pop(0)))
        else:
            given[parameter.name] = _converted(parameter, parameter.kind, words.pop(0))
    return given


def _converted(parameter: _Parameter, kind: Any, word: str) -> Any:
    """Return the word as that type, or raise `ValueError` if it is not plainly one."""
    word.encode()  # It raises for bytes that were not UTF-8.
    if kind is str or (isinstance(kind, type) and issubclass(kind, Enum)):
        return kind(word)
    if kind not in (int, float) or not (word.isascii() and word.replace(".", "", 1).isdigit()):
        raise ValueError(word)
    number, least, most = kind(word), parameter.info.min, parameter.info.max
    if (least is not None and number < least) or (most is not None and number > most):
        raise ValueError(word)
    return number
