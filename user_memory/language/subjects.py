"""Tells what a note is about from its words alone, since a context must not wait for a model.

A cue is a word or a phrase that marks a subject, as "allergic" marks a limit.
"""

import re
import string
from functools import cache

# The words and phrases that mark each subject, in English, Spanish, German, French, Chinese and
# Japanese. "^" ties one to the start of the note. Tags and a card's key count as words.
_CUES = {
    "rule": """^always, ^never, ^don t, ^do not, ^dont, ^please, ^use, ^avoid, ^keep, ^run, ^write,
        ^answer, ^reply, ^respond, ^ask, ^prefer, ^only, ^make sure, ^be, ^give, ^remind, ^commit,
        must, should always, should never, should be, you should, we use, we never, we always,
        wants you, want you, instruction, instructions, rule, rules, convention, conventions,
        ^siempre, ^nunca, responde, ^immer, ^nie, ^bitte, antworte, ^toujours, ^jamais, réponds,
        ^请, 不要, 必须, 务必, 一律, 禁止, 回答, 回复, 必ず, ください, ないで""",
    "style": """answers, replies, responses, explanations, spelling, metric, units, bullet points,
        emoji, emojis, concise, format, tone, respuestas, antworten, réponses""",
    "limit": """anaphylaxis, tablets, pills, allergic, allergy, allergies, intolerant, intolerance,
        lactose, gluten, coeliac, celiac, vegan, vegetarian, pescatarian, halal, kosher, diet,
        dietary, diabetes, diabetic, asthma, epilepsy, pregnant, wheelchair, disability, deaf,
        blind, colourblind, colorblind, dyslexic, dyslexia, adhd, migraines, pacemaker,
        blood pressure, diagnosed, chronic, sober, medication, medications, medicine for, mg,
        insulin, inhaler, epipen, prescribed, reacts, reaction to, can t eat, cannot eat, cant eat,
        don t eat, doesn t eat, not eat, never eat, never eats, don t drink, doesn t drink,
        not drink, no alcohol, can t drive, don t drive, doesn t drive, not drive, constraint,
        constraints, restriction, restrictions, budget, alérgico, alérgica, alergia, vegetariano,
        vegetariana, celíaco, celíaca, allergisch, allergie, vertrage, vegetarier, vegetarierin,
        allergique, végétarien, végétarienne, 过敏, 不吃, 不能吃, 不能喝, 不喝酒, 忌口, 素食, 吃素,
        糖尿病, 高血压, 哮喘, 怀孕, 轮椅, 服用, 不耐, アレルギー, 食べられない, 持病, 喘息""",
    "name": """my name, user s name, ^name is, name :, full name, first name, call me, goes by,
        go by, be called, pronouns, me llamo, ich heiße, m appelle, 我叫, 我的名字, 用户叫,
        私の名前""",
    "work": """work at, works at, work for, works for, work as, works as, working at, working as,
        working for, employer, employed, my job, new job, job title, occupation, profession,
        started at, ^joined, i joined, user joined, freelance, retired from, am retired, is retired,
        i teach, ^teaches, user teaches, i study, ^studies, am studying, i run a, ^runs a,
        user runs a, i own a, job :, company :, trabajo en, trabajo como, ich arbeite, arbeite als,
        je travaille, 上班, 工作, 任职, 入职, 就职, 研究生, 我开了, 经营一, 勤務して, 働いて,
        勤めて, 転職""",
    "home": """live in, lives in, living in, live at, lives at, living at, live on, lives on,
        live alone, lives alone, based in, i moved to, ^moved to, user moved to, we moved to,
        have moved to, user has moved to, moved into, moving into, moved in, moved out, relocated,
        i rent, ^rents, user rents, home address, my address, address :, location :, city :,
        time zone, timezone, vivo en, me mudé, wohne, umgezogen, j habite, déménagé, 住在, 搬到,
        搬家, 住んで, 引っ越""",
    "self": """years old, born, my birthday, user s birthday, ^birthday, date of birth, dob,
        i speak, ^speaks, user speaks, native, nationality, citizen, hablo, ich spreche, je parle,
        ^i am a, ^i am an, ^i m a, ^i m an, ^user is a, ^user is an, ^is a, ^is an, ^soy, ^je suis,
        ^我是, 我的生日, 母语, 出生""",
    "marriage": """married, engaged to, am dating, user is dating, divorced, am single, is single,
        broke up, widowed, casado, casada, verheiratet, marié, mariée, 结婚, 单身, 分手, 离婚,
        結婚""",
    "partner": """wife, husband, partner, spouse, girlfriend, boyfriend, gf, bf, fiance, fiancé,
        fiancee, fiancée, esposa, esposo, marido, novia, novio, pareja, meine frau, mein mann,
        ma femme, mari, 老婆, 老公, 妻子, 丈夫, 爱人, 女朋友, 男朋友, 彼氏, 妻は, 夫は""",
    "child": """daughter, daughters, my son, a son, user s son, our son, ^son, sons, kids, children,
        baby, hija, hijo, hijos, tochter, sohn, ma fille, fils, 女儿, 儿子, 孩子, 息子, 娘は""",
    "boss": """manager, boss, supervisor, reports to, report to, jefe, jefa, chefin, mein chef,
        老板, 上司, 经理, 导师""",
    "family": """mother, mum, mom, father, dad, parents, sister, sis, brother, granddaughter,
        grandson, dog, cat, madre, padre, hermana, hermano, mutter, vater, schwester, bruder, mère,
        père, sœur, frère, 妈, 爸, 母, 父, 姐, 姉, 妹, 哥, 兄, 弟, 猫, 狗""",
    "contact": """friend, colleague, coworker, cousin, aunt, uncle, niece, nephew, grandmother,
        grandfather, grandma, neighbour, neighbor, roommate, flatmate, landlord, doctor, gp,
        dentist, therapist, physiotherapist, accountant, lawyer, relationship, owns the, maintains,
        amigo, amiga, freund, freundin, ami, amie, 朋友, 同事, 室友, 邻居, 友人, 同僚""",
    "taste": """prefer, prefers, preference, preferences, i like, likes, i love, loves, enjoy,
        enjoys, hate, hates, dislike, dislikes, can t stand, favourite, favorite, fan, hobby, wants,
        i always, i never, user always, user never, me gusta, prefiero, ich mag, j aime, préfère,
        喜欢, 讨厌, 爱好, 偏好, 好き, 嫌い, 趣味""",
    "wish": """thinking about, thinking of, considering, considered, might, maybe, some day,
        one day, someday, would love, used to, when i was, algún día, vielleicht, peut être, 想去,
        考虑""",
    "done": """done, finished, completed, ^had, ^went, ^got, ^bought, ^did, ^took, ^saw, ^met, ^ate,
        ^ran, ^sent, ^paid, i had, i went, i did, i saw, i met, user had, user went""",
}
ROLES = frozenset({"partner", "child", "boss", "family", "contact"})

