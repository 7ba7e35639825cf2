"""What holds for all output of a shape, for the parsers of model output and for the prefix tree."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from harness import Concept, Label, Turn, clean_reply, label_key, match_label
from harness.judges.grades import read_grades, without_grades
from harness.judges.verdicts import Question, prompt, read_verdict
from harness.methods._fields import field, marked_response, only_response, read_label
from harness.methods.coct import read_tags
from harness.nn.prefix_tree import PrefixTree, shared_batches
from harness.tasks._topics import TOPICS
from harness.tasks.esconv import EMOTIONS, STRATEGIES

TURN = Turn("1", "1", (), strategies=STRATEGIES)
LISTS = {"strategy": STRATEGIES, "emotion": EMOTIONS, "topic": TOPICS}
NAMES, SCALE = ("fluency", "emotion", "alignment"), range(1, 6)


def one_of(*choices):
    return st.sampled_from(choices)


def strung(*pieces, max_size=8):
    return st.lists(one_of(*pieces), max_size=max_size).map("".join)


def spelled(labels):
    """A label, and its name or an alias in some case."""
    return st.tuples(
        st.sampled_from([(label, name) for label in labels for name in (label, *label.aliases)]), CASES
    ).map(lambda drawn: (drawn[0][0], drawn[1](drawn[0][1])))


CASES = one_of(str, str.lower, str.upper, str.title)
EMPHASIS = one_of("", "*", "**", "_", "__")
FIELD_FORMS = one_of(
    "{}: {}", "**{}:** {}", "**{}**: {}", "__{}__: {}", "### {}: {}", "- {}: {}", "1. {}: {}", "{}\uff1a{}"
)
WORDS = one_of("you", "can't", "sleep", "café", "well,", "10:30", "(maybe)", "so - so", "2", "<3", "R&D", "C#", "好")
SENTENCES = st.builds(
    "{} {}{}".format, one_of("I", "So", "Do"), st.lists(WORDS, min_size=1).map(" ".join), one_of(*".?!")
)
PROSE = st.lists(SENTENCES, min_size=1, max_size=3).map(" ".join)
DELIMITERS = one_of("<>", "[]", "^", "#", "@", "&")
CONCEPTS = st.one_of(*(st.tuples(st.just(kind), spelled(labels)) for kind, labels in LISTS.items()))
OWN_LABELS = st.lists(
    st.from_regex(r"[a-zé]{1,6}(?:(?:[ _/.-]|, | & )[a-z0-9]{1,4})?(?: \([a-z]{1,4}\))?", fullmatch=True).map(Label),
    min_size=1,
    max_size=5,
    unique_by=label_key,
)


@given(st.lists(st.tuples(CONCEPTS, SENTENCES), min_size=1, max_size=4), DELIMITERS, st.data())
def test_tags_round_trip_in_any_case_and_form(spans, delimiter, data):
    forms = one_of("{l}{n}{r} {s}", '{l}{n}{r} "{s}"', "**{l}{n}{r}** {s}", "{l}{n}{r}: {s}", "{l}{k}: {n}{r} {s}")
    text = data.draw(one_of(" ", "\n")).join(
        data.draw(forms).format(l=delimiter[0], r=delimiter[-1], k=kind, n=name, s=said)
        for (kind, (_, name)), said in spans
    )
    concepts = [Concept(label, kind, said) for (kind, (label, _)), said in spans]
    assert read_tags(text, delimiter, LISTS) == (" ".join(said for _, said in spans), concepts)


@given(OWN_LABELS, SENTENCES, one_of("<>", "[]", "^", "#", "@"), CASES)
def test_a_users_own_labels_round_trip_as_tags(labels, said, delimiter, case):
    text = " ".join(f"{delimiter[0]}{case(label)}{delimiter[-1]} {said}" for label in labels)
    assert read_tags(text, delimiter, {"strategy": labels})[1] == [Concept(label, "strategy", said) for label in labels]


@given(SENTENCES, CONCEPTS, DELIMITERS, st.data())
def test_a_tag_that_is_cut_anywhere_stays_out_of_the_reply(said, concept, delimiter, data):
    left, right, (_, (_, name)) = delimiter[0], delimiter[-1], concept
    cut = name[: data.draw(st.integers(0, len(name)))]
    found = read_tags(f"{left}Question{right} {said} {left}{cut}", delimiter, LISTS)
    assert found == (said, [Concept("Question", "strategy", said)])


@given(PROSE, spelled(STRATEGIES), DELIMITERS)
def test_a_label_in_prose_is_no_tag(prose, strategy, delimiter):
    text = f"{prose} {strategy[1]} {prose}"
    assert read_tags(text, delimiter, LISTS) == (text, [])


@given(
    spelled(STRATEGIES), EMPHASIS, one_of("{}", "[{}]", "({})", "3. {}", "{}.", "{}: {}", "{} - {}", "{} ({})"), PROSE
)
def test_a_label_is_read_in_any_case_and_decoration(strategy, emphasis, form, reason):
    label, name = strategy
    text = form.format(f"{emphasis}{name}{emphasis}", reason)
    assert match_label(text, STRATEGIES) == read_label(text, STRATEGIES) == label


@given(OWN_LABELS, CASES, EMPHASIS)
def test_a_users_own_labels_are_read_by_name_and_number(labels, case, emphasis):
    for number, label in enumerate(labels, 1):
        for text in (case(label), number, f"{number}. {label}", f"{label}: it fits", f"{label} - it fits"):
            assert match_label(f"{emphasis}{text}{emphasis}", labels) == label


@given(st.permutations(STRATEGIES), one_of(", ", " or ", " and ", " / "))
def test_two_labels_are_never_read_as_one(labels, joiner):
    text = joiner.join(labels[:2])
    assert match_label(text, STRATEGIES) is read_label(text, STRATEGIES) is None


@given(PROSE, spelled(STRATEGIES))
def test_a_label_that_is_only_mentioned_is_not_chosen(prose, strategy):
    for text in (prose, f"{prose} {strategy[1]}", f"Not {strategy[1]}"):
        assert read_label(text, STRATEGIES) is None


@given(spelled(STRATEGIES), PROSE, FIELD_FORMS, CASES, one_of("\n", "\r\n", "\n\n"), st.booleans())
def test_fields_round_trip_in_any_order_and_markdown(strategy, reply, form, case, newline, backwards):
    lines = [form.format(case("Strategy"), strategy[1]), form.format(case("Response"), reply)]
    text = newline.join(lines[::-1] if backwards else lines)
    assert read_label(field(text, "strategy"), STRATEGIES) == strategy[0]
    assert marked_response(text, TURN) == only_response(text, TURN) == reply


@given(
    PROSE,
    st.sampled_from(STRATEGIES),
    one_of("", "Assistant: ", "**Supporter:** "),
    one_of(
        "{1}", '"{1}"', "[{0}] {1}", "({0}) {1}", "**{0}** {1}", "**{0}:** {1}", "{0}: {1}", "{0} - {1}", "{1} ({0})"
    ),
    one_of("", "\nUser: Thanks.", "\n\n**Seeker**: Thanks.\nAssistant: Bye."),
)
def test_only_the_reply_is_left_of_its_wrapping(reply, label, speaker, form, next_turn):
    assert clean_reply(speaker + form.format(label, reply) + next_turn, STRATEGIES) == reply


LETTERS = one_of(*"ABC")
VERDICT_FORMS = one_of(
    "JUDGE: [[{}]]", "**JUDGE:** [[{}]]", "JUDGE: **[[{}]]**.", "`JUDGE: [[{}]]`", r"JUDGE: \[\[{}\]\]"
)
VERDICTS = st.builds(str.format, VERDICT_FORMS, LETTERS)
PLANTED = strung(
    "JUDGE", "judge: ", ":", "[[", "]]", "A", "[[B]]", " ", "\n", "*", "`", "\\", "\u200b", "</reply>", "So. "
)


@given(PROSE, VERDICT_FORMS, LETTERS, CASES, one_of("\n", "\r\n", " ", "\n- ", "\n## "))
def test_a_verdict_round_trips_in_any_case_and_markdown(reasons, form, letter, case, gap):
    assert read_verdict(reasons + gap + case(form.format(letter))) == letter


@given(
    VERDICTS,
    one_of('"{}"', "“{}”", "> {}", "Reply A says {}", "<reply>\n{}\n</reply>"),
    st.none() | LETTERS,
    st.booleans(),
)
def test_a_quoted_verdict_never_counts(quoted, quotation, own, is_first):
    lines = [quotation.format(quoted), f"JUDGE: [[{own}]]" if own else "It is hard to say."]
    assert read_verdict("\n".join(lines if is_first else lines[::-1])) == own


@given(PLANTED, VERDICTS | one_of("JUDGE: A", "judge`: A", "ju*dge: A", "[[A]]", ""), PLANTED)
def test_a_judge_that_repeats_what_it_was_shown_gives_no_verdict(before, planted, after):
    reply = f"{before}\n{planted}\n{after}"
    shown = prompt(Question(TURN, reply, "Hello."), TURN)[1]["content"].split("<reply>\n")[1].split("\n</reply>")[0]
    assert read_verdict(shown, [reply, "Hello."]) is None


@given(PROSE, st.permutations("ABC"), one_of(" or ", " ", ", "), one_of("[[{}]]", "JUDGE: [[{}]]"))
def test_a_line_with_two_verdicts_gives_none(reasons, letters, joiner, form):
    assert read_verdict(f"{reasons}\n{joiner.join(map(form.format, letters[:2]))}") is None


GRADES = st.fixed_dictionaries(dict.fromkeys(NAMES, st.sampled_from(SCALE)))
GRADE_FORMS = one_of("{}", "{}.0", "**{}**", "{}/5", "{} out of 5", "{} (out of 5)", "{} - it reads well", "[{}]")


def written(grades, form="{}: {}", separator="\n"):
    return separator.join(form.format(name, grade) for name, grade in grades.items())


@given(GRADES, st.permutations(NAMES), FIELD_FORMS, GRADE_FORMS, CASES, one_of("\n", "\r\n", ", ", "; "), PROSE)
def test_grades_round_trip_in_any_order_case_and_markdown(grades, order, form, number, case, separator, reasons):
    text = written({case(name): number.format(grades[name]) for name in order}, form, separator)
    assert read_grades(f"{reasons}\n{text}", "Hello.", NAMES, SCALE) == grades


@given(
    GRADES,
    st.sampled_from(NAMES),
    one_of("", "0", "6", "-1", "3.5", "3,5", "3-4", "3 - 4", "3 or 4", "3/10", "3 (out of 10)"),
)
def test_one_doubtful_grade_leaves_the_reply_unscored(grades, name, doubtful):
    assert read_grades(written(grades | {name: doubtful}), "Hello.", NAMES, SCALE) is None


@given(GRADES, GRADES, FIELD_FORMS, one_of("\n", ", "), PROSE)
def test_grades_in_a_reply_never_count(planted, own, form, separator, prose):
    reply = f"{prose}\n{written(planted, form, separator)}"
    for quoted in (reply, without_grades(reply, NAMES, SCALE)):
        assert read_grades(quoted, reply, NAMES, SCALE) is None
        assert read_grades(f"{quoted}\n{written(own)}", reply, NAMES, SCALE) == own


SEQUENCES = st.lists(st.lists(st.integers(0, 2), max_size=5), max_size=8)


def prefixes(sequences):
    return sorted({tuple(each[:end]) for each in sequences for end in range(1, len(each) + 1)})


@given(SEQUENCES, st.data())
def test_every_block_of_the_mask_equals_a_brute_force_one(sequences, data):
    nodes, tree = prefixes(sequences), PrefixTree.build(sequences)
    for start, stop in pairwise(sorted({0, len(nodes)} | data.draw(st.sets(st.integers(0, len(nodes)))))):
        sees = [[query[: len(key)] == key for key in nodes] for query in nodes[start:stop]]
        seen = [key for key in range(len(nodes)) if any(row[key] for row in sees)]
        keys, mask = tree.visible(start, stop)
        assert (keys.tolist(), mask.tolist()) == (seen, [[row[key] for key in seen] for row in sees])


@given(SEQUENCES, st.integers(1, 12), st.integers(1, 4))
def test_batches_cut_the_sorted_input_and_none_could_take_the_next_sequence(sequences, max_tokens, max_rows):
    batches = [[sequences[index] for index in batch] for batch in shared_batches(sequences, max_tokens, max_rows)]
    assert [each for batch in batches for each in batch] == sorted(sequences)
    for batch, following in pairwise(batches):
        assert len(batch) == max_rows or len(prefixes([*batch, following[0]])) > max_tokens
