// Two runs on the same turns: paired differences, a judge's verdicts, and the replies side by side.
(async () => {
  const { element, load, number, signed } = Harness;
  const { browse, conversation, orders, reference, reply, samplesOf } = Harness.dialogues;
  const { groups, withTurns } = await load("sides");
  const [chooseA, chooseB] = ["a", "b"].map((name) => document.querySelector(`#sides [name=${name}]`));
  const [differences, verdicts, section] = ["differences", "verdicts", "dialogues"].map((id) => document.getElementById(id));
  const swap = document.querySelector("[name=swap]");
  const LEVEL = 0.05;
  const OPPOSITE = { win: "lose", tie: "tie", lose: "win" };
  const OUTCOMES = { win: "A wins", tie: "Tie", lose: "B wins", null: "No verdict" };
  const pText = (p) => (p === null ? "N/A" : p < 0.001 ? "<0.001" : p.toFixed(3));
  const option = (side) => new Option(side.label, side.id);

  function differencesTable(group, a, b, found) {
    const rows = group.columns.map(({ name, better }, at) => {
      const [value, low, high, p, adjusted, matched] = found[at];
      const scores = matched?.n ? [number(matched.a), number(matched.b)] : [a.scores[at], b.scores[at]];
      const remark = matched?.isUnknown
        ? "Not compared: the scores rest on different turns, and this site was built without the turns' scores."
        : matched?.unscored > 0 && `On the ${matched.n} that both sides scored; ${matched.unscored} left out.`;
      const interval = low === null ? "" : ` [${signed(low)}, ${signed(high)}]`;
      const winner = better === "neither" ? "differ" : value > 0 === (better === "higher") ? "A" : "B";
      const cells = [signed(value) + interval, adjusted !== null && adjusted < LEVEL ? winner : "", pText(p), pText(adjusted), ...scores];
      return (a.scores[at] !== "N/A" || b.scores[at] !== "N/A") && element("tr", {}, element("th", { scope: "row" }, name, remark && element("small", {}, remark)), cells.map((text) => element("td", {}, text)));
    });
    const head = ["Metric", "A − B", "Better", "p", "Holm's p", "A", "B"].map((text) => element("th", { scope: "col" }, text));
    const table = element("table", { class: "plain" }, element("thead", {}, element("tr", {}, head)), element("tbody", {}, rows));
    const changed = a.protocol && b.protocol ? Object.keys(a.protocol).filter((key) => a.protocol[key] !== b.protocol[key]) : [];
    return [
      element("h2", {}, "Paired differences"),
      changed.length > 0 && element("p", { class: "notice" }, `The runs also differ in ${changed.join(", ")}.`),
      element("div", { class: "scroll", role: "region", "aria-label": "Paired differences", tabindex: 0 }, table),
      element("ul", { class: "legend" },
        element("li", {}, "Brackets hold 95% intervals over dialogues, not seeds. Holm's p allows for testing every metric here."),
        [...new Set([...a.notes, ...b.notes])].map((note) => element("li", {}, note))),
    ].filter(Boolean);
  }

  // Verdicts are stored from one side, and shown from A's.
  const fromA = (match, a, outcome) => (match.a === a.id ? outcome : (OPPOSITE[outcome] ?? null));

  function verdictCard(match, a) {
    const share = (outcome) => element("div", {}, element("dt", {}, OUTCOMES[outcome]), element("dd", {}, match.shares[fromA(match, a, outcome)]));
    return element("figure", { class: "card" },
      element("figcaption", {}, `Verdicts on ${match.pairs} pairs, in percent; ${match.unscored} unscored`, element("small", {}, match.judge)),
      element("dl", { class: "facts" }, Object.keys(OPPOSITE).map(share)),
      element("ul", { class: "notes" }, match.notes.map((note) => element("li", {}, note))));
  }

  function reasons(judged, a, b, id) {
    return judged.map(({ match, pairs }) => {
      const pair = pairs.get(id);
      const [first, second] = match.a === a.id ? [a, b] : [b, a];
      const order = (verdict, shown) => element("div", { class: "said" }, element("small", {}, `With ${shown.name} shown first: ${OUTCOMES[fromA(match, a, verdict.outcome)]}`), element("pre", {}, verdict.reason));
      const summary = pair && element("summary", {}, element("b", {}, OUTCOMES[fromA(match, a, pair.outcome)]), ` by ${match.judge.split("#")[0].replace("judge:", "")}`);
      return pair && element("details", { class: "verdict" }, summary, order(pair.a_first, first), order(pair.b_first, second));
    });
  }

  async function sideBySide(group, a, b, matches) {
    const [own, other] = await Promise.all([a, b].map((side) => side.isRun && load(`${side.id}/index`)));
    const floor = b.id.startsWith("floor:") && (await load(`${a.id}/floors`)).replies[b.name];
    const judged = await Promise.all(
      matches.filter((match) => match.reasons).map(async (match) => ({ match, pairs: new Map((await load(match.reasons)).map((pair) => [pair.id, pair])) })),
    );
    const sides = [{ name: `A: ${a.name}`, scores: own.scores }, { name: `B: ${b.name}`, scores: other?.scores }];
    const texts = new Map(other ? other.dialogues.map((each) => [each.id, each.text]) : []);
    const filters = new Map();
    for (const outcome of judged.length && !group.isSimulated ? Object.keys(OPPOSITE) : []) {
      const test = (turn) => judged.some(({ match, pairs }) => fromA(match, a, pairs.get(turn.id)?.outcome) === outcome);
      filters.set(outcome, { label: OUTCOMES[outcome], test });
    }
    const shared = Object.keys(other ? own.influence : {}).filter((metric) => metric in other.influence);
    const gap = (metric) => Object.fromEntries(own.dialogues.map(({ id }) => [id, (own.influence[metric][id] ?? 0) - (other.influence[metric][id] ?? 0)]));

    async function open({ id }, isWanted) {
      const [ours, theirs] = await Promise.all([samplesOf(a.id, id), other ? samplesOf(b.id, id) : []]);
      if (group.isSimulated) {
        const column = (samples, side) => samples.length > 0 && element("div", {}, conversation(samples, (sample) => reply(sample, side)));
        return [reasons(judged, a, b, id), element("div", { class: "sides" }, column(ours, sides[0]), column(theirs, sides[1]))];
      }
      const turn = (sample) => {
        const rival = floor ? { id: sample.id, gold_strategy: sample.gold_strategy, ...floor[sample.id] } : theirs.find((each) => each.id === sample.id);
        const replies = element("div", { class: "sides" }, reply(sample, sides[0]), rival ? reply(rival, sides[1]) : reference(sample));
        return [replies, rival && reference(sample), reasons(judged, a, b, sample.id)];
      };
      return conversation(ours, turn, isWanted);
    }

    return {
      dialogues: own.dialogues.map((each) => ({ ...each, text: `${each.text}\n${texts.get(each.id) ?? ""}` })),
      filters,
      orders: orders(Object.fromEntries(shared.map((metric) => [metric, gap(metric)])), (metric) => `A − B in ${metric}`),
      open,
    };
  }

  let shown = 0;
  async function show() {
    const turn = ++shown;
    const asked = Harness.state();
    const has = (group) => group.sides.some((side) => side.isRun && side.id === asked.get("a"));
    const group = groups.find(has) ?? groups.find((each) => each.sides.some((side) => side.isRun));
    if (!group) throw new Error("This site has only floors, so there is nothing to compare.");
    const a = group.sides.find((side) => side.isRun && side.id === asked.get("a")) ?? group.sides[0];
    const rivals = group.sides.filter((side) => side !== a);
    const b = rivals.find((side) => side.id === asked.get("b")) ?? rivals[0];
    chooseB.replaceChildren(...rivals.map(option));
    [chooseA.value, chooseB.value] = [a.id, b.id];
    swap.disabled = !b.isRun;
    swap.title = b.isRun ? "" : "A floor or the reference is always side B.";
    document.getElementById("turns").textContent = group.title;

    const matches = group.matches.filter((match) => [match.a, match.b].sort().join() === [a.id, b.id].sort().join());
    const found = (await load(`${a.id}/pairs`))[b.id];
    const hasTurns = [a, b].every((side) => !side.isRun || withTurns.includes(side.id));
    const browser = hasTurns && (await sideBySide(group, a, b, matches));
    if (turn !== shown) return;
    const untested = element("p", { class: "faint" }, "The reference would score perfectly against itself, so only a judge compares it.");
    differences.replaceChildren(...(found ? differencesTable(group, a, b, found) : [untested]));
    verdicts.replaceChildren(...matches.map((match) => verdictCard(match, a)));
    if (!hasTurns) verdicts.append(element("p", { class: "faint" }, "This site holds no dialogues for these runs."));
    section.hidden = !hasTurns;
    if (browser) browse(section, browser);
  }

  const refresh = () => show().catch(Harness.report(differences));
  chooseA.append(...groups.map((group) => element("optgroup", { label: group.title }, group.sides.filter((side) => side.isRun).map(option))));
  const choose = (a, b) => {
    Harness.remember({ a, b, only: "", open: "" });
    refresh();
  };
  document.getElementById("sides").addEventListener("change", () => choose(chooseA.value, chooseB.value));
  swap.addEventListener("click", () => choose(chooseB.value, chooseA.value));
  addEventListener("hashchange", refresh);
  await refresh();
})().catch(Harness.report(document.getElementById("differences")));
