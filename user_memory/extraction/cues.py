"""What the offline extractor knows of English and Chinese. Each entry is a regular expression."""


def _any(words: str) -> str:
    return f"(?:{'|'.join(words.split()).replace('_', ' ')})"


OPENERS = _any("""
    hi hello hey ok okay oh well so also and but anyway btw fyi by_the_way yes yeah yep no nope
    thanks thank_you sure great cool actually honestly basically just_so_you_know for_the_record
    for_context for_what_it's_worth (?:please_)?(?:remember|note|keep_in_mind|bear_in_mind)(?:_that)?
""")
QUESTION_STARTS = _any("""
    what what's who whose which why how where(?!_i) when(?!_i) can could would will should shall
    do(?!_not) does did is are am(?=_i) was were have(?=_[iy]) has may any
""")
REQUEST_STARTS = _any("""
    please let let's tell give show write make help explain find list suggest recommend create
    translate summari[sz]e draft fix check try use add remove send remind plan book compare rewrite
    generate describe convert calculate proofread review keep put take go stop ignore forget
    don't do_not excuse pardon forgive sorry bear_with hang_on hold_on walk teach turn pick get
    set run change look read edit sort order schedule cancel search draw build say answer guess
""")
HYPOTHETICAL = _any("""
    (?<!even_)if(?=_(?:i|we|my|only)\\b) suppose supposing imagine pretend assume assuming
    hypothetically what_if let's_say role-?play in_theory for_example for_instance as_an_example
    i_wish_i i_would_have i_could_have had_i were_i just_kidding
""")
SCENE_SETTING = _any("(?:let's_)?(?:pretend|imagine|suppose|role-?play) let's_say hypothetically")
REPORTING = _any("""
    says said saying wrote writes claims claimed quote[sd]? quoting reads told_me tells_me asked
""")
UNSURE = _any("maybe perhaps might probably_just i_wonder")

# These make a statement lasting, whatever else is in it.
LASTING = _any("""
    allergic allerg(?:y|ies) intolerant vegan vegetarian diagnosed phobia aversion
    (?:is|are)_my_favou?rite my_(?:\\w+_)?favou?rite my_(?:\\w+_)?(?:name|birthday|address)_is
    (?:^|please_|can_)call_me(?!_(?:back|when|if|at|later|tomorrow))
    i_(?:\\w+ly_)?(?:prefer|dislike|avoid|refuse|hate|only)(?!_(?:it|that|this|these|those|you|your|to_(?:ask|bother|say)|the_(?:first|second|third|last|other|former|latter|\\w+er)|\\w+ed)\\b)
    i_(?:work|live)_(?:as|at|in|from|with|near) i_was_born i_grew_up
""")

# Words that tie a sentence to this conversation or this moment.
ADDRESSING = _any("you your yours yourself")
POINTING = _any("""
    this(?!_(?:year|summer|winter|spring|fall|autumn|month|semester|season)) these those
    that(?=_(?:one|part|way|much|idea|makes|works|helps)|'s|\\W*$) (?<!moved_)(?<!live_)(?<!lived_)here above below
    the_(?:first|second|third|last|other|same|previous|next|final|wrong|right|\\w+er)_(?:one|option|version|part|case|point|thing)
    both(?=\\W*$|_and_n) again(?=\\W*$|_and)
""")
PASSING_TIME = _any("""
    today tonight right_now just_now at_the_moment for_now so_far earlier this_(?:morning|afternoon|evening)
    a_(?:bit|little|moment|minute|second|sec)(?=\\W*$|_(?:tired|lost|confused|busy|slow|late|off|behind|short))
    (?:a_few|five|ten|two|\\d+)_minutes(?!_(?:a|every|each|from|away)) all_(?:day|morning|afternoon) (?:an|the)_hour
""")
TASK_WORDS = _any("""
    errors? bugs? tracebacks? warnings? exceptions? typos? question answer output prompt message
    paragraph sentence wording draft screenshot snippet request reply response explanation example
    favou?r(?!ite) mistake bad(?=\\W*$|,) apologies point guess thanks endpoint stack_trace
    (?:the|my|a|an|that)_(?:\\w+_)?(?:code|file|function|script|log|loop|query|variable|command|test|tests|link|page|build|import|line|list|table|text|document|intro|summary|formula|regex|tab|tabs|terminal|screen|cursor|battery|connection|result|results|chart|spreadsheet|slide|email|essay|problem|issue|idea|step|steps|column|folder|branch|server|deadline|word|number|browser|install|package|version|config)
""")

