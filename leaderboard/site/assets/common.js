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

  // The address keeps what the reader chose, so that it can be shared.
  function remember(changes) {
    const chosen = new URLSearchParams([...state()].filter(([, value]) => value));
    for (const [name, value] of Object.entries(changes)) value ? chosen.set(name, value) : chosen.delete(name);
    history.replaceState(null, "", `#${chosen}`);
  }

  const decimals = (size) => (size > 1e-9 && size < 0.1 ? 1 - Math.floor(Math.log10(size)) : 2); // as in cells.py
  const number = (value, digits = decimals(Math.abs(value))) => (value === null || value === undefined ? "N/A" : value.toFixed(digits));
  const signed = (value, digits) => (value > 0 ? "+" : "") + number(value, digits).replace("-", "−");
  const report = (place) => (error) => place.replaceChildren(element("p", { class: "notice" }, error.message));

  return { element, shape, receive, load, state, remember, number, signed, report };
})();
