"""Reads who is who from a text, as in "my sister Maya" and "Tunde owns the web app"."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

from user_memory.language.names import Token, is_kin, known_role, role_of, tokens_of, unspaced_roles
from user_memory.language.word_lists import ENGLISH_GRAMMAR, FOREIGN_GRAMMAR, word_set
from user_memory.language.words import fold

USER = "user"
ALIAS = "also called"


_MINE = word_set("""
    my our mi mis nuestro nuestra mein meine meiner meinem meinen unser unsere mon ma mes notre
    meu minha mio mia
""")
_THEIRS = word_set("his her their")
_NAMING = word_set("named called llama appelle heisst")
_LINKS = _NAMING | word_set("is are = : , name now se es est s '")
_CLAUSE_ENDS = word_set(". , ; ! ( ) and who now but")
_QUALITIES = word_set("older younger elder little big twin best line ex former old previous late")
# Phrases that make the name after them something to the one before them.
_BONDS = {
    "married to": "spouse",
    "engaged to": "fiancé",
    "dating": "partner",
    "report to": "manager",
    "reports to": "manager",
}
BOND_WORDS = {"spouse": "married", "fiance": "engaged", "partner": "dating", "manager": "report"}
_DEED = re.compile(
    r"(?:, )?(owns|maintains|leads|manages|founded|works (?:at|for|on)|is responsible for) "
    r"(?:the |our )?"
)
_DONE_BY = {"owned": "owns", "maintained": "maintains", "led": "leads", "managed": "manages"}
_RENAMING = re.compile(r"(?:[,(] )?(?:goes by|aka|(?:is )?(?:also )?known as|is also called) ")
_ONE_OF_MANY = word_set("friend colleague neighbour cousin roommate")  # "Sam is a friend": of mine
_LONGEST_ROLE = 3
_MOST_CHARACTERS = 4_000
_THE_USER = re.compile(r"(?<![\w'])(self|user|me|primary)(?![\w'])", re.IGNORECASE)

_HAN = "\u4e00-\u9fff"
_SURNAMES = (
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗高郑梁谢宋唐许韩冯邓曹彭曾肖田董袁潘于蒋蔡余杜叶程苏魏吕丁任沈"
    "姚卢姜崔钟谭陆汪范金石廖贾夏韦付方白邹孟熊秦邱江尹薛闫段雷侯龙史陶黎贺顾毛郝龚邵万钱严武戴莫孔汤"
)
# Chinese has no capitals, so where no "叫" announces a name, it must look like one.
_CHINESE_NAME = rf"[小老阿][{_HAN}]|(?P<twice>[{_HAN}])(?P=twice)|[{_SURNAMES}][{_HAN}]{{1,2}}?"
_CHINESE_AFTER = rf"(?=[^{_HAN}]|$|教授|老师|医生|[在是的今每住有要会喜对和也不最去从刚已])"


class Relation(NamedTuple):
    """A statement that reads in the order of its fields, such as Maya, "sister of", user."""

    subject: str
    relation: str
    object: str
    # An unsure relation holds only where other texts show its subject to be a name.
    sure: bool = True

    @property
    def role(self) -> str | None:
        """What the subject is to the object, such as "sister", or None for another relation."""
        return self.relation.removesuffix(" of") if self.relation.endswith(" of") else None


class Mention(NamedTuple):
    """A role and whose it is, as in "my sister" or "Tom's boss"."""

    role: str
    owner: str


class PeopleInText(NamedTuple):
    """The names, relations and roles that one text holds."""

    names: list[Token]
    relations: list[Relation]
    mentions: list[Mention]
    subjects: list[str]  # A card, an import or a conversation filed the text under these people.

    def said_by(self, speaker: str) -> "PeopleInText":
        """Return the same with "I" and "my" standing for a speaker, and not for the user."""

        def theirs(owner: str) -> str:
            return speaker + owner.removeprefix(USER) if owner.split("'s")[0] == USER else owner

        return PeopleInText(
            [*self.names, Token(speaker, "", sure=True)],
            [relation._replace(object=theirs(relation.object)) for relation in self.relations],
            [mention._replace(owner=theirs(mention.owner)) for mention in self.mentions],
            [*self.subjects, speaker],
        )


def read(text: str, person: str = "", relationship: str = "") -> PeopleInText:
    """Read the names, relations and roles in a text, which a card may file under a `person`."""
    text = text[:_MOST_CHARACTERS]
    tokens = tokens_of(text)
    uncased = text.islower()
    relations: list[Relation] = []
    for place, token in enumerate(tokens):
        if token.is_name:
            relations += _role_before(tokens, place)
            relations += _role_after(tokens, place)
            relations += _deeds(tokens, place)
            relations += _nickname(tokens, place)
        elif uncased and _is_plain(token) and not known_role(token.word):
            relations += _role_before(tokens, place)
    relations = relations or list(_triple(tokens))
    mentions = list(_mentions(tokens))
    if not text.isascii() and re.search(f"[{_HAN}]", text):
        relations += _chinese_relations(text)
        mentions += _chinese_mentions(text)
    names = [token for token in tokens if token.is_name]
    names += [Token(found.subject, "", sure=True) for found in relations if found.sure]
    subject, role = _filed_under(person, relationship)
    if subject:
        names.append(Token(subject, "", sure=True))
    if subject and role:
        relations.append(Relation(subject, f"{role} of", USER))
    return PeopleInText(
        list(dict.fromkeys(names)),
        list(dict.fromkeys(relations)),
        list(dict.fromkeys(mentions)),
        [subject] if subject else [],
    )


def has_one_holder(role: str) -> bool:
    """Tell whether someone new in this role takes another's place, as a manager does."""
    return bool(known_role(role)) and not is_kin(role) and role not in _ONE_OF_MANY