_MOST_CHARACTERS = 400
_SPACES = str.maketrans(dict.fromkeys(string.punctuation + "’¿¡，。：", " ") | {"=": ":", ":": ":"})
_SELF = r"\b(?:i|my|me|we|our|user|ich|mein\w*|je|j|yo|mi)\b|[我私僕]|用户"
_NO_ONE = r"(?:\s|\b(?:is|has|was|and|now|also|still|just|\w+ly|\w+ed)\b|目前|现在|刚)*+(?s:在.*)?"
# What follows a role, or stands before it, in a note that says who has it.
_INTRODUCES = (
    r"s?(?:['’]s name| name)?(?: is|,| ?[=:]| named| called| ist| heißt| es| est| se llama)*"
)
_NAME = r" (?:Dr\.? |Mr?s?\.? )?([A-ZÀ-Þ]\w++)(?!['’]s)"
_ANY_ROLE = re.compile(rf"(?:My|User['’]s) (?:\w+ )?(\w+) is{_NAME} [A-ZÀ-Þ]")


@cache
def _phrases() -> tuple[dict[str, list[tuple[str, str]]], dict[str, str]]:
    """Return the cues with their subjects: spaced ones by longest word, then unspaced ones."""
    spaced: dict[str, list[tuple[str, str]]] = {}
    unspaced: dict[str, str] = {}
    for subject, cues in _CUES.items():
        for cue in map(str.strip, cues.split(",")):
            if cue[-1] >= "\u3040":
                unspaced[cue] = subject
            else:
                longest = max(cue.lstrip("^").split(), key=len)
                spaced.setdefault(longest, []).append((f" {cue.replace('^', '^ ')} ", subject))
    return spaced, unspaced


def cues_in(text: str) -> dict[str, str]:
    """Return the subjects that a text touches, in order, each with the first cue for it."""
    spaced, unspaced = _phrases()
    words = text[:_MOST_CHARACTERS].lower().translate(_SPACES).replace(":", " : ").split()
    line = f" ^ {' '.join(words)} "
    found = [
        (line.find(cue), subject, cue.strip(" ^"))
        for word in spaced.keys() & words
        for cue, subject in spaced[word]
        if cue in line
    ]
    if not line.isascii():
        signs = line.replace("^ ", "^")
        found += [(signs.find(cue), kind, cue) for cue, kind in unspaced.items() if cue in signs]
    cues: dict[str, str] = {}
    for _, subject, cue in sorted(found):
        cues.setdefault(subject, cue)
    if not cues and (role := _ANY_ROLE.match(text)):  # "My dispatcher is Lorna Friesen"
        cues["contact"] = role[1].lower()
    return cues


def is_about_the_user(text: str, cue: str) -> bool:
    """Tell whether the clause that holds a cue has the user, or nobody, as its subject."""
    lowered = text[:_MOST_CHARACTERS].lower()
    start = re.search(r"(?<![a-z])" + r"\W+".join(map(re.escape, cue.split())), lowered)
    clause = re.split(r"[.,;:!_，。]", lowered[: start.start()])[-1] if start else ""
    return bool(re.search(_SELF, f"{clause} {cue}") or re.fullmatch(_NO_ONE, clause))


def introduced(text: str, role: str) -> str | None:
    """Return the name of the person who gets a role in a text: "Ana" for "My wife is Ana".

    The result is "" if someone is introduced but no name is plain, and None if the text only
    mentions the role, as "Took my wife out" does.
    """
    start = text[:_MOST_CHARACTERS].lower().find(role)
    if start < 0:
        return None
    before, after = text[:start], text[start + len(role) :]
    if named := re.match(_INTRODUCES + _NAME, after):
        return named[1]
    if re.match(r"(?: is | ?[=:] |\.name| name|.?[是叫])", after) or role.endswith(("は", " to")):
        return ""
    if re.search(r"(?:\bis|['’]s) (?:my|the user['’]s|user['’]s) (?:\w+ )?$|是我的?$", before):
        return first_word(text)
    return None


def first_word(text: str) -> str:
    """Return a text's first word, which in a note about someone else is usually their name."""
    return "".join(text[:40].translate(_SPACES).replace(":", " ").split()[:1])
