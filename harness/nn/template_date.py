"""One date for every chat template. Some print today's, which would change every prompt overnight."""

from datetime import datetime
from functools import cache
from typing import Any

TEMPLATE_DATE = datetime(2024, 7, 26)
# transformers passes only plain data to a template, so its clock is replaced by a macro of the same name.
_CLOCK = (
    "{% macro strftime_now(format) %}{% set date = namespace(text=format) %}"
    "{% for code, value in date_codes.items() %}{% set date.text = date.text.replace(code, value) %}{% endfor %}"
    "{{ date.text }}{% endmacro %}{{ '' }}"
)


def with_pinned_clock(template: str) -> str:
    """The template, with `strftime_now` reading the variable `date_codes`."""
    return _CLOCK + template if "strftime_now" in template else template


def date_variables() -> dict[str, Any]:
    return {"date_string": f"{TEMPLATE_DATE:%d %b %Y}", "date_codes": date_codes(TEMPLATE_DATE)}


@cache
def date_codes(day: datetime) -> dict[str, str]:
    """What each of strftime's codes stands for on that day."""
    unpadded = {"%-d": str(day.day), "%-m": str(day.month)}
    return unpadded | {f"%{code}": day.strftime(f"%{code}") for code in "aAbBcdDeFHIjmMpSTuwxXyYzZ"}
