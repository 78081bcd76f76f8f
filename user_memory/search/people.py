"""Who and what the memories name, and how they are related.

Nothing is stored: each question reads the few memories that have its words. So the graph follows
every change to the memories, and shows nothing of those that a filter hides.
"""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from user_memory.language import relations
from user_memory.language.names import (
    distinctive_part,
    known_role,
    role_of,
    short_forms,
    tokens_of,
    wider_roles,
    words_for,
)
from user_memory.language.relations import ALIAS, BOND_WORDS, USER, Mention, Relation
from user_memory.language.words import fold
from user_memory.search.corpus import Corpus, Mask, stands_alone

_MOST_SUBJECTS = 6
_ONESELF = re.compile(r"me|myself|i|(?:the )?user|我", re.IGNORECASE)
_THIRD_PARTY = re.compile(r"(?:the|an?|he|she|they|it|his|her|their)\b(?! user)", re.IGNORECASE)


class Entity(NamedTuple):
    """A person or a thing, under its fullest name."""

    name: str
    aliases: tuple[str, ...] = ()

    @property
    def forms(self) -> tuple[str, ...]:
        """Every way in which its name is written."""
        return (self.name, *self.aliases)


THE_USER = Entity(USER)


class Stated(NamedTuple):
    """A relation, and the row of the document that states it."""

    relation: Relation
    row: int


class Subject(NamedTuple):
    """Someone whom a question is about, with the rows of the documents about them."""

    phrase: str  # These are the question's words for them.
    rows: list[int]
    introductions: list[int]  # These rows say who they are.
    by_way_of: tuple[str, ...] = ()  # In "my manager's husband", these are the manager's names.


