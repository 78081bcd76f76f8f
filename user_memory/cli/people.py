"""Commands that show the people and things in a user's memories."""

import re
import sys
from enum import StrEnum
from typing import Annotated, NamedTuple

import typer

from user_memory.cli.invocation import Invocation
from user_memory.core.text import one_line
from user_memory.core.times import day
from user_memory.recall.context import DOUBT
from user_memory.reports import Person, Relation

_USER = "user"  # as relations name the user
_DEEPEST = 6


class Format(StrEnum):
    TEXT = "text"
    MERMAID = "mermaid"


class _Branch(NamedTuple):
    label: str
    children: list["_Branch"]


def about_command(
    run: Invocation,
    name: Annotated[str, typer.Argument(help='A name, or a role such as "my sister".')],
) -> None:
    """Show all that is known of a person or thing.

    Example: user-memory about "my sister"
    """
    found = run.existing_memory(memories_only=True).about(name)
    if run.out.as_json:
        run.out.json(found.to_dict())
        return
    if not found.memories:
        run.out.notice(f"No memory speaks of {name}. `people` lists those that are known.")
        return
    lines = [_sentence(relation) for relation in found.relations]
    for memory in found.memories:
        doubt = DOUBT if memory.outdated_by else ""
        lines.append(f"{day(memory.said_at)}  {memory.content}{doubt}")
    _print_tree(_Branch(_title(found), [_Branch(line, []) for line in lines]))
    if found.others:
        run.out.notice(f"It may also mean {', '.join(found.others)}.")


def people_command(
    run: Invocation,
    layout: Annotated[
        Format, typer.Option("--format", help="mermaid draws a graph.", case_sensitive=False)
    ] = Format.TEXT,
) -> None:
    """List the people and things that the memories name, with their relations.

    Example: user-memory people --format mermaid
    """
    everyone = run.existing_memory(memories_only=True).people()
    if layout is Format.MERMAID and not run.out.as_json:
        print("\n".join(_mermaid(everyone)))
    elif everyone and sys.stdout.isatty() and not run.out.as_json:
        _print_tree(_Branch(run.user, _family_tree(everyone)))
    else:
        rows = [(_title(person), "; ".join(_own_relations(person))) for person in everyone]
        run.out.table([person.to_dict() for person in everyone], ("Name", "Relations"), rows)
        if not (everyone or run.out.as_json) and sys.stdout.isatty():
            run.out.notice('Nobody is known yet. Add a memory such as "My sister is Maya".')


def _title(person: Person) -> str:
    return f"{person.name} ({', '.join(person.aliases)})" if person.aliases else person.name


def _sentence(relation: Relation) -> str:
    return f"{relation.subject}: {relation.relation} {relation.object}"


def _own_relations(person: Person) -> list[str]:
    own = (relation for relation in person.relations if relation.subject == person.name)
    return [f"{relation.relation} {relation.object}" for relation in own]


def _family_tree(everyone: list[Person]) -> list[_Branch]:
    """Each person once: under the user if related to them, else under whom they are related to."""
    related: dict[str, list[Person]] = {}
    for person in everyone:
        for relation in person.relations:
            related.setdefault(relation.object, []).append(person)
    placed: set[str] = set()

    def branches(candidates: list[Person], parent: str, depth: int) -> list[_Branch]:
        children = list({p.name: p for p in candidates if p.name not in placed}.values())
        placed.update(person.name for person in children)
        found = []
        for person in children:
            said = (each.removesuffix(f" of {parent}") for each in _own_relations(person))
            label = f"{_title(person)}: {', '.join(said)}".removesuffix(": ")
            below = related.get(person.name, []) if depth < _DEEPEST else []
            found.append(_Branch(label, branches(below, person.name, depth + 1)))
        return found

    return branches(related.get(_USER, []), _USER, 1) + branches(everyone, _USER, 1)


def _print_tree(root: _Branch) -> None:
    """With lines on a terminal. In a pipe, the root and then its children, a line each."""
    if not sys.stdout.isatty():
        print("\n".join(one_line(branch.label) for branch in (root, *root.children)))
        return
    from rich.console import Console
    from rich.text import Text
    from rich.tree import Tree

    def grow(tree: Tree, branch: _Branch) -> Tree:
        for child in branch.children:
            grow(tree.add(Text(one_line(child.label))), child)
        return tree

    Console().print(grow(Tree(Text(one_line(root.label), "bold"), guide_style="dim"), root))


def _mermaid(everyone: list[Person]) -> list[str]:
    def quoted(text: str) -> str:
        return re.sub(r"[^\w .,'-]", lambda mark: f"#{ord(mark[0])};", one_line(text))

    relations = (relation for person in everyone for relation in person.relations)
    edges = list(dict.fromkeys((each.subject, each.relation, each.object) for each in relations))
    names = [person.name for person in everyone] + [name for edge in edges for name in edge[::2]]
    nodes = {name: f"n{number}" for number, name in enumerate(dict.fromkeys(names))}
    lines = [f'  {node}["{quoted(name)}"]' for name, node in nodes.items()]
    lines += [f'  {nodes[a]} -->|"{quoted(relation)}"| {nodes[b]}' for a, relation, b in edges]
    return ["graph LR", *lines]
