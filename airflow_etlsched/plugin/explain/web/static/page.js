import { clip, colour, draw, drawGraph, duration } from "./graph.js";

const REFRESH_MS = 3000;
const element = (id) => document.getElementById(id);
let timer;

function followTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const airflow = window.parent === window ? null : window.parent.document.documentElement;
  const apply = () => document.documentElement.classList.toggle("dark", airflow ? airflow.classList.contains("dark") : system.matches);
  if (airflow) new MutationObserver(apply).observe(airflow, { attributeFilter: ["class"] });
  system.addEventListener("change", apply);
  apply();
}

async function call(route, query, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json", "X-Etlsched": "1" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${route}?${new URLSearchParams(query)}`, body && post);
  const result = await response.json();
  if (!response.ok) throw new Error(response.status === 401 ? "Log in again." : result.detail);
  return result;
}

function add(parent, tag, text = "", properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }, properties));
}

function say(text, bad) {
  Object.assign(element("status"), { textContent: text, className: bad ? "late" : "" });
}

function button(row, label, action) {
  add(add(row, "td"), "button", label, { onclick: () => action().catch((error) => say(error.message, true)) });
}

function fill(id, items, cells) {
  const body = element(id).tBodies[0];
  body.replaceChildren();
  return items.map((item) => {
    const row = add(body, "tr");
    for (const text of cells(item)) add(row, "td", text, { title: text });
    return [row, item];
  });
}

function showPools(data) {
  const parent = element("pools"), width = parent.clientWidth;
  const from = data.now - data.window / 6, scale = width / (data.window * 1.2);
  const x = (time) => Math.max((time - from) * scale, 0);
  const numbers = new Map(data.dags.map((name, number) => [name, number]));
  parent.replaceChildren();
  if (!data.pools.length) add(parent, "p", "Nothing is running or waiting.");
  for (const pool of data.pools) {
    add(add(parent, "h3", pool.name), "small", `${pool.busy} of ${pool.slots ?? "unlimited"} slots busy`);
    const used = Math.max(1, ...pool.bars.map((bar) => bar.first + bar.count));
    const rows = pool.slots && pool.slots <= 2 * used ? Math.max(pool.slots, used) : used;
    const height = Math.min(rows * 19, 160), row = height / rows;
    const svg = draw(parent, "svg", { width, height: height + 16 });
    draw(svg, "rect", { class: "track", width, height, rx: 3 });
    for (const bar of pool.bars) {
      const left = x(bar.start), length = x(bar.end) - left, y = bar.first * row;
      const name = bar.dag_id ? `${bar.dag_id}.${bar.task_id}` : "another DAG", group = draw(svg, "g");
      const fill = bar.dag_id ? colour(numbers.get(bar.dag_id)) : "#888";
      draw(group, "rect", { class: bar.kind, x: left, y, width: Math.max(length - 1, 0.5), height: bar.count * row - Math.min(1.5, row / 4), rx: 2, fill });
      draw(group, "title", {}, `${name}\n${bar.run_id ?? ""}\n${bar.kind}, ${duration(bar.end - bar.start)}`);
      const room = Math.floor((length - 8) / 6.4), label = name.length > room && bar.dag_id ? bar.task_id : name;
      if (room > 3 && bar.count * row > 14) draw(group, "text", { x: left + 8, y: y + 13 }, clip(label, room));
    }
    draw(svg, "line", { class: "now", x1: x(data.now), x2: x(data.now), y2: height + 3 });
    const step = [10, 30, 60, 120, 300, 600, 1800, 3600].find((each) => each * scale > 90) ?? 7200;
    for (let ahead = 0; ahead <= data.window; ahead += step)
      draw(svg, "text", { x: x(data.now + ahead), y: height + 14, "text-anchor": "middle" }, ahead ? `+${duration(ahead)}` : "now");
  }
}

function show(data) {
  const until = (time) => (time === null ? "unknown" : duration(time - data.now));
  const note = (shown, all) => (all > shown ? `the first ${shown} of ${all}` : all ? "" : "none");
  const order = data.policy ? `${data.policy} policy` : "stock ordering: etlsched is not scheduling";
  const clock = new Date(data.now * 1000).toLocaleTimeString();
  say(data.schedulers ? `${data.waiting} waiting in ${data.active_runs} runs · ${order} · as of ${clock}` : "No scheduler is alive.", !data.schedulers);
  const choice = element("dag"), known = new Set([...choice.options].map((option) => option.value));
  for (const name of data.dags) if (!known.has(name)) add(choice, "option", name, { value: name });
  showPools(data);

  element("queue-note").textContent = note(data.queue.length, data.queue_length);
  const waiting = (task) => [
    task.position,
    `${task.dag_id}.${task.task_id}` + (task.map_index < 0 ? "" : `[${task.map_index}]`),
    task.run_id,
    task.pool,
    duration(data.now - task.since),
    until(task.expected_start),
    task.standing,
    task.reason + (task.behind ? `, for ${task.behind[0]}.${task.behind[2]}` : ""),
  ];
  for (const [row, { dag_id, run_id, task_id }] of fill("queue", data.queue, waiting))
    button(row, "Why?", async () => {
      const [answer] = await call("why", { dag_id, run_id, task_id });
      Object.assign(element("why"), { hidden: false, textContent: answer.sentences.join("\n") });
    });

  element("runs-note").textContent = note(data.runs.length, data.run_count);
  const atRisk = (run) => run.chance_late >= 0.1;
  const outlook = (run) => [
    run.dag_id,
    run.run_id,
    run.state + (run.boosted_until ? `, boosted for ${until(run.boosted_until)}` : ""),
    until(run.finish),
    run.high > run.low ? `${until(run.low)} to ${until(run.high)}` : "",
    run.deadline === null ? "" : run.deadline < data.now ? "missed" : `in ${until(run.deadline)}: ` + (atRisk(run) ? `at risk (${Math.round(100 * run.chance_late)}%)` : "on time"),
  ];
  for (const [row, run] of fill("runs", data.runs, outlook)) {
    row.lastChild.classList.toggle("late", atRisk(run));
    if (data.editable.includes(run.dag_id) && data.policy === "default")
      button(row, run.boosted_until ? "Undo boost" : "Boost", async () => {
        await call("boost", {}, { dag_id: run.dag_id, run_id: run.run_id, undo: Boolean(run.boosted_until) });
        await refresh();
      });
  }
}

async function refresh() {
  try {
    const dag_id = element("dag").value;
    if (!document.hidden) show(await call("overview", dag_id ? { dag_id } : {}));
  } catch (error) {
    say(error.message, false);
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, REFRESH_MS);
}

element("dag").onchange = async ({ target: { value: dag_id } }) => {
  element("graph-section").hidden = !dag_id;
  element("graph").replaceChildren();
  element("why").hidden = true;
  refresh();
  try {
    const dag = dag_id && (await call("graph", { dag_id }));
    if (dag && element("dag").value === dag_id) drawGraph(element("graph"), dag);
  } catch (error) {
    element("graph").textContent = error.message;
  }
};
followTheme();
refresh();
