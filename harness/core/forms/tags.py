"""Split tagged speech into its spans."""

import re
from collections.abc import Mapping

from harness.core.forms.fields import Spans, Tagged
from harness.core.forms.speech import UNWRAPPED, Reading, read_speech
from harness.core.parsing import Spellings, label_key
from harness.core.records import Concept

_KINDS = "(?:emotion|strategy|topic|concept|tag)"
# While the whole answer is unwrapped, a word holds each tag's place: T and a character from Unicode's private plane.
_FIRST_PLACE, _MOST_TAGS = 0xF0000, 0xFFFE
_PLACE = re.compile("T([\U000f0000-\U000ffffd])")


def read_spans(field: Spans, value: object, reading: Reading) -> Tagged:
    """`value` is text, or JSON under the form's schema."""
    names = Spellings([label for each in field.tags.values() for label in each])
    lead, spans = _split(field, value, names, reading) if isinstance(value, str) else ("", _in_json(value))
    said = [" ".join(read_speech(text, reading, is_marked=True).removeprefix("...").split()) for _, text in spans]
    concepts = tuple(_concept(field, tag, text, names) for (tag, _), text in zip(spans, said, strict=True))
    text = " ".join(filter(None, [lead, *said]))
    if not concepts:
        reading.faults.append("untagged")
    elif field.required and all(each.type != field.required for each in concepts):
        reading.faults.append(f"no_{field.required}_tag")
    return Tagged(text, concepts)


def _concept(field: Spans, tag: str, text: str, names: Spellings) -> Concept:
    for spelling in (tag, names.get(tag)):
        if kinds := [kind for kind, labels in field.tags.items() if spelling in labels]:
            return Concept(str(spelling), field.required if field.required in kinds else kinds[0], text)
    return Concept(tag.strip(), "unknown" if field.tags else "free", text)


def _in_json(value: object) -> list[tuple[str, str]]:
    if isinstance(value, Mapping):
        keyed = {label_key(key): each for key, each in value.items()}
        if isinstance(keyed.get("tag"), str):
            return [(keyed["tag"].strip("<>[]"), keyed["text"])] if isinstance(keyed.get("text"), str) else []
        value = list(value.values())
    return [span for each in value for span in _in_json(each)] if isinstance(value, list) else []


def _split(field: Spans, text: str, names: Spellings, reading: Reading) -> tuple[str, list[tuple[str, str]]]:
    """The text before the first tag, then each tag with the text up to the next."""
    left, right = re.escape(field.delimiter[0]), re.escape(field.delimiter[-1])
    # A user's own labels may hold digits or underscores, which other tags may not.
    listed = "".join(f"|{re.escape(label)}" for each in field.tags.values() for label in each)
    body = rf"[^\W\d_](?:[^\W\d_]|[ {'' if field.delimiter == '&' else '&'}-]){{0,39}}{listed}"
    # Not after a Latin letter, as in an address; scripts without spaces put a tag straight after a word.
    tag = re.compile(
        rf"(?:^ *(?:\d\d?[.)]|[-*•]) )?(?:\*\*|`)?(?<![a-z0-9]){left}({body}){right}:?(?:(?:\*\*|`):?(?!\w))?",
        re.IGNORECASE | re.MULTILINE,
    )
    text = re.sub(rf"{left}/(?:{body}){right}", " ", _as_plain_tags(field, text, names), flags=re.IGNORECASE)
    text = _without_cut_tag(field, text.strip(), names)
    tags: list[str] = []
    is_quoted, seen = False, 0

    def place(each: re.Match[str]) -> str:
        nonlocal is_quoted, seen
        between, seen = each.string[seen : each.start()], each.start()
        is_quoted = (is_quoted and "\n" not in between) != bool(between.rpartition("\n")[2].count('"') % 2)
        if is_quoted and tags and not names.get(each[1]):  # within the speech's quotation marks, <b> is speech
            return each[0]
        tags.append(each[1])
        return f"T{chr(_FIRST_PLACE + len(tags) - 1)}"

    lead, *rest = _PLACE.split(read_speech(tag.sub(place, _PLACE.sub("", text), count=_MOST_TAGS), reading))
    spans = [(tags[ord(at) - _FIRST_PLACE], _balanced(said)) for at, said in zip(rest[::2], rest[1::2], strict=True)]
    # Speech before the first tag runs on into it, or at least is quoted if the rest is.
    if spans and "\n" in lead and (lead.rstrip().endswith(":") or ('"' not in lead and spans[0][1].startswith('"'))):
        reading.remarks.append(UNWRAPPED)
        return "", spans
    return read_speech(_balanced(lead), reading) if spans else lead, spans


def _balanced(span: str) -> str:
    """Without the closing mark of a quotation or of bold type that began before the tag."""
    span = span.strip()
    return span.removesuffix('"') if span.count('"') == 1 else span.removesuffix("**" * (span.count("**") == 1))


def _without_cut_tag(field: Spans, text: str, names: Spellings) -> str:
    """The token limit may fall within a tag."""
    left = re.escape(field.delimiter[0])
    if len(field.delimiter) == 2:
        return re.sub(rf"(?<!\A){left}(?:/?[^\W\d_][\w &-]{{0,39}}|/)?\Z", "", text)
    cut = re.search(rf"(\s){left}(\w[\w -]{{0,39}}|)\Z", text)
    is_tag = cut and (cut[1] == "\n" or any(name.startswith(label_key(cut[2])) for name in names.by_key))
    return text[: cut.start()] if cut and is_tag else text


def _as_plain_tags(field: Spans, text: str, names: Spellings) -> str:
    """Respell `<strategy: A>`, `<strategy>A</strategy>`, `<strategy> A "…"` and `<A, B>`, where A and B are listed."""
    left, right, words = re.escape(field.delimiter[0]), re.escape(field.delimiter[-1]), r"(\w[\w ,&-]{0,99}?)"

    def respelled(tag: re.Match[str]) -> str:
        parts = [tag[1]] if names.get(tag[1]) else [part.strip() for part in tag[1].split(",")]
        plain = "".join(f"{field.delimiter[0]}{part}{field.delimiter[-1]}" for part in parts)
        return plain if all(map(names.get, parts)) else tag[0]

    for form in (
        rf"{left}(?:{_KINDS}: *+)?{words}{right}",
        rf'{left}{_KINDS}{right} *+{words}(?=:? *+(?:["“]|{left}/))',
    ):
        text = re.sub(form, respelled, text, flags=re.IGNORECASE)
    return text