class People:
    """The people and relations in the visible documents.

    `most_read` limits how many documents are read for one common name or role.
    """

    def __init__(self, corpus: Corpus, visible: Mask, most_read: int | None = None) -> None:
        self._corpus, self._visible, self._most_read = corpus, visible, most_read
        self._entities: dict[str, Entity] = {}
        self._statements_by_role: dict[Mention, list[Stated]] = {}
        self._full_names: dict[str, str] = {}
        self._naming: dict[Entity, list[int]] = {}

    def everyone(self) -> list[Entity]:
        """Return everyone who has a relation, or whom a card or an import is about, by name."""
        names = []
        for row in self._visible_rows():
            names += [stated.relation.subject for stated in self._stated([row])]
            names += self._corpus.people_in(row).subjects
        found = {fold(entity.name): entity for entity in map(self.entity, names)}
        return [found[key] for key in sorted(found)]

    def find(self, name_or_role: str) -> list[Entity]:
        """Return whom "Maya", "me" or "my manager's husband" may mean, the latest first."""
        if _ONESELF.fullmatch(name_or_role):
            return [THE_USER]
        for phrase in (name_or_role, f"my {name_or_role}"):
            mentions = self.mentions_in(phrase)
            if mentions and (holders := self.holders(mentions[-1])):
                appointed = self._role_statements(mentions[-1])
                present = (each for each in appointed if not self._was_succeeded(each))
                names = [each.relation.subject for each in present]
                return list(dict.fromkeys(map(self.entity, names))) or holders
        written = [name for name in self._names_like(name_or_role) if _is_form(name_or_role, name)]
        return list(dict.fromkeys(map(self.entity, written)))

    def subjects_of(self, question: str) -> list[Subject]:
        """Return whom a question names. In "my manager's husband" the manager only leads on."""
        reading = relations.read(question)
        found = []
        passed: set[str] = set()  # These roles only lead to another one.
        for mention in reversed(reading.mentions[:_MOST_SUBJECTS]):
            rows: set[int] = set()
            holders = self.holders(mention)[:_MOST_SUBJECTS]
            leads_on = f"{mention.owner}'s {fold(mention.role)}" in passed
            if not leads_on:
                rows.update(row for holder in holders for row in self.rows_about(holder))
                if known_role(role_of(mention.role)):
                    rows.update(self.rows_mentioning(mention))
            introductions = [row for _, row in self._role_statements(mention)[:1]]
            if rows or introductions:
                by_way_of = tuple(holder.name for holder in holders) if leads_on else ()
                found.append(Subject(mention.role, sorted(rows), introductions, by_way_of))
                passed.add(mention.owner)
        for name in reading.names[:_MOST_SUBJECTS]:
            entity = self.entity(name.text)
            if any(
                each.relation.subject == entity.name for each in self._relations_as_stated(entity)
            ):
                found.append(Subject(name.text, self.rows_about(entity), []))
        return found

    def mentions_in(self, text: str) -> list[Mention]:
        """Return the roles that a question names."""
        return relations.read(text).mentions

    def entity(self, name: str) -> Entity:
        """Return the entity that a name stands for."""
        key = fold(name)
        if key not in self._entities:
            name = self._full_name(name)
            aliases = self._written_forms(name)
            aliases += self._nicknames([name, *aliases])
            distinct = {fold(alias): alias for alias in aliases if fold(alias) != fold(name)}
            self._entities[key] = Entity(name, tuple(distinct.values()))
        return self._entities[key]

    def holders(self, mention: Mention) -> list[Entity]:
        """Return everyone who was given a role, the latest first."""
        names = (stated.relation.subject for stated in self._role_statements(mention))
        return list(dict.fromkeys(map(self.entity, names)))

    def rows_about(self, entity: Entity) -> list[int]:
        """Return the rows of the documents that name an entity, or a role that it alone has."""
        if entity == THE_USER:
            return list(filter(self._is_about_the_user, self._visible_rows()))
        rows = set(self._rows_naming(entity))
        for stated in self._relations_as_stated(entity):
            relation = stated.relation
            if relation.role and relation.subject == entity.name:
                mention = Mention(relation.role, relation.object)
                if self.holders(mention) == [entity]:
                    rows.update(self.rows_mentioning(mention))
        return sorted(rows)

    def rows_mentioning(self, mention: Mention) -> list[int]:
        """Return the rows of the documents that speak of a role, with or without a name."""
        role = role_of(mention.role)

        def is_meant(other: Mention) -> bool:
            is_whole = known_role(role) or fold(other.role) == fold(mention.role)
            is_case = bool(is_whole) and _is_case_of(other.role, role)
            return is_case and self._is_same(other.owner, mention.owner)

        rows = self._rows_with(words_for(role))
        return [row for row in rows if any(map(is_meant, self._corpus.people_in(row).mentions))]

    def relations_of(self, entity: Entity) -> list[Stated]:
        """Return an entity's relations. A role that has passed to another is marked "former"."""
        found = []
        for stated in self._relations_as_stated(entity):
            relation = stated.relation
            if self._was_succeeded(stated):
                relation = relation._replace(relation=f"former {relation.relation}")
            found.append(Stated(relation, stated.row))
        return found

    def _was_succeeded(self, stated: Stated) -> bool:
        """Tell whether a later document gives someone else this role, which only one can have."""
        relation, corpus = stated.relation, self._corpus
        role = role_of(relation.role or "")
        if not relations.has_one_holder(role):
            return False
        qualifier = relations.qualifier_of(role, corpus.documents[stated.row].text)
        for other, row in self._holding_role(role, relation.object):
            if (corpus.times[row], row) <= (corpus.times[stated.row], stated.row):
                break
            if relations.qualifier_of(role, corpus.documents[row].text) == qualifier:
                return self.entity(other.subject) != self.entity(relation.subject)
        return False

    def _relations_as_stated(self, entity: Entity) -> list[Stated]:
        """Return an entity's relations under full names, each with its latest statement."""
        found: dict[tuple[str, str, str], Stated] = {}
        rows = self._visible_rows() if entity == THE_USER else self._rows_naming(entity)
        for relation, row in self._stated(rows):
            subject, other = self.entity(relation.subject).name, self._named(relation.object)
            if relation.relation != ALIAS and entity.name in (subject, other):
                kind = role_of(relation.role) if relation.role else relation.relation
                named = Relation(subject, relation.relation, other)
                found[subject, kind, other] = Stated(named, row)
        vague = {(one, wide, other) for one, kind, other in found for wide in wider_roles(kind)}
        return [stated for key, stated in found.items() if key not in vague]

    def relations_to(self, phrase: str) -> list[Stated]:
        """Return the relations to a thing that has no name, such as who owns "the web app"."""
        return [
            Stated(relation._replace(subject=self.entity(relation.subject).name), row)
            for relation, row in self._stated(self.rows_on(phrase))
            if fold(relation.object) == _bare(phrase)
        ]

    def rows_on(self, phrase: str) -> list[int]:
        """Return the rows of the documents on what has no name, such as "my mother"."""
        bare = _bare(phrase)
        mentions = self.mentions_in(phrase) or self.mentions_in(f"my {bare}")
        if mentions and known_role(role_of(mentions[-1].role)):
            return self.rows_mentioning(mentions[-1])
        return self._rows_with([bare])

    def _visible_rows(self) -> list[int]:
        rows: list[int] = self._visible.nonzero()[0].tolist()
        return rows

    def _is_about_the_user(self, row: int) -> bool:
        """Tell whether a document relates someone to the user, or has no other subject."""
        text, reading = self._corpus.documents[row].text, self._corpus.people_in(row)
        if any(stated.relation.object == USER for stated in self._stated([row])):
            return True
        if reading.subjects or _THIRD_PARTY.match(text):
            return False
        opening = tokens_of(text[:100])[:2]
        if opening and opening[0].is_name and self._is_known(opening[0].text, row):
            return False
        first_words = " ".join(token.text for token in opening)
        return not any(known_role(role_of(each.role)) for each in self.mentions_in(first_words))

    def _is_known(self, name: str, row: int) -> bool:
        """Tell whether a capitalised word that opens the document is a name."""
        subjects = (stated.relation.subject for stated in self._stated([row]))
        return name in subjects or self._is_name(name)

    def _is_name(self, word: str) -> bool:
        """Tell whether some document capitalises a word where only a name would be."""
        for row in self._rows_with([fold(word)]):
            names = self._corpus.people_in(row).names
            if any(name.sure and _is_form(word, name.text) for name in names):
                return True
        return False

    def _rows_with(self, needles: Iterable[str]) -> list[int]:
        found = {row for needle in needles for row in self._corpus.with_word(needle)}
        rows = sorted(row for row in found if self._visible[row])
        if self._most_read and len(rows) > self._most_read:
            # People are mostly introduced when they are first spoken of.
            return rows[: self._most_read // 3] + rows[-2 * self._most_read // 3 :]
        return rows

    def _stated(self, rows: Iterable[int]) -> list[Stated]:
        """Return the relations that these documents state, oldest first."""
        return [
            Stated(relation, row)
            for row in sorted(rows, key=self._corpus.times.__getitem__)
            for relation in self._corpus.people_in(row).relations
            if relation.sure or self._is_confirmed(relation, row)
        ]

    def _is_confirmed(self, relation: Relation, stating_row: int) -> bool:
        """Tell whether other documents show that the subject of an unsure relation is a name."""
        word = relation.subject
        others = [row for row in self._rows_with([fold(word)]) if row != stating_row]
        # An imported graph that states a relation also has a memory filed under its subject.
        if not relation.role:
            return any(word in self._corpus.people_in(row).subjects for row in others)
        if not word.islower():
            return self._is_name(word)
        # In notes without capitals, a name shows by opening another note.
        opening = re.compile(rf"{re.escape(word)}s?\b(?! (at|in|on|to|for|with|from)\b)").match
        return self._is_name(word) or any(opening(self._corpus.documents[r].text) for r in others)

    def _role_statements(self, mention: Mention) -> list[Stated]:
        """Return the statements that give someone a role, latest first."""
        if mention not in self._statements_by_role:
            # This ends the recursion where two notes define their people by each other.
            self._statements_by_role[mention] = []
            role = role_of(mention.role)
            wider = [wide for wide in wider_roles(role) if wide in BOND_WORDS]
            candidates = (self._holding_role(each, mention.owner) for each in (role, *wider))
            found: list[Stated] = next(filter(None, candidates), [])
            qualities = set(fold(mention.role).split()[:-1])
            fitting = [s for s in found if qualities <= set(fold(s.relation.relation).split())]
            self._statements_by_role[mention] = fitting or found
        return self._statements_by_role[mention]

    def _holding_role(self, role: str, owner: str) -> list[Stated]:
        """Return the statements that give someone this role or a narrower one, latest first."""
        cases = [bond for bond in BOND_WORDS if _is_case_of(bond, role)]
        rows = self._rows_with([*words_for(role), *(BOND_WORDS[bond] for bond in cases)])
        return [
            Stated(relation, row)
            for relation, row in reversed(self._stated(rows))
            if relation.role
            and _is_case_of(relation.role, role)
            and self._is_same(relation.object, owner)
        ]

    def _named(self, owner: str) -> str:
        """Return the full name of "Maya", or of the person who is "user's sister"."""
        whose, possessive, role = owner.rpartition("'s ")
        if possessive:
            holders = self.holders(Mention(role, whose))
            return holders[0].name if holders else owner
        return owner if owner == USER else self.entity(owner).name

    def _is_same(self, one: str, other: str) -> bool:
        if one == other or USER in (one, other):
            return one == other
        return fold(self._named(one)) == fold(self._named(other))

    def _names_like(self, name: str) -> list[str]:
        """Return the names in the documents that may be fuller forms of this one, latest first."""
        rows = self._rows_with([distinctive_part(fold(name))])
        names = (name for row in reversed(rows) for name in self._corpus.people_in(row).names)
        return list(dict.fromkeys(name.text for name in names))

    def _full_name(self, name: str) -> str:
        """Return the longer name that a name is short for, if there is exactly one."""
        if name not in self._full_names:
            key, formal = fold(name), name
            for relation, _ in self._stated(self._rows_with([key])):
                if relation.relation == ALIAS and fold(relation.object) == key:
                    formal = relation.subject
            self._full_names[name] = self._longest_form(formal)
        return self._full_names[name]

    def _longest_form(self, name: str) -> str:
        like = self._names_like(name)
        fuller = {fold(other): other for other in like if fold(name) in short_forms(fold(other))}
        partial = {form for key in fuller for form in short_forms(key)}
        fullest = [other for key, other in fuller.items() if key not in partial]
        if len(fullest) == 1 and not self._have_other_roles(name, fullest[0]):
            return fullest[0]
        return min((other for other in like if fold(other) == fold(name)), default=name)

    def _have_other_roles(self, name: str, other: str) -> bool:
        """Tell whether two names differ in role: my sister Sam is not my manager Sam Ortiz."""
        roles: dict[str, set[str]] = {name: set(), other: set()}
        for relation, _ in self._stated(self._rows_with([distinctive_part(fold(name))])):
            if relation.role and relation.object == USER and relation.subject in roles:
                role = role_of(relation.role)
                roles[relation.subject].update([role, *wider_roles(role)])
        return all(roles.values()) and roles[name].isdisjoint(roles[other])

    def _written_forms(self, name: str) -> list[str]:
        """Return the short forms that the documents use for this name and for no other."""
        found = []
        for form in sorted(short_forms(fold(name))):
            needle = distinctive_part(form) if " " in form else form
            if self._corpus.with_word(needle) and self._full_name(form) == name:
                rows = self._rows_with([needle])
                spellings = (self._spelling(form, name, row) for row in rows)
                found += list(islice(filter(None, spellings), 1))
        return [form for form in found if self._full_name(form) == name]

    def _spelling(self, form: str, name: str, row: int) -> str | None:
        """Return how a document spells a folded short form, if it has it apart from the name."""
        rest = self._corpus.documents[row].text.replace(name, " ")
        written = [token.text for token in self._corpus.people_in(row).names] + rest.split()[:1]
        cased = next((each for each in written if fold(each) == form), None)
        return cased or (form if _is_uncased(form, rest) else None)

    def _nicknames(self, names: list[str]) -> list[str]:
        stated = self._stated(self._rows_with({distinctive_part(fold(name)) for name in names}))
        return [r.object for r, _ in stated if r.relation == ALIAS and r.subject in names]

    def _rows_naming(self, entity: Entity) -> list[int]:
        forms = {fold(form) for form in entity.forms}

        def names_it(row: int) -> bool:
            text = self._corpus.documents[row].text
            for name in self._corpus.people_in(row).names:
                if fold(name.text) in forms:
                    return True
                # "Sam Ortiz" may be another person than "Sam".
                text = text.replace(name.text, " ") if name.sure else text
            cased = (form for form in entity.forms if not form.islower())
            is_written = any(stands_alone(form, text) for form in cased)
            return is_written or any(_is_uncased(form, text) for form in forms)

        if entity not in self._naming:
            rows = self._rows_with({distinctive_part(form) for form in forms})
            self._naming[entity] = list(filter(names_it, rows))
        return self._naming[entity]


def _bare(phrase: str) -> str:
    return re.sub(r"^(my|our|the) ", "", fold(phrase).strip())


def _is_case_of(phrase: str, role: str) -> bool:
    meant = role_of(phrase)
    return role == meant or role in wider_roles(meant)


def _is_form(given: str, name: str) -> bool:
    return fold(given) == fold(name) or fold(given) in short_forms(fold(name))


def _is_uncased(form: str, text: str) -> bool:
    """Tell whether a folded name is in a text that has no capitals to tell it from a word."""
    if text.islower() or form.upper() == form:
        return stands_alone(form, fold(text)) or fold(text).startswith(f"{form}s ")
    return False
