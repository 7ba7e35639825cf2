// What the policy said at one step of training, best paid first. A click on a curve chooses the step.
(async () => {
  const { element, number } = Harness;
  const section = document.getElementById("rollouts");
  const choice = section.querySelector("select");
  const byStep = await Harness.load(`${section.dataset.run}/rollouts`);
  const steps = Object.keys(byStep).map(Number);
  const nearest = (wanted) => steps.reduce((best, step) => (Math.abs(step - wanted) < Math.abs(best - wanted) ? step : best));
  const chosen = Number(section.dataset.chosen);
  choice.append(...steps.map((step) => new Option(step === chosen ? `${step} (chosen)` : step, step)));

  function rollout(turn) {
    const badge = (text, kind = "") => text && element("span", { class: `badge ${kind}` }, text);
    const paid = element("b", {}, turn.reward === null ? "unscored" : `reward ${number(turn.reward)}`);
    const about = [paid, badge(turn.strategy), turn.flags.map((flag) => badge(flag, "warn")), badge(turn.ending && `ended: ${turn.ending}`)];
    return element("div", { class: "turn" },
      element("small", { class: "faint" }, `turn ${turn.id}`),
      turn.prompt && element("p", { class: "utterance" }, turn.prompt),
      element("div", { class: "reply" }, element("p", { class: "about" }, about), element("p", { class: "text" }, turn.response)));
  }

  function follow() {
    choice.value = nearest(Number(Harness.state().get("step")) || chosen || steps.at(-1));
    const turns = [...byStep[choice.value]].sort((a, b) => (b.reward ?? -Number.MAX_VALUE) - (a.reward ?? -Number.MAX_VALUE));
    section.querySelector("[aria-live]").textContent = `${turns.length} turns, best paid first. They were played before this step's update.`;
    section.querySelector(".rollouts").replaceChildren(...turns.map(rollout));
  }

  function choose(step) {
    Harness.remember({ step, at: "rollouts" });
    follow();
  }

  choice.addEventListener("change", () => choose(choice.value));
  for (const curve of document.querySelectorAll(".curve[data-steps]")) {
    const [[first, last], [left, right]] = [curve.dataset.steps, curve.dataset.across].map((pair) => pair.split(" ").map(Number));
    curve.querySelector("svg").addEventListener("click", ({ currentTarget, clientX }) => {
      const { x } = new DOMPoint(clientX, 0).matrixTransform(currentTarget.getScreenCTM().inverse());
      choose(nearest(first + ((last - first) * (x - left)) / (right - left)));
      Harness.goTo("rollouts");
    });
  }
  addEventListener("hashchange", follow);
  follow();
  if (Harness.state().has("at")) Harness.goTo(Harness.state().get("at"));
})().catch(Harness.report(document.querySelector(".rollouts")));