def qualifier_of(role: str, text: str) -> str:
    """Return the word that narrows a role in a text, such as "piano" in "my piano teacher"."""
    tokens = tokens_of(text[:_MOST_CHARACTERS])
    for before, token in pairwise(tokens):
        if known_role(token.word) == role and (before.is_name or _is_plain(before)):
            return "" if before.word in ("new", "current", *_QUALITIES) else fold(before.text)
    return ""


def lasting_kinship(former: str, text: str) -> Relation | None:
    """Return the family tie that a superseded text stated, if its successor only names the person.

    "Isla turned 7" supersedes "My daughter Isla is 6", and Isla is still the daughter.
    """
    for relation in read(former).relations:
        is_own_kin = relation.object == USER and is_kin(role_of(relation.role or ""))
        if is_own_kin and relation.sure and relation.subject in text:
            roles = (role_of(mention.role) for mention in read(text).mentions)
            return None if any(map(known_role, roles)) else relation
    return None


def _filed_under(person: str, relationship: str) -> tuple[str, str]:
    """Return the name and the role in a card's "Sarah (daughter)". Both are empty for the user."""
    name, _, remark = (part.strip() for part in person.rstrip(") ").partition("("))
    role = " ".join(relationship.replace("_", " ").split())
    if remark and known_role(role_of(remark)):
        role = remark
    if not fold(name) or _THE_USER.fullmatch(name) or _THE_USER.search(f"{remark} {role}"):
        return "", ""
    return name, role


def _is_plain(token: Token) -> bool:
    """Tell whether a token is an ordinary word, and not a name, grammar or punctuation."""
    word = token.word
    is_grammar = word in ENGLISH_GRAMMAR or word in FOREIGN_GRAMMAR or word in _MINE
    return word[:1].isalpha() and not is_grammar and word not in _LINKS and word != USER


def _word(tokens: list[Token], place: int) -> str:
    """Return the word at a place, or a full stop for a place outside the text."""
    return tokens[place].word if 0 <= place < len(tokens) else "."


