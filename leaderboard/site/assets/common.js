// What every page shares. Text reaches a page only as text nodes, never as markup.
const Harness = (() => {
  const waiting = new Map();
  const loaded = new Map();

  function fill(node, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) {
      if (value !== null && value !== undefined && value !== false) node.setAttribute(name, value);
    }
    node.append(...children.flat(Infinity).filter((child) => child || child === 0));
    return node;
  }

  const element = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
  const shape = (tag, attributes = {}, ...children) =>
    fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

  function receive(key, packed) {
    const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    waiting.get(key)(new Response(stream).json());
  }

  function load(key) {
    if (!loaded.has(key)) {
      const request = (resolve, reject) => {
        const script = element("script", { src: `${document.body.dataset.root}data/${key}.js` });
        script.onerror = () => reject(new Error(`data/${key}.js is missing from this site.`));
        waiting.set(key, resolve);
        document.head.append(script);
      };
      loaded.set(key, new Promise(request));
    }
    return loaded.get(key);
  }

  const state = () => new URLSearchParams(location.hash.slice(1));

  // The address keeps what the reader chose, so that going back, or sharing it, gives the same view.
  function remember(changes) {
    const chosen = new URLSearchParams([...state()].filter(([, value]) => value));
    for (const [name, value] of Object.entries(changes)) value ? chosen.set(name, value) : chosen.delete(name);
    history.replaceState(null, "", `${chosen}` ? `#${chosen}` : location.pathname + location.search);
  }

  // For a set of things that are open, such as dialogues.
  const listed = (name) => new Set(state().get(name)?.split("\n"));
  function keepOpen(details, name, id) {
    details.open = listed(name).has(id);
    details.addEventListener("toggle", () => {
      const open = listed(name);
      if (details.open === open.has(id)) return;
      details.open ? open.add(id) : open.delete(id);
      remember({ [name]: [...open].join("\n") });
    });
  }

  // A plain link to a part of the page would replace the whole address.
  function goTo(id) {
    const part = document.getElementById(id);
    part?.setAttribute("tabindex", -1);
    part?.scrollIntoView();
    part?.focus({ preventScroll: true });
  }
  for (const link of document.querySelectorAll("[data-jump]")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      remember({ at: link.hash.slice(1) });
      goTo(link.hash.slice(1));
    });
  }
  for (const details of document.querySelectorAll("details[id]")) keepOpen(details, "show", details.id);
  addEventListener("DOMContentLoaded", () => state().has("at") && goTo(state().get("at")));

  // A mark's title reaches neither a keyboard nor a finger, so it is also shown beside the mark.
  const tip = document.body.appendChild(element("div", { class: "tip", role: "tooltip", hidden: true }));
  function explain(mark) {
    tip.hidden = !mark;
    if (!mark) return;
    tip.textContent = mark.title;
    const { left, bottom } = mark.getBoundingClientRect();
    const furthest = document.documentElement.clientWidth - tip.offsetWidth - 8;
    Object.assign(tip.style, { left: `${scrollX + Math.max(8, Math.min(left - 20, furthest))}px`, top: `${scrollY + bottom + 6}px` });
  }
  for (const kind of ["focusin", "pointerover"]) addEventListener(kind, ({ target }) => explain(target.closest?.(".mark") ?? document.querySelector(".mark:focus")));
  addEventListener("keydown", ({ key }) => key === "Escape" && explain(null));

  const decimals = (size) => (size > 1e-9 && size < 0.1 ? 1 - Math.floor(Math.log10(size)) : 2); // as in cells.py
  const number = (value, digits = decimals(Math.abs(value))) => (value === null || value === undefined ? "N/A" : value.toFixed(digits));
  const signed = (value, digits) => (value > 0 ? "+" : "").concat(number(value, digits).replace("-", "−")).replace(/^[+−](?=[0.]+$)/, "");
  const report = (place) => (error) => place.replaceChildren(element("p", { class: "notice" }, error.message));

  return { element, shape, receive, load, state, remember, keepOpen, goTo, number, signed, report };
})();
