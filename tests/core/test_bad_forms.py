"""A mistake in declaring a form is named, and never becomes a fallback of the model's."""

import pytest

from harness import Form, Number, OneOf, Repeat, Spans, Speech, Text


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: Form(), "needs a field"),
        (lambda: Form(response=Speech), r"Write response=Speech\("),
        (lambda: Form(response=str), "must be a OneOf"),
        (lambda: Form(values=Text()), "cannot be called 'values'"),
        (lambda: Form(plan=Text(), other=Text(heading="PLAN")), "must differ"),
        (lambda: Form(plan=Text(heading="Plan:")), "no colon"),
        (lambda: Form(plan=Text(), response=Speech()).write(plan="Listen."), "value for 'response'"),
        (lambda: Form(response=Speech()).read("Hello.").text, "no field 'text'. It has response"),
        (lambda: OneOf("yes"), "list of names"),
        (lambda: OneOf(None), "list of names"),
        (lambda: OneOf({"yes", "no"}), "list of names"),
        (lambda: OneOf(iter(["yes", "no"])), "list of names"),
        (lambda: Number(5, 1), "lowest and then the highest"),
        (lambda: Text("the plan"), "most words"),
        (lambda: Speech(speaker="seller"), "'agent' or 'user'"),
        (lambda: Repeat(Text(), 3, 2), "fewest and the most"),
        (lambda: Repeat(OneOf([])), "needs labels"),
        (lambda: Spans(["joy"]), "each kind's labels"),
    ],
)
def test_a_bad_form_is_refused_with_its_cause(declare, words):
    with pytest.raises((TypeError, ValueError, AttributeError), match=words):
        declare()
