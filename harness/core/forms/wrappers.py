"""What chat models write around a reply.

Each pattern asks for a sign that the words are about the reply and not part of it, since a person may well be told
"Here is an idea:", "Note: bring your passport" or "Let me know if you need anything". What the `LIKELY_`
patterns match may still be speech, so the reader flags the turn when it removes that.
"""

import re

from harness.core.parsing import COLON


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace("'", "['\u2019]"), re.IGNORECASE)


_REPLY = r"(?:response|reply)"
_PROFESSIONS = r"therapist|counsell?or|coach"
_NAMES = {
    "agent": rf"(?:ai )?assistant|agent|supporter|{_PROFESSIONS}|helper|listener|ai|(?:chat)?bot|助手",
    "user": r"user|(?:help[- ])?seeker|human|client|patient|customer|用户",
}
_ASIDE = r"(?: ?\([^()\n]{1,60}\))?"
_ASSENT = r"(?:sure(?: thing)?|certainly|of course|okay|ok|absolutely|alright|got it|understood)[!.,]"
_NOT_TO_YOU = r"(?![^\n]*\byour?\b)"
_ABOUT_USER = (
    r"\bthe (?:user|seeker)(?:'s (?:\w+ )?(?:feel|emot|concern|situat|need|exper|message)| (?:feel|seem|to |is \w+ing))"
    r"|\b(?:encourag|invit|help|show|validat|reassur|acknowledg|support)\w* the (?:user|seeker)\b"
)

TURN = {
    speaker: _compile(rf"[*_#> ]*+(?:{names}){_ASIDE}{COLON}|\[(?:{names})\]:?|[*#]++ ?(?:{names})\**+(?=\n)")
    for speaker, names in _NAMES.items()
}
# As in a list of people who could help.
PROFESSION = _compile(rf"[*_#> ]*+(?:{_PROFESSIONS}){COLON}")
HEADING = _compile(
    rf"[*_# ]*+(?:(?:me|you|friend|system|(?:final )?answer|output|next message|point \d|回复|dr\.? \w+){_ASIDE}{COLON}"
    rf"|(?:(?:my|suggested|possible|(?:{_NAMES['agent']})(?:'s)?) )?{_REPLY}{_ASIDE}(?:{COLON}| [–—] ))"
)
# Such as the point of an outline that the reply expands.
TITLE = _compile(r"\*\*(?!tip|warning|note|important|remember)[^*\n:]{1,60}(?::\*\*|\*\*:)(?! (?-i:[a-z])|[\s\S]*\*\*)")
PREAMBLE = _compile(
    # Here is a possible response:
    rf"(?:[^\n]{{0,160}}?[.!,]\s+)??(?:here(?:'s| is| are)|below is) (?:(?!another|alternat|your)[^\s:.]+ ){{0,7}}?"
    rf"(?:{_REPLY}|(?P<several>responses|replies)|(?:revised|improved|\w+er) version|next message|(?:filled|completed)"
    r"[\w -]{0,5}form|respond)\b(?:(?!send)[^\n:.]){0,120}(?::[*_]*+(?=\s*[\n\"“]|\s*\Z)|[.!](?= *\n))"
    # As the supporter, I would say:
    rf"|(?:{_ASSENT} )?(?:[^\n:.]{{0,80}}, )?(?:I(?:'d|'ll| would| will| might) (?:say|respond|reply)|"
    rf"(?:my|a \w+) {_REPLY} (?:would|could|might) be)(?: with| like this| as follows)?:"
    r"(?=\s*[\"“](?![^\"”\n]*+[\"”][.,]? ++\w))"
    rf"|{_ASSENT} here (?:it is|you go):(?=\s*[\n\"“])|here it is:(?= *\n)"
    rf"|{_ASSENT} here(?:'s| is) (?:a|my|the) {_REPLY}:"
)
LIKELY_PREAMBLE = _compile(
    # Sure! You could say: "…"
    rf"{_ASSENT}\s*+(?:(?:you (?:could|might|can) (?:say|respond|reply)(?: with)?|how about(?: this)?):\s*+"
    r"|(?:[^\n]{0,80}[.!])?\n\s*+)(?=[\"“][^\n]*+\s*+\Z)"
    # A first line that announces words, and speaks neither to the user nor of anybody else.
    r"|(?![^\n]{0,120}\b(?:your?|thanks|send|he|she|they|his|her|their|I got|received)\b)(?=[^\n]{0,120}\b"
    rf"(?:{_REPLY}|respond|I(?:'d| would) say|message|my attempt|conversation could|follow-up question|"
    r"(?:using|use|with) the [\w -]{1,40} strategy)\b)"
    r"(?:[^\n]{1,120}:[*_]*+|I[^\n]{0,80} strategy[^\n]{0,40}) *+\n"
    # Thoughts about the user.
    rf"|(?=[^\n]{{0,300}}?(?:{_ABOUT_USER}|\bthe user is\b))[^\n]{{1,600}}?(?:\n\s*\n|:\s*+(?=[\"“]))(?=\S)"
    # An unknown stage direction, or one of several candidates.
    r"|(?:\([a-z ,-]{3,40}\)|\[[a-z ,-]{3,40}\])(?= (?-i:[A-Z]))|\**(?:option|version) (?:1|a)\**:"
)
_ACTS = (
    r"(?:nod|smil|sigh|paus|lean|laugh|chuckl|hug|grin|frown|shrug|wink|whisper|listen)(?:s|es|[dg]?ing)(?![a-z])|pause\b|"
    r"(?:gently|softly|warmly|kindly|calmly|quietly|empathetically|sympathetically)\b|(?:takes|taking) a \w* ?breath|"
    r"(?:in|with) an? [\w ,]{1,30}(?:tone|voice|smile|nod)\b"
)
STAGE_DIRECTION = _compile(
    r"(?:^|(?<=[.!?\n]))[ ]?(?:"
    r"(?![^()\n]{0,2}\([^()\n]{0,80}\b(?:is|are|can|could|may|might|will|helps)\b)"  # a sentence in brackets
    rf"[*_]?[(\[](?:\w+ )?(?:{_ACTS})[^()\[\]\n]{{0,60}}[)\]][*_]?"
    rf"|[*_]{{1,2}}(?:[a-z]+ )?(?:{_ACTS})[^*_\n]{{0,60}}[*_]{{1,2}}"
    r"|\*(?-i:[a-z]+(?:s|ing)) [^*\n]{1,60}\*"
    r")(?=\s*+(?-i:[^a-z,.!?:])|\s*+\Z)"
)
PRIVATE_NOTE = _compile(r"[(\[](?:your |my )?(?:(?:private|inner|internal) \w+|thoughts?|thinking):[^)\]]*+[)\]]?")

