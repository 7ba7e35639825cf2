"""Take what is said to the user out of its wrapping."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from harness.core.forms import wrappers
from harness.core.parsing import COLON, Spellings, label_key, named_label
from harness.core.records import Label, Speaker

UNWRAPPED, GUESSED = "unwrapped", "guessed_response"
MOST_LAYERS = 8
LONGEST_LINE = 400
"""How much of a line is enough to tell what kind of line it is."""

_LAYOUTS = [
    re.compile(pattern, re.DOTALL | re.IGNORECASE)
    for pattern in (
        r"```(?:text|txt|plaintext|markdown|md|xml)?[ ]*\n((?:(?!```).)*+)(?:```)?",
        r'(?:~~~|""")(.*)(?:~~~|""")',
        r"((?:(?!```).)*)\n```",  # the fence was opened before the heading
        r"(?:[-*_]{3,}\n)(.*)|(.*)\n[-*_]{3,}",
        r"\*\*([^*]++)\*\*|\*([^*]+[.!?\"”])\*|_([^_]+[.!?\"”])_|`([^`]+[.!?])`",
        r"'((?:[^']|(?<=\w)'(?=\w))++)',?\s*+\}?",
        r"<(?:response|reply|answer)>(.*?)(?:</(?:response|reply|answer)>)?",
        r"(?:\d[.)]|[-*•]) (?!.*(?:\s\d[.)] |\n *[-*•] ))(.*)",  # a list of one
        r"> ([^\n]*+)",
    )
]
_LABEL_BEFORE = re.compile(
    r"(?:\*\*)?[(\[<](?:(?i:strategy): *)?([^)\]>\n]{1,100})[)\]>](?:\*\*)?:?|\*\*([^*\n]{1,100})\*\*(?::|(?! [a-z]))"
    rf"|([^\n]{{1,100}}?)(?:{COLON}| - | [–—] (?![a-z])|\n)"
)
_LABEL_AFTER = re.compile(r"[(\[<](?:(?i:strategy): *)?([^()\[\]<>\n]{1,100})[)\]>]\Z")
_STRATEGY = re.compile(rf"[*_#(\[ -]*+strategy(?: name| used)?{COLON}", re.IGNORECASE)
_BREAK = re.compile(r"\n\s*+|(?<=[.!?\"”)]) ++")
_LISTED = re.compile(r"(?:[-*•]|\d+[.)]) ")
_YOU = re.compile(r"\byour?\b", re.IGNORECASE)
_CURLY = re.compile(r"[“„«「]((?:[^“”„«»「」]|“[^“”]*+”)*+)(?:[”“»」]|\Z)")


@dataclass
class Reading:
    """What the reader knows of an answer, and what it notices on its way."""

    labels: Sequence[Label]
    """Those that speech must not carry."""
    speaker: Speaker = "agent"
    faults: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def is_label(self, text: str) -> bool:
        return label_key(text) in self._keys

    @cached_property
    def _keys(self) -> set[str]:
        # "Yes." is speech, whatever the labels are.
        return set(map(label_key, self.labels)) - {"", "yes", "no"}


def read_speech(text: str, reading: Reading, is_marked: bool = False) -> str:
    """`is_marked` says that a heading or a tag came before, so that quotation marks are the form's own."""
    text, is_quoted = text.strip(), False
    for _ in range(MOST_LAYERS):
        before = text
        if not (is_quoted or text.startswith('"""')) and (inner := _unquoted(text, reading, is_marked)) is not None:
            text, is_quoted = inner.strip(), True
        elif (rest := _after_preamble(text, reading)) != text:
            text, is_marked = rest, True
        else:
            text = _without_asides(_before_commentary(text, reading), reading)
            text = _without_layout(text) if text == before and not is_quoted else text
        if text == before:
            break
    if reading.is_label(text) and not text.endswith(("?", "!")):
        reading.faults.append("only_label")
        return ""
    if (
        wrappers.REMARK.match(text)
        or wrappers.MARKUP.match(text)
        or _opens_turn(text)
        or _is_field(text[:LONGEST_LINE])
    ):
        reading.faults.append("not_a_response")
    return "" if wrappers.BLANK.fullmatch(text) else text


def _after_preamble(text: str, reading: Reading) -> str:
    """The text without one thing that introduces the reply, if it has any."""
    line = text.partition("\n")[0]
    leads = (wrappers.TURN[reading.speaker], wrappers.HEADING, wrappers.PRIVATE_NOTE, wrappers.PREAMBLE)
    if lead := next(filter(None, (each.match(text) for each in leads)), None):
        end = lead.end()
        reading.faults += [GUESSED] * bool(lead.groupdict().get("several"))
    elif _is_about_strategy(line, reading.labels):
        end = len(line)
    elif line != text and _is_field(line):
        end = len(line)
        reading.faults.append(GUESSED)  # the field may have more lines
    elif not _is_field(line) and not _opens_turn(line) and (lead := wrappers.TITLE.match(text)):
        end = lead.end()
    elif (lead := wrappers.LIKELY_PREAMBLE.match(text)) and _without_asides(text, Reading(reading.labels)) == text:
        end = lead.end()
        reading.faults.append(GUESSED)
    else:
        return text
    reading.remarks.append(UNWRAPPED)
    return text[end:].strip()


def _before_commentary(text: str, reading: Reading) -> str:
    """The text up to the first note, offer or invented turn."""
    for gap in _BREAK.finditer(text):
        rest = text[gap.end() : gap.end() + LONGEST_LINE]
        if _is_commentary(rest, reading, opens_line="\n" in gap[0]):
            reading.remarks.append(UNWRAPPED)
            kept = text[: gap.start()].strip()
            is_announced = kept.endswith(":")
            reading.faults += [GUESSED] * (is_announced or _may_be_speech(text[gap.end() :], reading))
            return kept
        is_impersonal_note = wrappers.NOTE.match(rest) and not _YOU.search(rest)
        if gap[0].count("\n") > 1 and (is_impersonal_note or wrappers.LIKELY_COMMENTARY.match(rest)):
            reading.remarks.append(UNWRAPPED)
            reading.faults.append(GUESSED)
            return text[: gap.start()].strip()
    return text


def _is_commentary(text: str, reading: Reading, opens_line: bool) -> bool:
    line = text.partition("\n")[0]
    is_aside = wrappers.NOTE.match(line) or line.startswith(("(", "[", "*("))
    if wrappers.REMARK.match(line) or _is_about_strategy(line, reading.labels):
        return True
    if is_aside and wrappers.ABOUT_THE_REPLY.search(line) and not wrappers.STAGE_DIRECTION.match(line):
        return bool(wrappers.NOTE.match(line)) or line.rstrip("*. ").endswith((")", "]"))
    if _opens_turn(line) and not (reading.speaker == "agent" and wrappers.PROFESSION.match(line)):
        return opens_line or line[0].isupper()
    return opens_line and bool(_is_under_label(line, reading) or wrappers.COMMENTARY.match(text))


def _is_under_label(line: str, reading: Reading) -> bool:
    """A list may well go through feelings or topics, as in "- Anger: take a walk"."""
    heading, colon, _ = line.partition(":")
    return bool(colon) and reading.is_label(heading) and not _LISTED.match(line)


def _may_be_speech(cut: str, reading: Reading) -> bool:
    """Whether text that was cut for its heading speaks to the user, or goes on to a question for them."""
    first, last = cut.partition("\n")[0][:LONGEST_LINE], cut.rpartition("\n")[2][-LONGEST_LINE:]
    if _is_under_label(first, reading):
        return bool(_YOU.search(cut))
    is_offer = wrappers.REMARK.match(last) or wrappers.LIKELY_COMMENTARY.match(last)
    return _is_field(first) and not first.endswith(":") and last.endswith("?") and ":" not in last and not is_offer


def _opens_turn(line: str) -> bool:
    return any(each.match(line) for each in wrappers.TURN.values())


def _is_about_strategy(line: str, labels: Sequence[Label]) -> bool:
    heading = _STRATEGY.match(line)
    if not heading or (line.startswith(("(", "[")) and not line.endswith((")", "]"))):
        return False
    return bool(named_label(line[heading.end() :], labels) or wrappers.COMMENTARY.match(line))


def _is_field(line: str) -> bool:
    return bool((heading := wrappers.COMMENTARY.match(line)) and re.match(r"[^:.]{1,25}:", heading[0]))


def _without_asides(text: str, reading: Reading) -> str:
    """Drop stage directions, and a label on either side."""
    kept = wrappers.STAGE_DIRECTION.sub("", text).strip()
    label = _LABEL_BEFORE.match(kept)
    # Before a colon an alias may be speech: "Suggestion: take a walk."
    if label and (reading.is_label(label[3] or "") or Spellings(reading.labels).get(label[1] or label[2] or "")):
        kept = kept[label.end() :].strip() or kept
    if (label := _LABEL_AFTER.search(kept)) and label.start() and reading.is_label(label[1]):
        kept = kept[: label.start()].strip()
    reading.remarks += [UNWRAPPED] * (kept != text)
    return kept


def _without_layout(text: str) -> str:
    layout = next(filter(None, (pattern.fullmatch(text) for pattern in _LAYOUTS)), None)
    return "".join(layout.groups("")).strip() if layout else text


def _unquoted(text: str, reading: Reading, is_marked: bool) -> str | None:
    """The quotation that opens a text, if that is the reply and not a part of it."""
    if curly := _CURLY.match(text):
        inner, rest = curly[1], text[curly.end() :]
    elif not text.startswith('"'):
        return None
    elif (end := next(_closing_marks(text), None)) is None:
        return text[1:] if is_marked or text.count('"') == 1 else None
    else:
        inner, rest = text[1:end], text[end + 1 :]
    if not rest.strip(" \n,.;}`*"):
        return inner
    ends_line, ends_sentence = rest.lstrip(" ,").startswith("\n"), inner.endswith(tuple(".!?"))
    is_comment = _STRATEGY.match(rest) or _is_commentary(rest.strip(), reading, opens_line=True)
    if is_comment or (is_marked and ends_line and '"' not in rest):
        reading.remarks.append(UNWRAPPED)
        return inner
    if is_marked and not curly and not ends_line and text.endswith('"') and text.count('"') % 2:
        return text[1:-1]  # a stray mark within, as in 5" tall
    if rest.startswith("\n\n") or (is_marked and (ends_line or (ends_sentence and re.match(r' [A-Z"]', rest)))):
        reading.faults.append(GUESSED)
        return inner
    return None


def _closing_marks(text: str) -> Iterator[int]:
    """As in the grammar, a mark after a space opens a quotation within the speech, and any other closes the speech."""
    is_within = False
    for mark in re.finditer('"', text[1:]):
        at = mark.end()
        opens = (at == 1 or text[at - 1] in " \n([—") and text[at + 1 : at + 2] not in ("", "\n")
        if is_within or opens:
            is_within = not is_within
        else:
            yield at
