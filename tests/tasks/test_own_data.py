"""`--task FILE`. The dialogues here are model-written."""

import datetime
import json
from pathlib import Path

import pytest

import harness
from harness import DataError
from harness.testing import ScriptedModel, answer
from tests.support.corpora import EXPECTED, HEADER, ROWS, foreign, save, turns
from tests.support.helpers import load_task, write_lines


def chats(make=lambda role, text, strategy: {"role": role, "content": text, "strategy": strategy}, key="messages"):
    return [{"id": id, key: [make(*row[1:]) for row in ROWS if row[0] == id]} for id in (1, 2)]


def renamed(user, agent):
    return [[id, user if speaker == "user" else agent, *rest] for id, speaker, *rest in ROWS]


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.csv", {}),
        ("a.CSV", {"separator": ";", "newline": "\r\n", "encoding": "utf-8-sig"}),
        ("a.tsv", {"separator": "\t"}),
        ("a.xlsx", {}),
    ],
)
@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *ROWS],
        [
            ["Help desk chats, March"],
            [],
            ["Dialogue ID", " Speaker", "TEXT", "Strategy"],
            *ROWS[:4],
            [""] * 4,
            *ROWS[4:],
        ],
        [HEADER, *([id if at in (0, 4) else "", *rest] for at, (id, *rest) in enumerate(ROWS))],
        [HEADER, *ROWS[:5], [*ROWS[5][:3], "ask "]],
    ],
    ids=["clean", "title and gaps", "id on the first row only", "label in another case"],
)
def test_a_table_as_people_save_it(name, how, rows):
    assert turns(save(name, rows, **how)) == EXPECTED


def test_chat_jsonl_and_esconvs_layout():
    assert turns(write_lines(Path("a.jsonl"), chats())) == EXPECTED
    nested = chats(
        lambda role, text, label: {"speaker": role, "content": text, "annotation": {"strategy": label}}, "dialog"
    )
    Path("a.json").write_text(json.dumps(nested, indent=2).replace("\n", "\r\n"), "utf-8-sig")
    assert turns("a.json") == EXPECTED


def test_a_system_message_is_the_agents_goal():
    first, second = chats()
    first["messages"].insert(0, {"role": "system", "content": "Be brief."})
    path = write_lines(Path("a.jsonl"), [first, second])
    assert turns(path) == EXPECTED
    assert [example.turn.goal for example in load_task("a.jsonl").examples("test")] == ["Be brief.", "Be brief.", None]


@pytest.mark.parametrize("names", ["Seeker SUPPORTER", "usr sys", "speaker Listener", "USER SYSTEM"])
def test_common_role_names(names):
    assert turns(save("a.csv", [HEADER, *renamed(*names.split())])) == EXPECTED


def test_other_role_names_are_mapped_as_the_message_says(cli):
    save("a.csv", [HEADER, *renamed("Caller", "Dr. B")])
    outcome = cli("data export a.csv")
    assert outcome.status == 2
    assert all(part in outcome.err for part in ("a.csv, line 2", "task.roles.Caller=PART", "task.roles.Dr. B=PART"))
    mapped = cli("data export a.csv --set task.roles.caller=user --set", "task.roles.Dr. B=agent")
    assert len(mapped.out.splitlines()) == 3


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HEADER, ROWS[0], [1, "assistant", "", "Ask"]], "line 3 has no text"),
        ([HEADER, ROWS[0], [1, "", "Why?", "Ask"]], "line 3 has no speaker"),
        ([HEADER, ROWS[0], [1, "assistant", "Why", "now?", "Ask"]], "line 3 has more cells"),
        ([HEADER, *ROWS, ROWS[0]], "line 8 repeats the dialogue id '1'"),
        ([HEADER[1:], *(row[1:] for row in ROWS)], "no 'dialogue_id' column"),
        (ROWS, "no header row"),
        ([HEADER, ROWS[0]], "No speaker in a.csv is the agent"),
        ([[*HEADER, "split"], *([*row, "exam"] for row in ROWS)], "line 2: the split 'exam'"),
        ([[*HEADER, "turn"], *([*row, at % 2] for at, row in enumerate(ROWS[:4]))], "line 4 is an earlier turn"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_row_is_named_before_any_model_loads(cli, rows, message):
    outcome = cli("run --method direct --model no/such-model --task", save("a.csv", rows))
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert "a.csv" in outcome.err
    assert message in outcome.err


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('1,user,"Hi,\n1,bot,Why?,Ask\n1,user,So.",', "line 2 opens a quotation"),
        ("1,user,Hello, I need help.\n1,bot,Why?,Ask", "line 2 seems to have a sentence that runs over two cells"),
        ("1,user,Hi,\n1,system,Why?,Ask\n1,user,So.,\n1,bot,Oh.,Ask", "line 3: 'system' speaks in the middle"),
    ],
)
def test_a_slip_that_would_lose_text_is_named(cli, rows, message):
    Path("a.csv").write_text(f"{','.join(HEADER)}\n{rows}")
    assert message in cli("data export a.csv").err


