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
  const count = (key) => Math.max(0, ...dag.tasks.map((task) => task[key])) + 1;
  const svg = draw(parent, "svg", { width: count("column") * across, height: count("row") * down + 28 });
  for (const stratum of new Set(dag.tasks.map((task) => task.stratum))) {
    const columns = dag.tasks.filter((task) => task.stratum === stratum).map((task) => task.column);
    const [left, right] = [Math.min(...columns) * across, (Math.max(...columns) + 1) * across];
    draw(svg, "rect", { class: "track", x: left, width: right - left - 6, height: "100%", rx: 6 });
    draw(svg, "text", { x: left + 8, y: 15 }, `stratum ${stratum}`);
  }
  for (const task of dag.tasks) Object.assign(task, { x: task.column * across + 17, y: task.row * down + 24 });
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
