"""The site in real Chromium, from file://. Any console error or outside request fails the test."""

import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import harness
from harness.core.hashing import derive_seed
from harness.judges.reward import REWARDS
from harness.leaderboard.boards import build_boards
from harness.leaderboard.cells import number, p_text
from harness.leaderboard.entries import find_runs
from harness.leaderboard.site.build import build_site
from harness.runs.results.caveats import CHOICE_NOTE
from tests.support.goals import ACTS, converse, fill
from tests.support.helpers import ROOT, load_task, write_lines
from tests.support.runs import as_trained_on, prefers_longer, run, saying
from tests.support.scripted import prompt_of, script

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
SCRIPT = "</script><script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'>"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("board"))
        patch.setenv("HARNESS_CACHE", str(folder / "cache"))
        run("varied", judge="vowels")
        run("tagged", "<Question> What happened? <sadness> That is hard. <sports> Go for a run.", method="coct")
        saying("hostile", f"Hello {SCRIPT}")
        run("named", name=SCRIPT, method="csim")
        trained = saying("trained", "zzz").folder
        as_trained_on(trained, "vowels")
        config = trained / "config.json"
        notes = [
            "Training beat its start: so it says.",
            CHOICE_NOTE.format(unit="iteration", step=2, total=3, how="best"),
        ]
        stored = json.loads(config.read_text())
        stored["settings"]["train"], stored["provenance"]["notes"] = {"iterations": 3}, notes
        config.write_text(json.dumps(stored))
        (trained / "train").mkdir()
        steps = [{"step": at, "reward": at, "validation_reward": at % 3, "kl": -1.23e-8 * at} for at in (1, 2, 3)]
        write_lines(trained / "train/log.jsonl", [{"step": 0, "validation_reward": 0.5}, *steps])
        played = {"id": "0:1", "history": [{"speaker": "user", "text": "Hi."}], "strategy": None, "ending": None}
        rollouts = [
            played | {"iteration": at, "response": f"{SCRIPT} {at} {paid}", "reward": paid, "flags": []}
            for at in (1, 2, 3)
            for paid in (None, -1, 4)
        ]
        write_lines(trained / "train/rollouts.jsonl", rollouts)
        for name in ("talks", "chats"):
            run(
                name,
                simulator=script("user", "Go on."),
                limit=2,
                set={"task.simulate": True, "task.simulator.max_turns": 2},
            )
        judge = script("judge", lambda request: f"{SCRIPT}\n{prefers_longer(request)}")
        for a, b in (("hostile", "runs/varied"), ("varied", "reference"), ("talks", "runs/chats")):
            harness.compare(f"runs/{a}", b, judge=judge)
        entries, skipped = find_runs([Path("runs")])
        build_site(build_boards(entries, None), entries, skipped, Path("site"), True, [])
    return folder / "site"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def page(built, browser):
    page, faults = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.set_default_timeout(15_000)
    page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on(
        "request",
        lambda request: (
            request.url.startswith(("file:", "data:", "blob:", "http://127.0.0.1:")) or faults.append(request.url)
        ),
    )
    page.goto((built / "index.html").as_uri())
    yield page
    assert page.evaluate("window.hacked") is None
    page.close()
    assert faults == []


def names(page):
    rows = page.locator(".ranking").first.locator("tbody tr:visible th")
    return rows.evaluate_all("cells => cells.map(cell => cell.dataset.value)")


def column(page, key):
    return page.locator(".ranking").first.evaluate(
        """(table, key) => {
            const at = [...table.rows[0].cells].findIndex(cell => cell.dataset.key === key);
            const values = [...table.tBodies[0].rows].map(row => row.cells[at].dataset.value);
            return values.map(value => value ? +value : null);
        }""",
        key,
    )


def open_first_call(page):
    page.locator(".dialogue > summary").first.click()
    page.locator(".call > summary").first.click()


def test_sorting_by_mouse_and_by_keyboard(page):
    def is_sorted(key, descending):
        """The run whose answers fell back takes no rank, and comes last."""
        ranked = column(page, key)[:-1]
        return names(page)[-1] == SCRIPT and ranked == sorted(ranked, reverse=descending)

    assert is_sorted("m:win_rate", True)
    expect(page.locator(".finding").first).to_contain_text("with a mean win rate of")
    page.get_by_role("button", name="R-L ↑").first.click()
    assert is_sorted("m:rouge_l", True)
    ranks = page.locator(".ranking").first.locator("tbody td:first-child b").all_inner_texts()
    assert (ranks[0], ranks[-3:]) == ("1", ["5", "5", "–"]), "the two that score nothing share the last rank"
    chosen = page.locator(".ranking").first.locator("td.chosen b")
    expect(chosen.first).to_have_css("font-weight", "700")
    expect(chosen.last).to_have_css("font-weight", "500")
    page.keyboard.press("Enter")
    assert is_sorted("m:rouge_l", False)
    expect(page.locator("[aria-sort=ascending]")).to_have_text("R-L ↑")
    page.get_by_role("button", name="Tokens").first.click()
    assert column(page, "tokens")[:5] == sorted(column(page, "tokens")[:5])
    assert column(page, "tokens")[5:] == [None, None]


