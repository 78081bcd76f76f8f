"""Print docs/api.md, the reference of the library, from its signatures and docstrings."""

import dataclasses
import inspect
import re

import user_memory
from user_memory import MemoryClient, Result, UserMemory, UserMemoryError

HEAD = """# API reference

<!-- Made by `make docs` from the docstrings. -->

Every name here imports from `user_memory`. [The library](library.md) explains how they fit
together. `AsyncMemoryClient` has the same verbs, to be awaited."""


def as_markdown(docstring: str) -> str:
    """Turn the indented entries under "Args:", "Raises:" and "Attributes:" into list items."""
    text = re.sub(r"\n {8}", " ", docstring)
    text = re.sub(r"^(Args|Attributes):\n", "", text, flags=re.MULTILINE)
    text = re.sub(r"^Raises:\n", "", text, flags=re.MULTILINE)
    text = re.sub(r"^ {4}(\w+Error): ", r"- Raises `\1`: ", text, flags=re.MULTILINE)
    return re.sub(r"^ {4}(\w+): ", r"- `\1`: ", text, flags=re.MULTILINE)


def signature(name: str, function: object) -> str:
    """Return how a function is called and what it returns, without the types of its arguments."""
    full = inspect.signature(function)
    own = [each for each in full.parameters.values() if each.name != "self"]
    plain = inspect.Signature([each.replace(annotation=each.empty) for each in own])
    result = re.sub(r"builtins\.|reports\.", "", str(full.return_annotation))
    return f"{name}{plain}" + ("" if result == "None" else f" -> {result}")


def class_section(kind: type) -> list[str]:
    parts = [f"## {kind.__name__}", as_markdown(inspect.getdoc(kind))]
    if kind is MemoryClient:
        parts.insert(1, f"`{signature(kind.__name__, kind.__init__)}`")
    for name, member in vars(kind).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            parts += [f"### {name}", f"`{signature(name, member)}`"]
            parts.append(as_markdown(inspect.getdoc(member)))
    return parts


def result_section(kind: type) -> list[str]:
    base = kind.__base__
    inherited = set() if base is Result else {each.name for each in dataclasses.fields(base)}
    names = [f"`{each.name}`" for each in dataclasses.fields(kind) if each.name not in inherited]
    has = f"All that `{base.__name__}` has, and" if inherited else "It has"
    description, _, details = inspect.getdoc(kind).partition("\n\nAttributes:\n")
    parts = [f"### {kind.__name__}", f"{description} {has} {', '.join(names)}."]
    return [*parts, as_markdown(details)] if details else parts


def main() -> None:
    public = [getattr(user_memory, name) for name in sorted(user_memory.__all__)]
    classes = [each for each in public if inspect.isclass(each)]
    parts = [HEAD, *class_section(MemoryClient), *class_section(UserMemory)]
    parts += ["## Results", inspect.getdoc(Result)]
    for kind in classes:
        if issubclass(kind, Result) and kind is not Result:
            parts += result_section(kind)
    errors = [kind for kind in classes if issubclass(kind, UserMemoryError)]
    parts += ["## Errors", "\n".join(f"- `{k.__name__}`: {inspect.getdoc(k)}" for k in errors)]
    print("\n\n".join(parts))


if __name__ == "__main__":
    main()
