"""Word lists: the grammar that carries no topic, and forms that a stemmer cannot join."""


def word_set(text: str) -> frozenset[str]:
    """Return the words of a text as a set."""
    return frozenset(text.split())


ENGLISH_GRAMMAR = word_set("""
    a about above after again against all also am an and any anything are as at be because been
    before being below between both but by can cannot could d did do does doing down during each
    either else ever few for from further had has have having he her here hers herself him himself
    his how i if in into is it its itself just ll m me might mine more most much must my myself no
    nor not of off on once only onto or other our ours ourselves out over own re s same shall she
    should since so some something such than that the their theirs them themselves then there these
    they this those through to too under until up upon us ve very was we were what when where
    whether which while who whom whose why with would you your yours yourself
""")

# German, Dutch, French, Spanish, Portuguese and Italian, without accents. Words that are also
# common English words or names ("die", "son", "pour", "dan") are left out.
FOREIGN_GRAMMAR = word_set("""
    aber auch auf aus bei bist das dass dem der ein eine einem einen einer fur habe haben ich ihr
    ihre ist kein keine mein meine meinem meinen meiner mich nach nicht oder sehr sich sie sind und
    warum welche welcher welches wer wie wir wird wo zu zum zur
    een heb heeft het ik mijn naar niet ook voor waar wat welke zijn
    au aux avec ce cette dans des du elle et je le les mes moi mon nous ou pas pourquoi qu quand
    que quel quelle quels qui sont suis une vous
    como cual cuando de del donde el en es esta estoy la las los mi mis muy por porque quien
    se tengo tiene un una uno yo
    ao eu meu minha nao onde qual quem sou tenho uma voce
    che della di gli il mio nel quale sono
""")

# These are indexed like any word, but left out of a query unless it is written as a name.
GRAMMAR_OR_NAME = FOREIGN_GRAMMAR | {"will", "may"}
REQUEST_WORDS = word_set("user please tell know remember recall mention mentioned kind type likely")

# Patterns for folded text: it is about a person or seeks advice; it is a question or an order.
PERSONAL = (
    r"\b(i|me|my|mine|myself|we|us|our|you|your|he|him|his|she|her|they|their|user"
    r"|recommend\w*|suggest\w*|advice|ideas?|tips|should|best|good|favou?rite|prefer\w*|some"
    r"|ich|mein\w*|ik|mijn|je|mon|ma|mes|yo|mis?|eu|meu|minha|mi[oa]|я|мо[йяеи]|меня|мне)\b"
    r"|[我他她私僕俺내제]|用户"
)
ASKING_OF_ONESELF = r"\b(do|did|am) i\b"
RELATIVES = (
    r"\b((grand)?(mother|father|parent|child|son|daughter)|mum|mom|dad|sister|brother|sibling|kid"
    r"|children|wife|husband|partner|spouse|(girl|boy)?friend|aunt|uncle|cousin|niece|nephew"
    r"|neighbou?r|colleague|family|relative|married)s?\b"
)
ASKING_OF_ONES_OWN = (
    r"^(what|whats|which|who|where|when|how|do|does|am|is|are|list)\b.{0,200}\b(i|my|we|our)\b|哪些"
)
# In "How do bats find their way?", "their" does not make the question personal.
THEIR_OWN = r"\bdo \w+( \w+){1,3} their\b"
ASKING = (
    r"[?？]$|^(what|when|where|which|who|whose|why|how|is|are|does|do|did|can|explain|describe"
    r"|define|summari[sz]e|prove|convert|calculate|solve|sort|translate|write|list|compare|give"
    r"|state)\b.* .* "
    r"|什么|什麼|怎么|怎麼|多少|如何|ですか|ますか"
)

# A question with no other words asks for whatever happened or will.
HAPPENINGS = word_set("""
    happen happens happened happening go goes going gone went get got take took place come coming
    new year news plan plans planned booked scheduled schedule due diary calendar agenda event
    events appointment appointments thing things everything done busy say said told whats u
    hice hizo hicimos fui fuimos adonde paso estuve pendiente planes previsto
    gemacht passiert unternommen war waren steht geplant termine
    ai fait est ce passe prevu
""")
UNSPACED_HAPPENINGS = (
    "那天|安排|计划|打算|发生|事情|哪些|哪儿|哪里|予定|出かけた|した|[份做干去忙出事要办过些啥]"
)
# A question that has only these words and a person asks for everything about that person.
OVERVIEW_WORDS = word_set(
    "everything facts details info information u abt sabes weisst uber sais tu du"
)
UNSPACED_OVERVIEW = "关于|说说|讲讲|介绍|一下|情况|知道|了解|些|について|知って|こと"
# A question with one of these is about the asker's own situation, not about the world.
HERE_AND_NOW = r"\b(now|currently|here|these days|at the moment|must|still)\b|现在|目前|今の|まだ"

TIME_WORDS = word_set("""
    yesterday today tonight tomorrow ago recently last next since weekend week weeks month months
    year years monday tuesday wednesday thursday friday saturday sunday january february march april
    june july august september october november december summer winter
""")

IRREGULAR_FORMS = {
    form: forms[0]
    for forms in (
        group.split("/")
        for group in word_set("""
            become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought
            catch/caught child/children choose/chose/chosen come/came draw/drew/drawn
            drink/drank/drunk drive/drove/driven eat/ate/eaten fall/fell/fallen feed/fed feel/felt
            fight/fought find/found fly/flew/flown foot/feet forget/forgot/forgotten get/got/gotten
            give/gave/given go/went/gone/goes grow/grew/grown hear/heard hold/held keep/kept
            know/knew/known lead/led learn/learnt lose/lost make/made man/men meet/met pay/paid
            ride/rode/ridden run/ran say/said see/saw/seen sell/sold send/sent shoot/shot
            sing/sang/sung sit/sat sleep/slept speak/spoke/spoken spend/spent steal/stole/stolen
            swim/swam/swum take/took/taken teach/taught tell/told think/thought throw/threw/thrown
            tooth/teeth wake/woke/woken wear/wore/worn wife/wives win/won woman/women
            write/wrote/written favorite/favourite/fave/fav color/colour/colours/coloured
            mother/mom/mum/moms/mums father/dad/dads
        """)
    )
    for form in forms[1:]
}

# Chinese and Japanese grammar, as a pattern at which a run of characters is cut.
UNSPACED_GRAMMAR = (
    "什么|什麼|怎么|怎麼|哪里|哪裡|多少|用户|[的了是我你您他她它们們吗嗎呢吧啊在有和与也都很就这這那哪谁誰个個私何]"
    "|ています|でした|ました|ません|ですか|ますか|です|ます|して|ている|から|まで|どこ|[はがをにのでともへか]"
)