_THIS_REPLY = rf"(?:this|the above|my) (?:revised |improved )?{_REPLY}"
# These end a reply even in the middle of a line.
REMARK = _compile(
    rf"[*_(\[ ]*+(?:in {_THIS_REPLY},|{_THIS_REPLY} (?:aims|acknowledges|validates|uses|invites|encourages|offers|"
    rf"follows|provides|expresses|{_NOT_TO_YOU}(?:shows|keeps|reflects))\b"  # tears are a response too
    r"|I (?:chose|used|picked|selected|kept) (?:this|the|it to)\b[^.\n]{0,40}\b(?:strategy|response|sentences?)\b"
    r"|(?:please )?(?:let me know|(?:would you like|do you want)(?! to (?!see|hear))|want me|shall I|should I|"
    r"feel free|if you(?! could| can))"
    r"[^.?!\n]{0,80}\b(?:(?:another|different|alternative|shorter|longer|other|more \w+) (?:version|variation|"
    rf"{_REPLY}|phrasing|tone)s?(?! of)|(?:adjust|revise|rephrase|tweak|refine|change) (?:the|this|my) "
    rf"(?:tone|wording|{_REPLY})|(?:rephrase|reword|tweak) (?:it|this))\b)"
)
# These end it only at the start of a line.
COMMENTARY = _compile(
    r"[*_#(\[ -]*+(?:(?:explanation|reasoning|rationale|justification|analysis|feedback|verdict|thoughts?|word count|"
    rf"why (?:this|it) works|(?:the )?user's \w+|alternative(?: \w+)?|(?:another |second )?{_REPLY}(?: \d)?)"
    rf"(?:{COLON}|[*_ ]*+(?=\n))"
    rf"|(?:strategy|emotion|topic|skill|tone)(?: name| used)?{COLON} *+(?:[^\s.!?]++ *+){{0,5}}(?=\n|\Z)"
    rf"|(?:here(?:'s| is) an(?:other| alternative) (?:\w+ )?|{_NOT_TO_YOU}this )(?:{_REPLY}|version)\b"
    rf"|(?:this|it|by \w+ing|I)\b[^\n]{{0,200}}?(?:{_ABOUT_USER}))"
)
# This ends it only at the start of a paragraph.
LIKELY_COMMENTARY = _compile(
    rf"{_NOT_TO_YOU}[*_]*+[(\[][^\n]*[)\]][*_.]*+\Z|[-*_]{{3,}}\n\s*+{_NOT_TO_YOU}[*_(][^\n]*+\Z|or,? alternatively\b"
    r"|(?=[^\n]*\b(?:let me know|would you like|want|feel free|shall I|should I|I can|happy to)\b)[^\n]*\b"
    r"(?:adjustments(?! (?:to|in) your)|(?:adjust|revise|tweak|modify|shorten) (?:it|this|anything)"
    r"|make it (?:short|long|brief|warm|soft|gentl|simpl|friendli)er|version\?|I try a different)"
    rf"|{_NOT_TO_YOU}(?:(?:this|it(?! (?:is|was|has|takes|hurts|feels|sounds|seems|\w+ to)\b)|the {_REPLY}) \w+s\b"
    r"[^\n]*\b(?:their|them)\b"
    r"|here,? I (?:validat|acknowledg|ask|use)|[^\n]*\bI \w+ the [^\n.]*strategy\b)"
)
NOTE = _compile(rf"[*_#(\[ ]*+(?:note|reason|n\.b\.){COLON}")
ABOUT_THE_REPLY = _compile(
    rf"\b(?:the (?:user|seeker)|(?:this|the|my) {_REPLY}|strategy|as (?:requested|instructed)|sentences?|tags?|"
    r"(?<!your )tone|empath\w+|open-ended|I(?:'ve| have)? (?:chose|kept|used|avoided|aimed|tried))\b"
)
MARKUP = _compile(r"```(?:json|ya?ml)|[{\[]\s*+\"|\\\w+\{|<(\w+)>[\s\S]*</\1>\Z")
BLANK = _compile(rf"[\s\"“”*_`<\[(]*+(?:(?:[.…]{{3,}}|…|(?:your )?{_REPLY}(?: here)?|strategy)[\s\"“”*_`>\]):]*+)?")
