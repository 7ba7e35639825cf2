// Quality against tokens, on a logarithmic axis.
Harness.scatter = (points, floors, title, width) => {
  const { shape } = Harness;
  const height = Math.min(420, Math.max(300, width * 0.45));
  const box = { left: 44, right: width - 16, top: 12, bottom: height - 40 };
  const values = [...points, ...floors].flatMap((each) => (each.tokens ? [each.low, each.high] : [each.value]));
  const pad = (Math.max(...values) - Math.min(...values)) * 0.05 || 1;
  const [low, high] = [Math.min(...values) - pad, Math.max(...values) + pad];
  const costs = points.map((point) => Math.log10(point.tokens));
  const [least, most] = [Math.min(...costs) - 0.12, Math.max(...costs) + 0.2];
  const x = (tokens) => box.left + ((box.right - box.left) * (Math.log10(tokens) - least)) / (most - least);
  const y = (value) => box.bottom - ((box.bottom - box.top) * (value - low)) / (high - low);

  const rounds = (from, to) => {
    const powers = Array.from({ length: Math.ceil(to) - Math.floor(from) + 1 }, (_, at) => Math.floor(from) + at);
    return powers.flatMap((power) => [1, 2, 5].map((digit) => digit * 10 ** power));
  };
  const step = rounds(Math.log10(high - low) - 2, Math.log10(high - low)).find((each) => (high - low) / each <= 6);
  const marks = [];
  for (let tick = Math.ceil(low / step); tick * step <= high; tick += 1) {
    const at = y(tick * step);
    marks.push(shape("path", { class: "grid", d: `M${box.left} ${at}H${box.right}` }));
    marks.push(shape("text", { x: box.left - 6, y: at + 4, "text-anchor": "end" }, `${+(tick * step).toPrecision(6)}`));
  }
  for (const tokens of rounds(least, most).filter((each) => x(each) >= box.left && x(each) <= box.right)) {
    const label = tokens.toLocaleString("en", { notation: "compact" });
    marks.push(shape("path", { class: "grid", d: `M${x(tokens)} ${box.top}V${box.bottom}` }));
    marks.push(shape("text", { x: x(tokens), y: box.bottom + 16, "text-anchor": "middle" }, label));
  }
  marks.push(shape("text", { x: width / 2, y: height - 4, "text-anchor": "middle" }, "tokens a turn, in and out"));

  // A name that would cover another, or a point, is left to the tooltip.
  const taken = points.map((point) => ({ x: x(point.tokens) - 4, y: y(point.value), width: 8 }));
  const named = (name, places) => {
    const width = 6.2 * name.length;
    const isFree = ([left, top]) =>
      left >= box.left && left + width <= box.right + 14 &&
      taken.every((other) => Math.abs(other.y - top) > 10 || left > other.x + other.width || other.x > left + width);
    const place = places(width).find(isFree);
    if (place) taken.push({ x: place[0], y: place[1], width });
    return place && shape("text", { class: "name", x: place[0], y: place[1] + 4 }, name);
  };
  for (const floor of floors) {
    const at = y(floor.value);
    marks.push(shape("path", { class: "floor", d: `M${box.left} ${at}H${box.right}` }));
    marks.push(named(`${floor.name} (floor)`, (width) => [-8, 9].map((shift) => [box.right - width, at + shift])));
  }
  for (const point of points) {
    const [left, top] = [x(point.tokens), y(point.value)];
    const summary = `${point.name}: ${Harness.number(point.value)} for ${Math.round(point.tokens)} tokens a turn`;
    const around = (width) => [0, -11, 11].flatMap((shift) => [[left + 7, top + shift], [left - 7 - width, top + shift]]);
    marks.push(shape("path", { class: "interval", d: `M${left} ${y(point.low)}V${y(point.high)}` }));
    marks.push(shape("circle", { cx: left, cy: top, r: 4 }, shape("title", {}, summary)), named(point.name, around));
  }
  return shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title }, marks);
};