def _phrase(tokens: list[Token]) -> str:
    return " ".join(token.text if token.text.isupper() else token.text.lower() for token in tokens)


def _plain_run(tokens: list[Token], start: int) -> list[Token]:
    end = start
    while end < min(len(tokens), start + _LONGEST_ROLE) and _is_plain(tokens[end]):
        end += 1
    return tokens[start:end]


def _owner(tokens: list[Token], start: int, depth: int = 3) -> str | None:
    """Return the owner of the thing that begins at `start`, if the words before it name one."""
    before = _word(tokens, start - 1)
    if before in _MINE:
        return USER
    if before == "'s" and start > 1:
        holder = tokens[start - 2]
        if holder.is_name or holder.word == USER:
            return holder.word or holder.text
        whose = _owner(tokens, start - 2, depth - 1) if depth else "someone"
        return f"{whose or USER}'s {holder.word}"
    return _antecedent(tokens, start) if before in _THEIRS else None


def _antecedent(tokens: list[Token], place: int) -> str:
    """Guess who "her" is: the last person to open a sentence or get a role, else the user."""
    for earlier in reversed(range(max(0, place - 40), place)):
        token, before = tokens[earlier], _word(tokens, earlier - 1)
        if token.is_name and (before in (".", "is", "called", "named") or known_role(before)):
            return token.text
        if before in _MINE and known_role(token.word):
            is_described = _word(tokens, earlier - 2) == "is" and tokens[earlier - 3].is_name
            return tokens[earlier - 3].text if is_described else f"{USER}'s {token.word}"
    return USER


def _last_person(tokens: list[Token], place: int) -> str:
    """Return whom a sentence is about: the user, unless it opens with someone else."""
    start, before_a_clause = place, (".", "!", "?", ";", "\n", "and", "i")
    while start > place - 40 and _word(tokens, start - 1) not in before_a_clause:
        start -= 1
    if start < place and tokens[start].is_name:
        return tokens[start].text
    if start + 1 < place and tokens[start].word in _MINE and known_role(tokens[start + 1].word):
        named = tokens[start + 2]
        return named.text if named.is_name else f"{USER}'s {tokens[start + 1].word}"
    return USER


def _role_before(tokens: list[Token], place: int) -> Iterator[Relation]:
    """Read a role before a name: "my sister Maya", "a cat called Miso", "married to Sam"."""
    name, end = tokens[place], place
    while _word(tokens, end - 1) in _LINKS or _phrase(tokens[end - 1 : end + 1]) == "'s name":
        end -= 1
    links = {token.word for token in tokens[end:place]}
    if links and end > 2 and tokens[end - 1].is_name and tokens[end - 2].word == "at":
        end -= 2
    start = end
    while start > max(0, end - _LONGEST_ROLE) and _is_plain(tokens[start - 1]):
        start -= 1
    following = _word(tokens, place + 1)
    if name.is_name and following != "'s":
        is_described = links & _NAMING and _word(tokens, start - 1) in ("a", "an")
        yield from _bond_before(tokens, start - 1 if is_described else place, name)
    # "The head of my school is Ana" does not say what my school is.
    is_part = _word(tokens, start - 2) in ("of", "de") and bool(links & {"is", "es", "est"})
    if start == end or is_part or (following in ("'s", "of") and links):
        return

    is_named, is_known = bool(links & _NAMING), bool(known_role(tokens[end - 1].word))
    if is_known and not (links and (_owner(tokens, start) or _word(tokens, start - 1) == "the")):
        start = end - 1 - (_word(tokens, end - 2) in _QUALITIES)
    owner, before = _owner(tokens, start), _word(tokens, start - 1)
    if not is_known:
        is_stated = (owner or before in (".", "the")) and following in _CLAUSE_ENDS
        is_listed = links == {","} and not (owner and following == ",")
        is_a_call = is_named and not (owner or before in ("a", "an"))
        if is_a_call or not (is_named or (links and is_stated and not is_listed and name.is_name)):
            return
    sure = name.is_name or (bool(is_named or links & {"=", "name"}) and following in _CLAUSE_ENDS)
    role = _phrase(tokens[start:end])
    names = [name]
    if is_known and role.endswith(("s", "children")) and not role.endswith(("sis", "ss", "ils")):
        role, names = role_of(role), _listed(tokens, place)  # "my sisters Maya and Ana"
    for each in names:
        yield Relation(each.text, f"{role} of", owner or _last_person(tokens, start), sure)


