"""What chat models write around a reply.

Each pattern asks for a sign that the words are about the reply and not part of it, since a person may well be told
"Here is an idea:", "Note: bring your passport" or "Let me know if you need anything".
"""

import re

from harness.core.parsing import COLON


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace("'", "['\u2019]"), re.IGNORECASE)


_REPLY = r"(?:response|reply)"
_NAMES = {
    "agent": r"(?:ai )?assistant|agent|supporter|therapist|counsell?or|helper|listener|coach|ai|(?:chat)?bot|助手",
    "user": r"user|(?:help[- ])?seeker|human|client|patient|customer|用户",
}
_ASIDE = r"(?: ?\([^()\n]{1,60}\))?"
_ASSENT = r"(?:sure(?: thing)?|certainly|of course|okay|ok|absolutely|alright|got it|understood)[!.,]"
_ABOUT_USER = (
    r"\bthe (?:user|seeker)(?:'s (?:\w+ )?(?:feel|emot|concern|situat|need|exper|message)| (?:feel|seem|to |is \w+ing))"
    r"|\b(?:encourag|invit|help|show|validat|reassur|acknowledg|support)\w* the (?:user|seeker)\b"
)

TURN = {
    speaker: _compile(rf"[*_#> ]*+(?:(?:{names}){_ASIDE}{COLON}|\[(?:{names})\]:?)")
    for speaker, names in _NAMES.items()
}
HEADING = _compile(rf"[*_# ]*+(?:me|you|friend|system|answer|output|point \d|{_REPLY}|回复){_ASIDE}{COLON}")
# Such as the point of an outline that the reply expands.
TITLE = _compile(r"\*\*(?!tip|warning|note|important|remember)[^*\n:]{1,60}(?::\*\*|\*\*:)(?![\s\S]*\*\*)")
PREAMBLE = _compile(
    # Here is a possible response:
    rf"(?:[^\n]{{0,160}}?[.!,]\s+)??(?:here(?:'s| is| are)|below is) (?:(?!another|alternat|your)[^\s:.]+ ){{0,7}}?"
    rf"(?:{_REPLY}|(?P<several>responses|replies)|(?:revised|improved|\w+er) version|next message|(?:filled|completed)"
    r"[\w -]{0,5}form|respond)\b(?:(?!send)[^\n:.]){0,120}(?::[*_]*+(?=\s*[\n\"“]|\s*\Z)|[.!](?= *\n))"
    # As the supporter, I would say:
    rf"|(?:{_ASSENT} )?(?:[^\n:.]{{0,80}}, )?(?:I(?:'d|'ll| would| will| might) (?:say|respond|reply)|"
    rf"(?:my|a \w+) {_REPLY} (?:would|could|might) be)(?: with| like this| as follows)?:(?=\s*[\"“])"
    rf"|{_ASSENT} here (?:it is|you go):(?=\s*[\n\"“])|here it is:(?= *\n)"
)
# The user may have asked what to say, and the first paragraph may be speech, so removing these is a guess.
LIKELY_PREAMBLE = _compile(
    rf"{_ASSENT}\s++(?:(?:you (?:could|might|can) (?:say|respond|reply)(?: with)?|how about(?: this)?):\s*+|(?<=\n))"
    r"(?=[\"“][^\n]*+\s*+\Z)"
    rf"|(?=[^\n]{{0,300}}?(?:{_ABOUT_USER}))[^\n]{{1,600}}?(?:\n\s*\n|:\s*+(?=[\"“]))(?=\S)"
)
_ACTS = (
    r"(?:nod|smil|sigh|paus|lean|laugh|chuckl|hug|grin|frown|shrug|wink|whisper|listen)(?:s|es|[dg]?ing)\b|pause\b|"
    r"(?:gently|softly|warmly|kindly|calmly|quietly|empathetically|sympathetically)\b|(?:takes|taking) a \w* ?breath|"
    r"(?:in|with) an? [\w ,]{1,30}(?:tone|voice|smile|nod)\b"
)
STAGE_DIRECTION = _compile(
    r"(?:^|(?<=[.!?\n]))[ ]?(?:"
    rf"[*_]?[(\[](?:\w+ )?(?:{_ACTS})[^()\[\]\n]{{0,60}}[)\]][*_]?"
    rf"|[*_]{{1,2}}(?:\w+ )?(?:{_ACTS})[^*_\n]{{0,60}}[*_]{{1,2}}"
    r"|\*(?-i:[a-z]+(?:s|ing)) [^*\n]{1,60}\*"
    r")(?=\s*+(?-i:[^a-z,.!?:])|\s*+\Z)"
)
PRIVATE_NOTE = _compile(r"[(\[](?:your |my )?(?:(?:private|inner|internal) \w+|thoughts?|thinking):[^)\]]*+[)\]]?")

# These end a reply even in the middle of a line.
REMARK = _compile(
    rf"[*_(\[ ]*+(?:(?:in )?(?:this|the above|my) (?:revised |improved )?{_REPLY}(?:,| (?:aims|acknowledges|validates|"
    r"shows|uses|invites|encourages|offers|follows|keeps|reflects|provides|expresses)\b)"
    r"|I (?:chose|used|picked|selected|kept) (?:this|the|it to)\b[^.\n]{0,40}\b(?:strategy|response|sentences?)\b"
    r"|(?:please )?(?:let me know|would you like|do you want|want me|shall I|should I|feel free|if you)"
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
    rf"|(?:here(?:'s| is) an(?:other| alternative) (?:\w+ )?|this )(?:{_REPLY}|version)\b"
    rf"|(?:this|it|by \w+ing|I)\b[^\n]{{0,200}}?(?:{_ABOUT_USER}))"
)
NOTE = _compile(rf"[*_#(\[ ]*+(?:note|reason|n\.b\.){COLON}")
ABOUT_THE_REPLY = _compile(
    rf"\b(?:the (?:user|seeker)|(?:this|the|my) {_REPLY}|strategy|as (?:requested|instructed)|sentences?|tone|tags?|"
    r"empath\w+|open-ended|I(?:'ve| have)? (?:chose|kept|used|avoided|aimed|tried))\b"
)
BLANK = _compile(rf"[\s\"“”*_`<\[(]*+(?:(?:[.…]{{3,}}|…|(?:your )?{_REPLY}(?: here)?|strategy)[\s\"“”*_`>\]):]*+)?")