# What follows "I" when the sentence is about the talk itself or a passing state.
DISCOURSE_VERBS = _any("""
    think guess suppose believe(?!_in) reckon doubt bet assume suspect wonder mean meant see(?!_(?:my|a_\\w+_(?:every|once|twice)))
    understand follow(?=\\W*$) agree disagree know(?!_(?:how|[a-z]+_and|a_lot|some|several|many|\\d)) appreciate apologi[sz]e
    get(?!_(?:up|migraines|sick|\\w+sick|anxious|nervous|paid|along|my)) forget remember(?=\\W*$) notice realise realize
    hope(?!_to) feel(?=_(?:like|a_|so_|better|bad|good|fine|great|\\w+\\W*$)) need(?!_(?:\\w+_)?(?:access|glasses|insulin|medication)) give_up stand_corrected
    keep(?=_\\w+ing) promise insist take_it_back have_(?:to|no_idea|a_(?:quick|feeling|sec|minute|headache|cold|meeting|call)|one_more|another)
    want(?!_to_(?:be|become|learn|live|move|go|travel|visit|own|open|start|have|work|study|lose|retire|buy|get_(?:a_|married|fit|into)|adopt|run|teach|join|save|marry|play|quit))
    would_(?:like|love|appreciate|rather_not)(?!_to_(?:be|become|live|move|go|travel|visit|own|open|start|have|work|study|retire))
    would(?!_(?:like|love|rather|never|not)) could should must(?!_(?:have_a|avoid)) can(?:_?not)?(?=_(?:tell|see|find|get|figure|decide|remember|think|believe|seem|wait|open|follow|try|share|send|paste|do_(?:it|that)|make_sense))
    will(?!_(?:not|never|only|be_(?:\\w+ing|a_|\\d)|graduate|move|start|turn|retire|marry)) owe
""")
PASSING_STATES = _any("""
    back done ready here there fine good(?!_(?:at|with)) ok okay well great alright sure(?!_of) unsure curious(?!_person) confused
    lost stuck sorry glad happy(?!_(?:person|and)) bored tired exhausted sleepy hungry starving thirsty cold hot busy late
    off away out halfway almost about_to in_a_(?:hurry|rush|meeting) on_(?:it|my_way|my_phone|the_(?:train|bus|road|go)|a_(?:break|call))
    all_(?:set|ears|good) impressed surprised convinced annoyed frustrated excited grateful thankful puzzled relieved afraid(?!_of) kidding joking
    listening thinking(?!_(?:of|about)_\\w+ing) wondering asking looking(?!_for_(?:a_(?:new_)?(?:job|house|home|flat)|work|love)) trying(?!_to_(?:lose|quit|become|learn|eat|save|be))
    getting(?!_(?:married|divorced|a_\\w+\\W*$|my)) doing(?!_(?:a|my)) feeling having(?!_(?:a_baby|twins)) seeing using running(?!_(?:a|my)) testing checking reading(?=_(?:the|through)) waiting
    writing(?!_(?:a|my)_(?:\\w+_)?(?:book|novel|thesis|memoir)) typing debugging talking referring hoping guessing assuming heading leaving signing logging
    going_(?:in|with|to_(?:try|need|grab|ask|paste|go_with|give|check|take_a|bed|stop|call|head|use|sleep)) following missing making(?=_(?:a|some|progress)) still open_to
""")
# A sentence in the past is kept only for one of these, or with a mark of time that is not today.
LIFE_EVENTS = _any("""
    adopted moved(?=_(?:to|from|in|into|house|here|back|out|away|abroad|around)\\b) married divorced graduated retired quit
    joined bought sold grew lived worked(?=_(?:as|at|for|in)) studied won served founded earned became met
    got(?=_(?:married|engaged|divorced|promoted|hired|fired|laid_off|accepted|my|a_(?!few|bit|\\d)))
    started(?!_(?:over|the|it|again)) stopped(?=_\\w+ing) gave_(?:up|birth) switched(?=_(?:from|to|jobs|careers)) turned(?=_\\d)
    went(?=_(?:to|on|vegan|vegetarian|\\w+ing)) visited travel+ed attended learn(?:ed|t) played used_to lost(?=_(?:my_(?!place|train)|\\d|weight))
    broke(?=_(?:my|up)) ran(?=_a) raised had(?=_(?:a_(?:baby|son|daughter|child|dog|cat)|surgery)) was(?=_(?:an?|in|born|raised|once|on_the)\\b)
    signed_up enrolled volunteered published wrote(?=_a_(?:book|novel)) rescued majored
""")
IRREGULAR_PAST = _any("""
    was were had did got went took made said saw found thought forgot left sent wrote ran gave
    kept knew told felt heard lost broke came put meant spent misread bought sold grew won became
    met caught ate drank slept woke began built chose threw understood been
""")
DISTANT_TIME = _any("""
    (?:years?|months?|weeks?)_ago last_(?:year|month|summer|winter|spring|fall|autumn) (?:in|since)_(?:19|20)\\d\\d
    when_i_was as_a_(?:kid|child|teenager) for_(?:\\w+_){1,2}years in_(?:college|high_school|university) once never always
""")
# A memory with one of these is about an occasion, and so is no part of a profile.
OCCASION = _any("""
    yesterday today tomorrow tonight ago (?:last|next|this)_(?:week|weekend|month|year|\\w+day)
    went visited attended booked going_to planning plans?_to appointment reservation
""")
ADVERBS = _any(
    "\\w+ly just also still now even so very quite kind_of sort_of a_bit a_little not do already"
)

CHINESE_STATEMENT = (
    "我(?:们)?(?:的|家)?.{0,8}?(?:叫|是|住|喜欢|不喜欢|讨厌|爱|不吃|不喝|过敏|工作|上班|养了|有一?[个只两三]"
    "|每[天周个年]|搬到|搬家|来自|今年|打算|计划|习惯|会说|毕业)"
)
CHINESE_OTHER = "[?？吗呢你您]|请|帮我|如果|假如|假设|要是|什么|怎么|问题|是不是|我是说|[他她]说"