def test_filters_keep_the_floors_and_redraw_the_chart(page):
    points = page.locator(".scatter").first.locator("circle")
    page.get_by_label("Rank by").first.select_option("m:bleu2")
    expect(points).to_have_count(5)
    page.get_by_label("Family").first.select_option("reinforcement")
    assert sorted(names(page)) == ["constant", "previous", "trained"]
    expect(points).to_have_count(1)
    page.get_by_label("Family").first.select_option("")
    page.locator("[name=model]").first.select_option("scripted:tagged")
    assert sorted(names(page)) == ["constant", "previous", "tagged"]


def test_a_score_leads_down_to_a_prompt_and_its_completion(page):
    page.get_by_label("Rank by").first.select_option("m:bleu2")
    page.locator("tr", has_text="tagged").locator("td.chosen a").click()
    expect(page.locator("[name=metric]")).to_have_value("bleu2")
    shifts = [float(text.replace("−", "-")) for text in page.locator(".dialogue > summary .badge").all_inner_texts()]
    assert shifts == sorted(shifts, reverse=True) and shifts[0] > 0
    open_first_call(page)
    expect(page.locator(".said.prompt").first).to_contain_text("You tag your sentences")
    expect(page.locator(".said.completion pre")).to_contain_text("<Question> What happened?")
    tags = page.locator(".reply").first.locator(".tag")
    assert len(set(tags.evaluate_all("tags => tags.map(tag => getComputedStyle(tag).color)"))) == 3


def test_searching_and_a_confusions_cell_narrow_the_dialogues(page):
    page.get_by_role("link", name="varied", exact=True).click()
    status = page.get_by_role("status")
    expect(status).to_contain_text("43 turns")
    opening = page.locator(".opening").nth(2).inner_text()
    page.get_by_label("Search").fill(opening.upper())
    expect(page.locator(".opening")).to_have_text([opening])
    cell = page.locator(".heat a").first
    cell.click()
    expect(status).to_contain_text(f"{cell.inner_text()} turns in")


def test_markup_in_a_reply_a_name_or_a_verdict_is_shown_as_text(page):
    assert SCRIPT in names(page)
    page.get_by_role("link", name="hostile", exact=True).click()
    open_first_call(page)
    expect(page.locator(".reply .text").first).to_have_text(f"Hello {SCRIPT}")
    expect(page.locator(".said.completion pre")).to_contain_text(SCRIPT)
    page.go_back()
    page.get_by_role("link", name="hostile (scripted:hostile) against varied").click()
    page.locator(".dialogue > summary").first.click()
    page.locator(".verdict > summary").first.click()
    expect(page.locator(".verdict pre").first).to_contain_text(SCRIPT)
    assert page.locator("main img, main script").count() == 0


def test_two_runs_stand_side_by_side_from_either_side(page):
    page.get_by_role("link", name="hostile (scripted:hostile) against varied").click()
    length = page.locator("#differences tr", has_text="length").locator("td")
    expect(length).to_have_count(6)
    difference, a, b = (float(length.nth(at).inner_text().split()[0].replace("−", "-")) for at in (0, 4, 5))
    assert difference == pytest.approx(a - b, abs=0.011)
    expect(page.locator("#verdicts dd").first).to_contain_text("100.0")
    page.get_by_role("button", name="Swap sides").click()
    expect(page.locator("#verdicts dd").last).to_contain_text("100.0")
    page.locator(".dialogue > summary").first.click()
    expect(page.locator(".verdict > summary").first).to_contain_text("B wins")
    page.locator("[name=b]").select_option("floor:constant")
    expect(page.locator("#verdicts dd")).to_have_count(0)
    page.locator(".dialogue > summary").first.click()
    expect(page.locator(".turn").first.locator(".about b")).to_have_text(["A: varied", "B: constant", "reference"])


