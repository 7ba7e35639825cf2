// One run's dialogues. Its scores, flags and confusions link here through the address.
(async () => {
  const { browse, conversation, orders, reference, reply, samplesOf } = Harness.dialogues;
  const section = document.getElementById("dialogues");
  const run = section.dataset.run;
  const index = await Harness.load(`${run}/index`);
  const side = { name: "reply", scores: index.scores };
  const turns = index.dialogues.flatMap((dialogue) => dialogue.turns);

  const filters = new Map();
  const isLabelled = (turn) => turn.gold_strategy && turn.strategy;
  const pair = (turn) => `${turn.gold_strategy} → ${turn.strategy}`;
  if (turns.some(isLabelled)) {
    filters.set("right", { label: "Right strategy", test: (turn) => isLabelled(turn) && turn.strategy === turn.gold_strategy });
    filters.set("wrong", { label: "Wrong strategy", test: (turn) => turn.gold_strategy && turn.strategy !== turn.gold_strategy });
  }
  for (const flag of new Set(turns.flatMap((turn) => turn.flags))) {
    filters.set(`flag:${flag}`, { label: `Flagged ${flag}`, test: (turn) => turn.flags.includes(flag) });
  }
  const endingOf = new Map(index.dialogues.flatMap((dialogue) => dialogue.turns.map((turn) => [turn.id, dialogue.ending])));
  for (const ending of [...new Set(endingOf.values())].filter(Boolean).sort()) {
    filters.set(`ending:${ending}`, { label: `Ended in ${ending}`, test: (turn) => endingOf.get(turn.id) === ending });
  }
  for (const label of [...new Set(turns.filter(isLabelled).map(pair))].sort()) {
    filters.set(`pair:${label}`, { label, test: (turn) => pair(turn) === label });
  }

  const turn = (sample) => Harness.element("div", { class: "sides" }, reply(sample, side), reference(sample));
  const follow = browse(section, {
    dialogues: index.dialogues,
    filters,
    orders: orders(index.influence, (metric) => `the run's ${metric}`),
    open: async (dialogue, isWanted) => conversation(await samplesOf(run, dialogue.id), turn, isWanted),
  });
  const arrive = () => {
    const asked = Harness.state();
    if (asked.has("at")) return Harness.goTo(asked.get("at"));
    if (!["q", "only", "metric", "open"].some((name) => asked.has(name))) return;
    const first = section.querySelector("[open] > summary") ?? section.querySelector("summary");
    (asked.has("open") && first ? first : section).scrollIntoView();
    first?.focus({ preventScroll: true });
  };
  addEventListener("hashchange", () => {
    follow();
    arrive();
  });
  arrive();
})().catch(Harness.report(document.querySelector(".dialogues")));
