"""Finds names by their capitals, and knows the words for roles, such as "sister" and "boss"."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from user_memory.language.word_lists import (
    ENGLISH_GRAMMAR,
    FOREIGN_GRAMMAR,
    IRREGULAR_FORMS,
    word_set,
)
from user_memory.language.words import fold

# Each line has a role, the wider role that includes it, and its other words. A foreign word that is
# also an English one ("son", "chef") is left out.
_TABLE = """
mother < parent: mum mom mam mummy mommy 妈妈 母亲 老妈 妈 母 madre mamá mutter mère maman mãe
father < parent: dad daddy 爸爸 父亲 老爸 爸 父 padre papá vater père pai
parent: 父母 爸妈 両親 padres eltern
older sister < sister: 姐姐 姐 姉
younger sister < sister: 妹妹 妹
older brother < brother: 哥哥 哥 兄
younger brother < brother: 弟弟 弟
sister < sibling: sis hermana schwester sœur soeur irmã sorella
brother < sibling: bro hermano bruder frère irmão fratello
sibling: geschwister
daughter < child: 女儿 闺女 娘 hija tochter fille filha figlia
son < child: 儿子 息子 hijo sohn fils filho figlio
child: kid children baby 孩子 子供
wife < spouse: 老婆 妻子 太太 媳妇 妻 esposa mujer ehefrau épouse femme moglie
husband < spouse: hubby 老公 丈夫 夫 esposo marido ehemann mann mari marito
spouse < partner: 爱人
girlfriend < partner: gf 女朋友 女友 novia freundin copine namorada
boyfriend < partner: bf 男朋友 男友 彼氏 novio copain namorado
fiance < partner: fiancee 未婚夫 未婚妻
partner: 对象 伴侣 pareja partnerin compagne compagnon
grandmother < grandparent: grandma granny gran nan nana 奶奶 外婆 姥姥 祖母 abuela oma
grandfather < grandparent: grandpa grandad granddad 爷爷 外公 姥爷 祖父 abuelo opa
grandparent:
granddaughter < grandchild: 孙女 nieta enkelin
grandson < grandchild: 孙子 nieto enkel
grandchild: grandchildren grandkid
mother-in-law: 婆婆 岳母 suegra schwiegermutter
father-in-law: 公公 岳父 suegro schwiegervater
sister-in-law: 嫂子 cuñada
brother-in-law: 姐夫 妹夫 cuñado
aunt: auntie aunty 姑姑 姨妈 舅妈 tía tante
uncle: 叔叔 舅舅 伯伯 tío onkel oncle
cousin: 表哥 表姐 表弟 表妹 堂哥 堂姐 堂弟 堂妹 cousine
niece: 侄女 外甥女 sobrina nichte
nephew: 侄子 外甥 sobrino neffe neveu
friend: buddy bestie 朋友 好友 闺蜜 親友 amigo amiga freund ami amie
neighbour: neighbor 邻居 vecino vecina nachbar nachbarin voisin voisine
roommate: flatmate housemate roomie 室友 舍友 mitbewohner mitbewohnerin
landlord: landlady 房东 casero casera vermieter vermieterin
manager: boss supervisor 老板 上司 经理 领导 主管 jefe jefa chefin
colleague: coworker co-worker teammate 同事 colega kollege kollegin collègue
assistant: 助手 助理
teacher: tutor 老师 profesor profesora lehrer lehrerin
adviser: advisor mentor 导师
coach: trainer 教练
doctor: gp physician 医生 médico médica hausarzt hausärztin médecin
dentist: 牙医 dentista zahnarzt zahnärztin dentiste
therapist: counsellor counselor
physiotherapist: physio
vet: veterinarian 兽医
accountant: bookkeeper 会计
lawyer: solicitor attorney 律师 abogado abogada
babysitter: sitter nanny childminder 保姆
cat < pet: kitten 猫 gato gata katze kater
dog < pet: puppy pup 狗 犬 perro perra hund hündin chien chienne
pet: 宠物
"""
_KIN = frozenset(
    {"parent", "sibling", "child", "grandparent", "grandchild"}
    | {"aunt", "uncle", "cousin", "niece", "nephew", "pet"}
)
_NO_LONGER = frozenset({"ex", "former", "old", "previous", "late"})


@cache
def _table() -> tuple[dict[str, str], dict[str, str]]:
    """Return the role that each folded word stands for, and the wider role of each role."""
    roles: dict[str, str] = {}
    wider: dict[str, str] = {}
    for line in _TABLE.strip().splitlines():
        head, _, forms = line.partition(":")
        role, _, wide = head.partition(" < ")
        roles |= dict.fromkeys([role, *fold(forms).split()], role)
        if wide:
            wider[role] = wide
    return roles, wider


@lru_cache(maxsize=1 << 12)
def known_role(word: str) -> str | None:
    """Return the role that a folded word names, or None. "mums" gives "mother"."""
    roles = _table()[0]
    if word.startswith(("ex-", "step-", "half-")):
        return word if word.partition("-")[2] in roles else None
    return roles.get(word) or roles.get(word.removesuffix("s"))


def role_of(phrase: str) -> str:
    """Reduce a phrase to its role: "little sis" gives "sister", and "bridge club" gives "club"."""
    spoken = fold(phrase).split()
    if not _NO_LONGER.isdisjoint(spoken):
        return " ".join(spoken)
    last = spoken[-1] if spoken else ""
    return known_role(" ".join(spoken[-2:])) or known_role(last) or last.removesuffix("s")


def wider_roles(role: str) -> list[str]:
    """Return the roles that include this one: "wife" gives "spouse" and "partner"."""
    wider = _table()[1]
    return [wider[role], *wider_roles(wider[role])] if role in wider else []


def is_kin(role: str) -> bool:
    """Tell whether a role is for life, as a daughter's is and a partner's is not."""
    return not _KIN.isdisjoint([role, *wider_roles(role)])


@cache
def _words_by_role() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for word, role in _table()[0].items():
        for meant in (role, *wider_roles(role)):
            found.setdefault(meant, []).append(word)
    return found


def words_for(role: str) -> list[str]:
    """Return the folded words for a role and for the narrower roles that it includes."""
    return _words_by_role().get(role, [role])


@cache
def unspaced_roles() -> str:
    """Return a pattern for the Chinese and Japanese words for roles, longest first."""
    found = [word for word in _table()[0] if re.match("[^\x00-\u2fff]", word)]
    return "|".join(sorted(found, key=len, reverse=True))


_TITLES = word_set("dr mr mrs ms miss mx prof professor sir dona don frau herr mme")
_PARTICLES = word_set("van von der den de del da di bin al")
_MONTHS = word_set("""
    january february march april may june july august september october november december