@pytest.mark.parametrize("texts", [('"Fine" I said', "Why?"), ('"Fine', 'Why?"')])
def test_quotation_marks_in_plain_tab_separated_text_are_text(texts):
    Path("a.tsv").write_text("\t".join(HEADER) + "\n1\tuser\t{}\t\n1\tbot\t{}\tAsk\n".format(*texts))
    assert turns("a.tsv") == [("1:1", *texts, "Ask")]


def test_bad_json_lines_and_workbook_cells_are_named():
    Path("a.jsonl").write_text(json.dumps(chats()[0]) + '\n\n{"messages": [\n')
    with pytest.raises(DataError, match=r"a\.jsonl, line 3 is not a whole JSON"):
        turns("a.jsonl")
    with pytest.raises(DataError, match=r"a\.xlsx, sheet 'Sheet', row 3: the text is stored as a date"):
        turns(save("a.xlsx", [HEADER, ROWS[0], [1, "assistant", datetime.time(12, 30)]]))
    Path("b.xlsx").write_text("not a workbook")
    with pytest.raises(DataError, match="not a readable XLSX"):
        turns("b.xlsx")


def test_another_encoding_must_be_named():
    save("a.csv", [HEADER, *ROWS], encoding="cp1252")
    with pytest.raises(DataError, match=r"task\.encoding"):
        turns("a.csv")
    assert turns("a.csv", encoding="cp1252") == EXPECTED


def test_own_strategies_and_their_definitions_reach_the_prompt_and_the_score():
    save("a.csv", [HEADER, *ROWS])
    model = ScriptedModel("Strategy: ask\nResponse: Why?")
    defined = {"task.strategies.Ask": "FIND OUT MORE", "task.strategies.Give advice": "propose a step"}
    result = harness.run(method="direct", task="a.csv", model=model, judge="none", set=defined)
    assert result.metrics["accuracy"].value == pytest.approx(200 / 3)
    assert "Ask (FIND OUT MORE)" in model.prompts[0]
    assert str(Path.cwd()) not in (result.folder / "config.json").read_text()
    with pytest.raises(DataError, match=r"line 5: the strategy 'Give advice' is not in task\.strategies"):
        turns("a.csv", strategies=["Ask"])


@pytest.mark.parametrize("method", ["direct", "direct-refine", "self-refine", "ecot", "fsm", "coct"])
def test_a_corpus_without_labels_has_no_strategy(method):
    save("a.csv", [row[:3] for row in (HEADER, *ROWS)])
    sample = answer(method, "Hello.", model=ScriptedModel("Response: Hi."), task="a.csv")
    assert (sample.strategy, sample.response) == (None, "Hi.")