def test_a_boards_view_survives_going_back_and_a_new_tab(page):
    page.get_by_role("button", name="R-L ↑").first.click()
    page.get_by_role("button", name="Tokens").first.click(click_count=2)
    page.get_by_label("Family").first.select_option("prompting")
    page.get_by_label("All metrics").first.check()
    page.get_by_label("Rank by").last.select_option("m:avg_len")

    def view(page):
        controls = page.locator(".controls select, .controls input").evaluate_all(
            "all => all.map(it => it.checked ?? it.value)"
        )
        return names(page), controls, page.locator("[aria-sort=descending]").all_inner_texts()

    chosen, other = view(page), page.context.browser.new_page()
    assert chosen[2][0] == "Tokens" and "trained" not in chosen[0]
    other.goto(page.url)
    assert view(other) == chosen
    other.close()
    page.get_by_role("link", name="varied", exact=True).click()
    expect(page.locator(".dialogue").first).to_be_visible()  # a browser cannot go back in the midst of navigating
    page.go_back()
    assert view(page) == chosen


def test_a_search_leads_to_its_turn_and_the_address_keeps_it(page):
    page.get_by_role("link", name="varied", exact=True).click()
    dialogue = load_task("sample").dialogues("test")[3]
    last = [said.text for said in dialogue.utterances if said.speaker == "user"][-2]
    page.get_by_label("Search").fill(last)
    expect(page.locator(".opening mark").first).to_be_visible()
    page.locator(".dialogue > summary", has=page.get_by_text(dialogue.id, exact=True)).click()
    expect(page.locator(".found")).to_contain_text(last)
    expect(page.locator(".found mark").first).to_be_in_viewport()
    page.get_by_role("link", name="Reproduce").click()
    page.locator("#settings summary").click()
    page.wait_for_url(re.compile("show=settings"))
    page.reload()
    expect(page.get_by_label("Search")).to_have_value(last)
    expect(page.locator(".found")).to_contain_text(last)
    expect(page.locator("#settings dl")).to_be_visible()


def test_the_search_takes_words_only_once_the_dialogues_have_loaded(page):
    page.route("**/index.js", lambda route: None)  # unanswered, as on a slow line
    with page.expect_request("**/index.js"):
        page.get_by_role("link", name="varied", exact=True).click()
    expect(page.get_by_label("Search")).to_be_disabled()
    page.unroute("**/index.js")
    page.reload()
    expect(page.get_by_label("Search")).to_be_enabled()


def test_curves_show_the_start_and_the_choice_and_lead_to_the_rollouts(page):
    page.get_by_role("link", name="trained", exact=True).click()
    expect(page.locator("#training .finding")).to_contain_text("Training beat its start")
    curve = page.locator(".curve").first
    expect(curve).to_contain_text("0.5 at the start, and 2 at the chosen step")
    expect(curve.locator("path.start, path.kept")).to_have_count(2)
    assert min(page.locator(".curve text").evaluate_all("labels => labels.map(each => each.getBBox().x)")) >= 0
    expect(page.locator("#rollouts .text")).to_have_text([f"{SCRIPT} 2 {paid}" for paid in (4, -1, None)])
    curve.locator("circle").last.click()
    expect(page.locator("#rollouts .text").first).to_be_in_viewport()
    page.reload()
    expect(page.locator("#rollouts .text").first).to_have_text(f"{SCRIPT} 3 4")