def _listed(tokens: list[Token], place: int) -> list[Token]:
    end = place
    while _word(tokens, end + 1) in (",", "and") and not _word(tokens, end + 2):
        end += 2
    return tokens[place : end + 1 : 2]


def _bond_before(tokens: list[Token], place: int, name: Token) -> Iterator[Relation]:
    for length in (1, 2):
        role = _BONDS.get(_phrase(tokens[max(0, place - length) : place]))
        earlier_words = {token.word for token in tokens[max(0, place - 6) : place]}
        if role and earlier_words.isdisjoint(("not", "was", "t", "longer")):
            yield Relation(name.text, f"{role} of", _last_person(tokens, place))


def _role_after(tokens: list[Token], place: int) -> Iterator[Relation]:
    """Read a role after a name: "Maya is my sister", "Ana is the sister of Tom"."""
    name, rest = tokens[place], tokens[place + 1 : place + 12]
    if _word(rest, 0) == "(" and _word(rest, 2) == ")":
        rest = rest[3:]
    if re.match(r"and I (got|are|were) married\b", _phrase(rest)):
        yield Relation(name.text, "spouse of", USER)
    link, start = _word(rest, 0), 3 if _word(rest, 2) == "'s" else 2
    role = _plain_run(rest, start)
    if link not in ("is", ",", "es", "est", "ist") or not role:
        return
    end, known = start + len(role), known_role(role[-1].word)
    owner, article = _owner(rest, start), _word(rest, 1)
    is_whole = _word(rest, end) in _CLAUSE_ENDS | {"at", "from"}
    if known and _word(rest, end) == "of" and not owner:
        is_whole = _word(rest, end + 1) in ("mine", "ours", "")
        owner = USER if _word(rest, end + 1) else rest[end + 1].text
    if not owner and (article == "the" or (article in ("a", "an") and known in _ONE_OF_MANY)):
        owner = USER
    if owner and is_whole and (known or link != ","):
        yield Relation(name.text, f"{_phrase(role)} of", owner, name.sure or bool(known))


def _deeds(tokens: list[Token], place: int) -> Iterator[Relation]:
    """Read "Tunde owns the web app" and "The web app is owned by Tunde"."""
    name, rest = tokens[place], tokens[place + 1 : place + 10]
    deed = _DEED.match(_phrase(rest))
    if deed:
        start = len(deed[0].split())
        named = [] if _word(rest, start) else rest[start : start + 1]
        thing = named + _plain_run(rest, start + len(named))
        if thing:
            yield Relation(name.text, deed[1], " ".join(token.text for token in thing))
    is_passive = _word(tokens, place - 1) == "by" and _word(tokens, place - 3) in ("is", "are")
    if is_passive and tokens[place - 2].word in _DONE_BY:
        before = reversed(tokens[max(0, place - 3 - _LONGEST_ROLE) : place - 3])
        thing = list(takewhile(lambda token: token.is_name or _is_plain(token), before))[::-1]
        if thing:
            done = _DONE_BY[tokens[place - 2].word]
            yield Relation(name.text, done, " ".join(token.text for token in thing))


