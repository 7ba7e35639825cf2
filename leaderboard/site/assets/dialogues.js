// A searchable list of dialogues, each of which opens down to every prompt and completion.
Harness.dialogues = (() => {
  const { element, load, number, signed } = Harness;
  const PAGE = 20;
  const TAG_TYPES = ["emotion", "strategy", "topic"];

  function tagged(sample) {
    const parts = [];
    let rest = sample.response;
    for (const concept of sample.concepts ?? []) {
      const at = Math.max(rest.indexOf(concept.text), 0);
      const type = TAG_TYPES.includes(concept.type) ? concept.type : "other";
      const text = rest.startsWith(concept.text, at) ? concept.text : "";
      const tag = element("span", { class: `tag ${type}` }, element("small", {}, `${concept.type} `), concept.name);
      parts.push(rest.slice(0, at), tag, text);
      rest = rest.slice(at + text.length);
    }
    return [parts, rest || (!sample.response && element("i", { class: "faint" }, "empty"))];
  }

  function lazily(summary, contents, attributes = {}, whenShown = () => {}) {
    const details = element("details", attributes, element("summary", {}, summary));
    const body = details.appendChild(element("div"));
    const show = async () => body.replaceChildren(...(await contents()).flat().filter(Boolean));
    details.addEventListener("toggle", () => show().then(() => whenShown(body), Harness.report(body)), { once: true });
    return details;
  }

  const block = (label, text, kind) => element("div", { class: `said ${kind}` }, element("small", {}, label), element("pre", {}, text));

  function call(each, place) {
    const stopped = each.stop_reason === "length" ? ", cut off" : "";
    const summary = `Call ${place + 1}: ${each.role}, ${each.prompt_tokens} tokens in, ${each.tokens} out${stopped}`;
    const scores = Object.entries(each.scores ?? {}).map(([choice, score]) => `${choice}\t${number(score, 3)}`);
    const contents = () => [
      each.prompt.map((message) => block(message.role, message.content, "prompt")),
      each.reasoning && block("reasoning", each.reasoning, "completion"),
      each.text && block("completion", each.text, "completion"),
      scores.length > 0 && block("scores", scores.join("\n"), "completion"),
    ];
    return lazily(summary, contents, { class: "call" });
  }

  // What an environment recorded, such as an assessor's verdicts with their counts.
  function spelled(value) {
    if (value === null) return "none";
    if (Array.isArray(value)) return value.map(spelled).join(", ");
    if (typeof value === "object") return Object.entries(value).map(([name, each]) => `${name} ${spelled(each)}`).join(", ");
    return typeof value === "number" && !Number.isInteger(value) ? number(value) : String(value);
  }

  // `side` is a name, and each metric's scores by turn.
  function reply(sample, side) {
    const badge = (text, kind = "") => text && element("span", { class: `badge ${kind}` }, text);
    const verdict = sample.gold_strategy ? (sample.strategy === sample.gold_strategy ? " ✓" : " ✗") : "";
    const scores = Object.entries(side.scores ?? {}).filter(([, each]) => sample.id in each);
    return element(
      "div",
      { class: "reply" },
      element("p", { class: "about" }, element("b", {}, side.name), badge(sample.strategy && sample.strategy + verdict), badge(sample.emotion),
        scores.map(([metric, each]) => badge(`${metric} ${each[sample.id] === null ? "unscored" : number(each[sample.id])}`)),
        (sample.flags ?? []).map((flag) => badge(flag, "warn")), badge(sample.reward ? `reward ${number(sample.reward)}` : null),
        Object.entries(sample.details ?? {}).map(([name, value]) => badge(`${name.replaceAll("_", " ")}: ${spelled(value)}`)),
        badge(sample.ending && `ended: ${sample.ending}`)),
      element("p", { class: "text" }, tagged(sample)),
      [...(sample.calls ?? []), ...(sample.simulator_calls ?? [])].map(call),
    );
  }

  function reference(sample) {
    if (!sample.reference) return null;
    const strategy = sample.gold_strategy && element("span", { class: "badge" }, sample.gold_strategy);
    const about = element("p", { class: "about" }, element("b", {}, "reference"), strategy);
    return element("div", { class: "reply reference" }, about, element("p", { class: "text" }, sample.reference));
  }

  const utterance = (said) => element("p", { class: `utterance ${said.speaker === "user" ? "user" : "agent"}` }, element("small", {}, said.speaker), said.text);

  // The corpus goes on from its own reply, so each turn's history extends the last by that and what follows.
  function conversation(samples, turn, isWanted = () => true) {
    const first = samples[0];
    const background = { Situation: first.description, Emotion: first.user_emotion, Goal: first.goal };
    const parts = Object.entries(background).map(([name, text]) => text && element("p", { class: "faint text" }, `${name}: ${text}`));
    let shown = 0;
    for (const sample of samples) {
      const history = sample.history ?? [];
      if (!isWanted(sample)) continue;
      parts.push(...history.slice(shown).map(utterance));
      parts.push(element("div", { class: "turn" }, element("small", { class: "faint id" }, `turn ${sample.id}`), turn(sample)));
      // No later history holds the user's last words.
      if (sample.ending && sample.answer) parts.push(utterance({ speaker: "user", text: sample.answer }));
      shown = history.length + 1;
    }
    return parts.filter(Boolean);
  }

  async function samplesOf(run, id) {
    const { chunk } = (await load(`${run}/index`)).dialogues.find((dialogue) => dialogue.id === id);
    return (await load(`${run}/${chunk}`)).filter((sample) => sample.dialogue === id);
  }

  const matcher = (words) => new RegExp(`(${words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|")})`, "i");
  const marked = (text, words) => text.split(matcher(words)).map((part, at) => (at % 2 ? element("mark", {}, part) : part));

  // The first among those that hold most of the words, where the words side by side count for more.
  function bestMatch(items, textOf, words) {
    const score = (text) => words.filter((word) => text.includes(word)).length + text.includes(words.join(" "));
    const scores = items.map((item) => score(textOf(item).toLowerCase()));
    return Math.max(...scores) > 0 ? items[scores.indexOf(Math.max(...scores))] : null;
  }

  function excerpt(dialogue, words) {
    const line = words.length > 0 && bestMatch(dialogue.text.split("\n"), (each) => each, words);
    if (!line) return dialogue.opening;
    const start = Math.max(line.search(matcher(words)) - 30, 0);
    return marked((start ? "…" : "") + line.slice(start, start + 300), words);
  }

  function markMatches(body, words) {
    const blocks = [...body.querySelectorAll(".utterance, .text, .id")];
    const texts = (block) => [...block.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE);
    const best = bestMatch(blocks, (block) => texts(block).map((node) => node.data).join(""), words);
    for (const node of blocks.flatMap(texts)) node.replaceWith(...marked(node.data, words));
    const place = best?.closest(".turn") ?? best;
    place?.classList.add("found");
    place?.scrollIntoView({ block: "center" });
  }

  // `filters` and `orders` are maps, from a name to a label and a test of a turn, or a number for each dialogue.
  function browse(section, { dialogues, filters, orders, open }) {
    const control = (name) => section.querySelector(`[name=${name}]`);
    const [list, more] = [".dialogues", ".more"].map((selector) => section.querySelector(selector));
    const options = (first, map) => [new Option(first, ""), ...[...map].map(([name, each]) => new Option(each.label, name))];
    control("only").replaceChildren(...options("All turns", filters));
    control("metric").replaceChildren(...options("As in the corpus", orders));
    control("q").disabled = false; // words typed before the dialogues had loaded would be wiped
    let limit = PAGE;

    function draw() {
      const words = control("q").value.toLowerCase().split(/\s+/).filter(Boolean);
      const isWanted = filters.get(control("only").value)?.test ?? (() => true);
      const order = orders.get(control("metric").value);
      const found = dialogues.filter((each) => {
        each.lowered ??= `${each.turns.map((turn) => turn.id).join(" ")}\n${each.text}`.toLowerCase();
        return words.every((word) => each.lowered.includes(word)) && each.turns.some(isWanted);
      });
      if (order) found.sort((a, b) => order.sign * ((order.shifts[b.id] ?? 0) - (order.shifts[a.id] ?? 0)));
      const turns = found.reduce((sum, each) => sum + each.turns.filter(isWanted).length, 0);
      section.querySelector("[role=status]").textContent = `${turns} turns in ${found.length} of ${dialogues.length} dialogues. ${order?.hint ?? ""}`;
      list.replaceChildren(
        ...found.slice(0, limit).map((each) => {
          const shift = order && element("span", { class: "badge" }, signed(order.shifts[each.id], 3));
          const ending = each.ending && element("span", { class: "badge" }, each.ending);
          const summary = [element("b", {}, each.id), element("span", { class: "opening" }, excerpt(each, words)), ending, shift];
          const details = lazily(summary, () => open(each, isWanted), { class: "dialogue" }, (body) => words.length && markMatches(body, words));
          Harness.keepOpen(details, "open", each.id);
          return details;
        }),
      );
      more.hidden = found.length <= limit;
    }

    function follow() {
      for (const name of ["q", "only", "metric"]) {
        control(name).value = Harness.state().get(name) ?? "";
        if (control(name).selectedIndex < 0) control(name).selectedIndex = 0;
      }
      limit = Number(Harness.state().get("shown")) || PAGE;
      draw();
    }

    section.querySelector(".controls").oninput = ({ target }) => {
      Harness.remember({ [target.name]: target.value, open: "", shown: "", at: "" });
      limit = PAGE;
      draw();
    };
    more.onclick = () => {
      const shown = limit;
      limit += 5 * PAGE;
      Harness.remember({ shown: limit });
      draw();
      list.children[shown].firstChild.focus();
    };
    follow();
    return follow;
  }

  function orders(influence, subject) {
    const both = ([metric, shifts]) => {
      const hint = `Each number is how much the dialogue adds to ${subject(metric)}.`;
      return [
        [metric, { label: `${metric}: adds most`, sign: 1, shifts, hint }],
        [`-${metric}`, { label: `${metric}: takes most`, sign: -1, shifts, hint }],
      ];
    };
    return new Map(Object.entries(influence).flatMap(both));
  }

  return { browse, conversation, orders, reference, reply, samplesOf };
})();