def test_a_file_without_splits_is_split_by_dialogue_on_request(cli):
    save("a.csv", [HEADER, *([id, row[1], f"{row[2]} ({id})"] for id in range(20) for row in ROWS[:2])])
    outcome = cli("run --method tosca --task a.csv")
    assert (outcome.status, "task.holdout" in outcome.err) == (2, True)
    splits = load_task("a.csv", holdout=0.25).corpus.splits
    assert {name: len(dialogues) for name, dialogues in splits.items()} == {"train": 13, "validation": 2, "test": 5}


def test_a_files_own_splits_are_kept():
    save("a.csv", [[*HEADER, "Split"], *([*row, "Dev" if row[0] == 1 else "TEST"] for row in ROWS)])
    assert turns("a.csv") == EXPECTED[2:]
    assert len(load_task("a.csv").examples("validation")) == 2


CHINESE = ["我今天很难过", "发生了什么事", "我的猫走丢了", "你找过邻居吗"]
GERMAN = ["Ich fühle mich heute müde", "Schläfst du genügend Stunden", "Leider schlafe ich wenig", "Früh üben hilft"]


@pytest.mark.parametrize("texts", [CHINESE, GERMAN])
def test_another_language_is_never_scored_as_english(cli, texts):
    outcome = cli("run --method constant --judge none --task", foreign(texts))
    assert (outcome.status, "task.language" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("texts", "language", "name", "reply", "rouge", "length"),
    [
        (CHINESE, "zh-CN", "Chinese", "发生了啥", 2 * (3 / 4) * (3 / 6) / (3 / 4 + 3 / 6), 4),
        (GERMAN, "german", "German", "Schläfst du gut", 2 * (2 / 3) * (2 / 4) / (2 / 3 + 2 / 4), 3),
    ],
)
def test_a_named_language_gets_its_own_tokens(texts, language, name, reply, rouge, length):
    model = ScriptedModel(reply)
    settings = {"task.language": language}
    result = harness.run(method="direct", task=foreign(texts[:2]), model=model, judge="none", set=settings)
    assert result.metrics["rouge_l/sentence"].value == pytest.approx(100 * rouge)
    assert result.metrics["length"].value == length
    assert result.metrics["bleu2"].value > 10
    assert "lang:" in result.metrics["bleu2"].signature
    assert name in model.prompts[0]


@pytest.mark.pretrained
def test_the_local_judge_declines_another_language(cli):
    flags = f"--task {foreign(GERMAN)} --set task.language=de"
    satisfaction = cli(f"run --method previous --json {flags}").json["metrics"]["satisfaction"]
    assert (satisfaction["value"], "english_only" in satisfaction["flags"]) == (None, True)
    assert "does not read German" in cli(f"run --method tosca {flags}").err


def test_ids_and_turns_as_pandas_or_a_wide_keyboard_writes_them():
    assert turns(write_lines(Path("a.jsonl"), [chat | {"id": float(chat["id"])} for chat in chats()])) == EXPECTED
    assert turns(save("a.csv", [HEADER, ROWS[0], ["\uff11", *ROWS[1][1:]], *ROWS[2:]])) == EXPECTED
    numbered = [[*row, float(at)] for at, row in enumerate(ROWS)]
    assert turns(save("a.csv", [[*HEADER, "turn"], *(numbered[at] for at in (3, 5, 0, 2, 4, 1))])) == EXPECTED


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_spreadsheets_error_is_never_taken_for_text(name):
    assert turns(save(name, [[*HEADER, "notes", "turn"], *([*row, "#N/A", "#REF!"] for row in ROWS)])) == EXPECTED
    with pytest.raises(DataError, match=r"3: the text is the spreadsheet error #NAME\?"):
        turns(save(name, [HEADER, ROWS[0], [1, "assistant", "#NAME?", "Ask"]]))


def test_half_an_emoji_is_marked_so_that_a_tokeniser_can_take_it():
    cut = chats(lambda role, text, _: {"role": role, "content": f"{text}\ud83d"})
    assert turns(write_lines(Path("a.jsonl"), cut))[0][2] == f"{ROWS[1][2]}\ufffd"