def _nickname(tokens: list[Token], place: int) -> Iterator[Relation]:
    """Read "Robert goes by Bob" and "Robert (Bob) is my uncle"."""
    name, rest = tokens[place], tokens[place + 1 : place + 8]
    renaming = _RENAMING.match(_phrase(rest))
    start = len(renaming[0].split()) if renaming else 1
    is_inserted = [token.word for token in rest[:5]] == ["(", "", ")", "is", "my"]
    if (renaming or is_inserted) and not _word(rest, start):
        yield Relation(name.text, ALIAS, rest[start].text)


def _triple(tokens: list[Token]) -> Iterator[Relation]:
    """Read a whole text like "Alice mentors Bob", as an imported graph states a relation."""
    between = tokens[1:-1]
    is_plain = 0 < len(between) <= _LONGEST_ROLE and all(each.word.isalpha() for each in between)
    if is_plain and tokens[0].is_name and tokens[-1].is_name:
        yield Relation(tokens[0].text, _phrase(between), tokens[-1].text, sure=False)


def _mentions(tokens: list[Token]) -> Iterator[Mention]:
    for place, token in enumerate(tokens):
        if known_role(token.word):
            start = place - (_word(tokens, place - 1) in _QUALITIES)
            owner = _owner(tokens, start)
            if owner or not _is_anybodys(tokens, start, place):
                yield Mention(_phrase(tokens[start : place + 1]), owner or USER)
        elif _is_plain(token) and (_owner(tokens, place) or _word(tokens, place - 1) == "the"):
            run = _plain_run(tokens, place)
            if not any(known_role(each.word) for each in run):
                for end in range(len(run)):
                    yield Mention(_phrase(run[: end + 1]), _owner(tokens, place) or USER)


def _is_anybodys(tokens: list[Token], start: int, place: int) -> bool:
    """Tell whether a role is nobody's in particular, as in "a good doctor" or "loves dogs"."""
    before, word = _word(tokens, start - 1), tokens[place].word
    if {before, _word(tokens, start - 2)} & {"a", "an", "as"} or _word(tokens, place + 1) == "of":
        return True
    is_plural = word == "children" or (word.endswith("s") and bool(known_role(word[:-1])))
    return is_plural and before not in (".", "the")


def _chinese_owner(before: str) -> str:
    """Return the owner of a role, given the Chinese text before it."""
    holder = re.search(rf"({unspaced_roles()}|(?<![{_HAN}])[{_HAN}]{{2,3}})的$", before[-8:])
    if not holder or re.search("[我们好]|用户", holder[1]):
        return USER
    return f"{USER}'s {holder[1]}" if known_role(holder[1]) else holder[1]


def _chinese_relations(text: str) -> Iterator[Relation]:
    role, any_name = f"(?P<role>{unspaced_roles()})", rf"(?P<name>[{_HAN}]{{2,3}}?)"
    patterns = (
        rf"{role}(?:的?名字|，)?(?:名?叫做?|名字是){any_name}(?![{_HAN}])",
        rf"{role}是?(?P<name>{_CHINESE_NAME}){_CHINESE_AFTER}",
        rf"(?<![{_HAN}]){any_name}是(?:我|用户)(?:最好)?的?{role}(?![{_HAN}])",
        rf"叫{any_name}的[{_HAN}]{{0,4}}?{role}",
    )
    for pattern in patterns:
        for found in re.finditer(pattern, text):
            if not re.search(f"{unspaced_roles()}|[我你他她这那的]", found["name"]):
                owner = _chinese_owner(text[: found.start()])
                yield Relation(found["name"], f"{found['role']} of", owner)


def _chinese_mentions(text: str) -> Iterator[Mention]:
    for found in re.finditer(unspaced_roles(), text):
        before = text[: found.start()]
        # In "is a doctor", the role is a trade and belongs to nobody.
        is_trade = before.endswith(("当", "是", "个", "名", "位"))
        is_in_a_word = len(found[0]) == 1 and re.search(f"(?![我的家])[{_HAN}]$", before[-1:])
        if not (is_trade or is_in_a_word):
            yield Mention(found[0], _chinese_owner(before))
