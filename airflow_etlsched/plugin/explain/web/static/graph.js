// Drawing helpers, and a DAG's graph. Names only ever reach the page as textContent.
export function draw(parent, tag, attributes = {}, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

export function duration(seconds) {
  seconds = Math.max(Math.round(seconds), 0);
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m` + (seconds % 60 ? ` ${seconds % 60}s` : "");
  const minutes = Math.round(seconds / 60);
  return `${Math.floor(minutes / 60)}h` + (minutes % 60 ? ` ${minutes % 60}m` : "");
}

export const colour = (number) => `hsl(${(number * 137.5 + 215) % 360} 62% 54%)`;
export const clip = (text, length) => (text.length > length ? text.slice(0, length - 1) + "…" : text);

export function drawGraph(parent, dag) {
  const [width, height, across, down] = [150, 36, 190, 46];
  const tasks = new Map(dag.tasks.map((task) => [task.task_id, task]));
  const bands = [];
  const depth = (task) => {
    const inside = task.upstream.map((name) => tasks.get(name)).filter((other) => other.stratum === task.stratum);
    return (task.depth ??= Math.max(0, ...inside.map((other) => depth(other) + 1)));
  };
  for (const task of dag.tasks) ((bands[task.stratum] ??= [])[depth(task)] ??= []).push(task);
  const rows = Math.max(1, ...bands.flat().map((column) => column.length));
  const svg = draw(parent, "svg", { width: bands.flat().length * across, height: rows * down + 28 });
  let column = 0;
  bands.forEach((band, stratum) => {
    draw(svg, "rect", { class: "track", x: column * across, width: band.length * across - 6, height: "100%", rx: 6 });
    draw(svg, "text", { x: column * across + 8, y: 15 }, `stratum ${stratum}`);
    for (const own of band) {
      own.forEach((task, row) => Object.assign(task, { x: column * across + 17, y: row * down + 24 }));
      column++;
    }
  });
  const step = new Map(dag.critical_path.map((name, number) => [name, number]));
  for (const task of dag.tasks)
    for (const from of task.upstream.map((name) => tasks.get(name))) {
      const [x1, y1, x2, y2] = [from.x + width, from.y + height / 2, task.x, task.y + height / 2];
      const critical = step.get(from.task_id) + 1 === step.get(task.task_id) ? " critical" : "";
      const lane = y1 + down / 2; // an edge that skips columns runs between the rows
      const skipping = `C${x1 + 15} ${y1} ${x1 + 10} ${lane} ${x1 + 30} ${lane}H${x2 - 30}C${x2 - 10} ${lane} ${x2 - 15} ${y2}`;
      const way = x2 - x1 > across ? skipping : `C${x1 + 25} ${y1} ${x2 - 25} ${y2}`;
      draw(svg, "path", { class: "edge" + critical, d: `M${x1} ${y1}${way} ${x2} ${y2}` });
    }
  for (const task of dag.tasks) {
    const group = draw(svg, "g", { transform: `translate(${task.x} ${task.y})` });
    const kind = step.has(task.task_id) ? "node critical" : "node";
    draw(group, "rect", { class: kind, width, height, rx: 5, fill: colour(task.subflow) });
    draw(group, "title", {}, `${task.task_id}\nsubflow ${task.subflow}`);
    draw(group, "text", { x: 7, y: 15, "font-weight": 600 }, clip(task.task_id, 20));
    draw(group, "text", { x: 7, y: 29 }, `${duration(Math.min(...Object.values(task.cost)))}, rank ${duration(task.rank)}`);
  }
}