def test_a_board_fits_a_laptop_and_a_mark_explains_itself_on_a_phone(page):
    page.set_viewport_size({"width": 1280, "height": 800})
    assert page.locator(".board .scroll").first.evaluate("it => it.scrollWidth <= it.clientWidth")
    page.set_viewport_size({"width": 360, "height": 740})
    mark = page.locator(".ranking .mark:visible", has_text="§").first
    mark.focus()
    expect(page.get_by_role("tooltip")).to_contain_text("format failures")
    expect(page.get_by_role("tooltip")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Fallback").first.focus()
    for _ in range(8):
        page.keyboard.press("Shift+Tab")
        name = page.get_by_role("button", name="Method").first.locator("..").bounding_box()
        assert name["x"] >= 0 and page.locator(":focus").bounding_box()["x"] >= name["x"] + name["width"] - 1


def test_the_differences_are_those_of_compare_when_a_judge_fails_on_some_turns(page):
    @harness.reward("moody")
    def moody(turn, response):
        draw = derive_seed(turn.id, response)
        return None if draw % 9 == 0 else len(response) + draw % 40

    try:
        run("one", judge="moody"), run("two", judge="moody", seed=1, method="direct-refine")
    finally:
        REWARDS.forget(__name__)
    run("elsewhere", task=shutil.copy(ROOT / "tasks/sample.jsonl", "chats.jsonl"))
    entries, skipped = find_runs([Path("runs")])
    build_site(build_boards(entries, None), entries, skipped, Path("site"), False, [])
    page.goto(Path("site/index.html").resolve().as_uri())
    expect(page.locator(".summary p")).to_have_count(2)
    expect(page.locator("#across tr", has_text="constant").locator("td")).to_have_text([re.compile("%")] * 3)
    page.get_by_role("link", name="Compare").click()
    page.locator("[name=a]").select_option(label="one (one)")
    page.locator("[name=b]").select_option(label="two (two, seed 1)")
    for a, b in (("one", "runs/two"), ("two", "runs/one"), ("two", "constant")):
        expected = harness.compare(f"runs/{a}", b).metrics
        assert expected["reward"].unscored > 0
        for name in ("reward", "rouge_l"):
            each, cells = (
                expected[name],
                page.locator("#differences tr", has_text=re.compile(f"^{name}[^/]")).locator("td"),
            )
            numbers = [
                ("+" * (value > 0) + number(value)).replace("-", "−") for value in (each.value, each.low, each.high)
            ]
            expect(cells.first).to_have_text("{} [{}, {}]".format(*numbers))
            assert cells.all_inner_texts()[2:4] == [p_text(each.p), p_text(each.p_adjusted)]
        if a == "one":
            page.get_by_role("button", name="Swap sides").click()
        else:
            page.locator("[name=b]").select_option("floor:constant")


def test_compare_opens_on_the_largest_board_and_gives_rounding_errors_no_sign(page):
    page.get_by_role("link", name="Compare", exact=True).click()
    expect(page.locator("optgroup").first.locator("option")).to_have_count(5)
    assert page.evaluate("[-1e-17, 1e-17, -0.001, 2].map(each => Harness.signed(each))") == [
        "0.00",
        "0.00",
        "\u22120.0010",
        "+2.00",
    ]


def test_simulated_conversations_are_compared_whole(page):
    page.get_by_role("link", name="talks (scripted:talks) against chats").click()
    page.locator(".dialogue > summary").first.click()
    expect(page.locator(".dialogue[open] .reply")).to_have_count(4)
    expect(page.locator(".verdict")).to_have_count(1)


def test_every_page_fits_a_phone_and_its_links_lead_somewhere(page, built):
    page.set_viewport_size({"width": 360, "height": 740})
    paths = list(built.rglob("*.html"))
    assert len(paths) > 1
    for path in paths:
        page.goto(path.as_uri(), wait_until="networkidle")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path.name
        links = page.evaluate("[...document.links].filter(a => a.protocol === 'file:').map(a => a.pathname)")
        assert all(Path(link).is_file() for link in links), path.name


def test_it_works_under_a_path_on_a_server_and_in_the_dark(page, built, site):
    shutil.copytree(built, site.folder / "project")
    page.goto(f"{site.url}/project/")
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    page.get_by_role("link", name="trained", exact=True).click()
    expect(page.locator(".curve circle")).to_have_count(4)
    open_first_call(page)
    expect(page.locator(".said.completion")).to_contain_text("zzz")


def test_a_goal_driven_run_shows_its_verdicts_endings_and_success_by_turn(page):
    def second_turn(request):
        return (
            "agrees"
            if prompt_of(request).count("Persuader:") == 3 and "Persuadee: Yes." in prompt_of(request)
            else "neutral"
        )

    Path("people.csv").write_text(f"name,description\n<b>keen</b>,Say yes.\ncold,{SCRIPT}\n")
    user = script("user", lambda request: "Yes." if "Say yes." in prompt_of(request) else "No.")
    settings = {"task.simulator.max_turns": 3, "task.simulator.persona": "people.csv"}
    for name, assessor in (("a", script("strict", second_turn)), ("b", script("lenient", "agrees"))):
        flags = {"model": script("agent", fill), "simulator": user, "assessor": assessor}
        converse("direct", settings, task="appeals", limit=2, out=f"runs/{name}", **flags)
    entries, skipped = find_runs([Path("runs")])
    build_site(build_boards(entries, None), entries, skipped, Path("site"), True, [])
    page.goto(Path("site/index.html").resolve().as_uri())
    expect(page.locator(".crossing tbody tr", has_text="direct")).to_contain_text("75.0050.00")
    page.locator(".board", has_text="scripted:strict").get_by_role("link", name="direct").click()
    assert page.locator("#success tbody td:first-of-type").all_inner_texts() == ["0.0", "50.0", "50.0"]
    page.get_by_label("Show").select_option("ending:success")
    page.locator(".dialogue > summary").click()
    expect(page.locator(".reply .about").last).to_contain_text(
        "persona: <b>keen</b>verdicts: agrees 10value: 1ended: success"
    )
    expect(page.locator(".reply .about .badge").first).to_have_text(re.compile("|".join(ACTS)))
