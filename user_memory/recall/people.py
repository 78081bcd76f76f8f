"""The people and things that a user's memories name."""

from user_memory.core.filters import Filters
from user_memory.core.limits import checked_query
from user_memory.core.records import Memory
from user_memory.core.scope import Scope
from user_memory.core.times import instant
from user_memory.engine import Engine
from user_memory.memories import as_results
from user_memory.reports import About, Person, Relation
from user_memory.search.people import Entity, Stated


def about(engine: Engine, scope: Scope, name: str) -> About:
    """Return all that is known of a person or thing, by name or by role. It may be nothing."""
    name, ledger = " ".join(checked_query(name, None).split()), engine.read()
    graph, memories = engine.finder.people(ledger, Filters(scope=scope))
    meant = graph.find(name)
    if meant:
        person = _as_person(meant[0], graph.relations_of(meant[0]), memories)
        rows = graph.rows_about(meant[0])
    else:
        person = _as_person(Entity(name), graph.relations_to(name), memories)
        rows = graph.rows_on(name)
    found = sorted((memories[row] for row in rows), key=lambda memory: instant(memory.said))
    others = [entity.name for entity in meant[1:]]
    return About(**vars(person), memories=as_results(engine, ledger, found), others=others)


def people(engine: Engine, scope: Scope) -> list[Person]:
    """Return the people and things whose relation to someone is known, by name."""
    graph, memories = engine.finder.people(engine.read(), Filters(scope=scope))
    return [_as_person(each, graph.relations_of(each), memories) for each in graph.everyone()]


def _as_person(entity: Entity, stated: list[Stated], memories: list[Memory]) -> Person:
    relations = [
        Relation(
            subject=relation.subject,
            relation=relation.relation,
            object=relation.object,
            memory_id=memories[row].id,
        )
        for relation, row in stated
    ]
    return Person(name=entity.name, aliases=list(entity.aliases), relations=relations)