""")
_NO_NAMES = ENGLISH_GRAMMAR | word_set("""
        user today yesterday tomorrow tonight last next every always never please now still ma
        monday tuesday wednesday thursday friday saturday sunday mondays tuesdays wednesdays
        thursdays fridays saturdays sundays christmas easter
        american arabic australian brazilian british canadian chinese dutch english french german
        greek indian irish italian japanese korean mexican polish portuguese russian scottish
        spanish swedish turkish welsh buddhist catholic hindu jewish muslim
    """)
_AFTER_A_SUBJECT = word_set("""
    's is was has had does did will can cannot and only also now just still never always , : (
""")
_SENTENCE_ENDS = frozenset('.!?;\n¿¡"“-*•')
_TOKEN = re.compile(r"'s\b|(?:[OD]'(?=[A-Z]))?\w+(?:[-&]\w+)*|\S|\n")
_TITLE_STOP = re.compile(r"\b(Dr|Mrs?|Ms|Prof|St)\.")
_INDEFINITE = re.compile(r"(?:no|some|any|every)-?(?:body|one|thing|where)|none|neither|wh\w+ever")
_MOST_PARTS = 4


class Token(NamedTuple):
    """A word, a punctuation mark or a whole name."""

    text: str
    word: str  # This is the folded text, or empty for a name.
    # It is surely a name, since its capital is not just that of a sentence's start.
    sure: bool = False

    @property
    def is_name(self) -> bool:
        """Whether the token may be a name."""
        return not self.word


def tokens_of(text: str) -> list[Token]:
    """Split a text into tokens, taking each run of capitalised words as one name."""
    text = _TITLE_STOP.sub(r"\1", text.replace("’", "'"))
    plain = list(map(_token, _TOKEN.findall(text)))
    tokens: list[Token] = []
    start = 0
    while start < len(plain):
        end = start if plain[start].text[0].islower() else _end_of_name(plain, start)
        opens = start == 0 or plain[start - 1].word in _SENTENCE_ENDS
        if end == start or (opens and not _is_subject(plain, start, end)):
            tokens.append(plain[start])
            start += 1
        else:
            name = " ".join(token.text for token in plain[start:end])
            tokens.append(Token(name, "", sure=not opens or end - start > 1))
            start = end
    return tokens


@lru_cache(maxsize=1 << 12)
def _token(piece: str) -> Token:
    return Token(piece, fold(piece) or piece)


def _end_of_name(plain: list[Token], start: int) -> int:
    """Return where the name that begins at `start` ends, or `start` if none begins there."""
    if plain[start].word in _MONTHS:
        before = plain[start - 1].word if start else ""
        after = [token.word for token in plain[start + 1 : start + 3]]
        introduced = known_role(before) or before in ("named", "called") or after == ["is", "my"]
        return start + 1 if introduced and plain[start].text.istitle() else start
    end = start
    while end < min(len(plain), start + _MOST_PARTS):
        if _is_capitalised(plain[end]):
            end += 1
        elif end > start and plain[end].word in _PARTICLES and plain[end + 1 : end + 2]:
            if not _is_capitalised(plain[end + 1]):
                break
            end += 2
        else:
            break
    return end


def _is_capitalised(token: Token) -> bool:
    if not token.text[0].isupper() or token.word in _NO_NAMES or token.word in _MONTHS:
        return False
    return not (known_role(token.word) or _INDEFINITE.fullmatch(token.word))


def _is_subject(plain: list[Token], start: int, end: int) -> bool:
    """Tell whether the capitals that open a sentence may be a name, unlike in "Met Maya"."""
    first = plain[start].word
    if first in _TITLES:
        return True
    is_verb = first in IRREGULAR_FORMS or (first.endswith("ed") and len(first) > 5)
    if is_verb or first in FOREIGN_GRAMMAR or end == len(plain):
        return False
    following = plain[end].word
    if following in _AFTER_A_SUBJECT:
        return True
    if plain[end - 1].word.endswith("s") and not following.endswith(("s", "ed")):
        return following in IRREGULAR_FORMS  # "Curtis went", but not "Keeps two cats"
    return following.isalpha() and following not in ENGLISH_GRAMMAR and not known_role(following)


def short_forms(name: str) -> set[str]:
    """Return the short forms of a folded name: "dr anjali rao" gives "anjali" and "dr rao"."""
    if re.fullmatch("[\u4e00-\u9fff]{2,3}", name):
        titled = {name[0] + title for title in ("老师", "教授", "医生", "总")}
        return titled | ({name[1:]} if len(name) == 3 else set())
    parts = name.split()
    untitled = [part for part in parts if part not in _TITLES]
    if len(untitled) < 2:
        return set()
    titled = {f"{title} {untitled[-1]}" for title in _TITLES}
    return {untitled[0], " ".join(untitled), *titled} - {name}


def distinctive_part(name: str) -> str:
    """Return the part of a folded name that all its longer forms contain, such as "rao"."""
    if not name.isascii() and re.fullmatch("[\u4e00-\u9fff](老师|教授|医生|总)", name):
        return name[0]
    return " ".join(part for part in name.split() if part not in _TITLES) or name
