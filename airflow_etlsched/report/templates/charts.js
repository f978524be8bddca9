// Canvas, because a hundred thousand SVG bars freeze a browser.
const STRIDE = 6; // start, length, first slot, slots, run, task
const AXIS = 20;
const view = { from: 0, to: data.end || 1, dag: -1 };
const painters = [];
const tip = document.getElementById("tip");
const colours = data.dags.map((_, dag) => `hsl(${(dag * 137.5 + 210) % 360} 58% ${[52, 64, 42][dag % 3]}%)`);

function clock(seconds) {
  const units = [["d", 86400], ["h", 3600], ["m", 60]];
  const parts = [];
  for (const [name, size] of units) {
    if (seconds >= size) parts.push(Math.floor(seconds / size) + name);
    seconds %= size;
  }
  if (seconds >= 0.005 || !parts.length) parts.push(+seconds.toFixed(2) + "s");
  return parts.slice(0, 3).join(" ");
}

function add(parent, tag, text, className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function chart(parent, label, height, paint, describe) {
  add(parent, "p", label, "quiet");
  const canvas = add(parent, "canvas", "");
  canvas.style.height = height + AXIS + "px";
  const timeAt = (event) => view.from + (event.offsetX / canvas.clientWidth) * (view.to - view.from);
  let dragged = null;
  canvas.onmousedown = (event) => (dragged = [event.offsetX, timeAt(event)]);
  canvas.onmouseup = (event) => {
    if (dragged && Math.abs(event.offsetX - dragged[0]) > 4) {
      [view.from, view.to] = [dragged[1], timeAt(event)].sort((a, b) => a - b);
      draw();
    }
    dragged = null;
  };
  canvas.ondblclick = () => (Object.assign(view, { from: 0, to: data.end || 1 }), draw());
  canvas.onmouseleave = () => (tip.hidden = true);
  canvas.onmousemove = (event) => {
    tip.textContent = describe ? describe(timeAt(event), 1 - event.offsetY / height) : "";
    tip.hidden = !tip.textContent;
    tip.style.left = Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20) + "px";
    tip.style.top = event.clientY + 14 + "px";
  };
  painters.push(() => {
    const width = canvas.clientWidth;
    canvas.width = width * devicePixelRatio;
    canvas.height = (height + AXIS) * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.fillStyle = "#8882";
    pen.fillRect(0, 0, width, height);
    const scale = width / (view.to - view.from);
    paint(pen, width, scale);
    const steps = [0.1, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 604800];
    const step = steps.find((each) => each * scale > 80) || Math.ceil(80 / scale / 604800) * 604800;
    pen.fillStyle = getComputedStyle(document.body).color;
    pen.font = "11px system-ui";
    for (let tick = Math.ceil(view.from / step); tick * step < view.to; tick++) {
      const x = (tick * step - view.from) * scale;
      pen.fillRect(x, height, 1, 4);
      pen.fillText(clock(tick * step), x + 3, height + 14);
    }
  });
}

function gantt(parent, label, bars, rows) {
  const height = Math.max(40, Math.min(rows * 14, 220));
  const row = height / rows;
  const paint = (pen, width, scale) => {
    for (let i = 0; i < bars.length; i += STRIDE) {
      const x = (bars[i] - view.from) * scale, length = bars[i + 1] * scale;
      if (x > width || x + length < 0) continue;
      const dag = data.runs[bars[i + 4]][0];
      pen.fillStyle = view.dag < 0 || view.dag === dag ? colours[dag] : "#8884";
      const top = height - (bars[i + 2] + bars[i + 3]) * row;
      pen.fillRect(x, top, length > 4 ? length - 1 : Math.max(length, 0.05), bars[i + 3] * row - (row > 4 ? 1 : 0));
    }
  };
  const describe = (time, share) => {
    for (let i = 0; i < bars.length && bars[i] <= time; i += STRIDE) {
      const slot = share * rows - bars[i + 2];
      if (time > bars[i] + bars[i + 1] || slot < 0 || slot > bars[i + 3]) continue;
      const [dag, run] = data.runs[bars[i + 4]];
      return `${data.dags[dag]} / ${run}\n${data.tasks[bars[i + 5]]}\nat ${clock(bars[i])}, for ${clock(bars[i + 1])}`;
    }
    return "";
  };
  chart(parent, label, height, paint, describe);
}

function utilisation(parent, sides, rows) {
  const height = 70, pixels = 3;
  const paint = (pen, width, scale) =>
    sides.forEach(({ bars }, side) => {
      const bins = new Float64Array(Math.ceil(width / pixels));
      for (let i = 0; i < bars.length; i += STRIDE) {
        const from = ((bars[i] - view.from) * scale) / pixels, to = from + (bars[i + 1] * scale) / pixels;
        for (let bin = Math.max(0, Math.floor(from)); bin < Math.min(to, bins.length); bin++)
          bins[bin] += (Math.min(to, bin + 1) - Math.max(from, bin)) * bars[i + 3];
      }
      pen.beginPath();
      bins.forEach((slots, bin) => pen.lineTo((bin + 0.5) * pixels, height - 1 - (slots / rows) * (height - 2)));
      pen.strokeStyle = side ? "#2f7de1" : "#8a919c";
      pen.lineWidth = 1.5;
      pen.stroke();
    });
  chart(parent, `Utilisation, from 0 to ${rows} slots: before in grey, after in blue`, height, paint);
}

function draw() {
  painters.forEach((paint) => paint());
}

const charts = document.getElementById("charts");
const pools = data.sides.map((side) => new Map(side.pools));
for (const name of [...new Set(pools.flatMap((side) => [...side.keys()]))].sort()) {
  const sides = pools.map((side) => side.get(name) || { bars: [], used: 0, slots: null });
  const used = Math.max(...sides.map((side) => side.used), 1), slots = Math.max(...sides.map((side) => side.slots));
  const rows = slots <= 2 * used ? Math.max(slots, used) : used;
  add(charts, "h3", `Pool ${name}` + (slots ? ` (${slots} slots)` : ""));
  sides.forEach((side, number) => gantt(charts, `${number ? "After" : "Before"}: ${data.sides[number].policy}`, side.bars, rows));
  utilisation(charts, sides, rows);
}
const dagRows = document.querySelectorAll("#dags tbody tr");
dagRows.forEach((row, dag) => {
  row.querySelector(".swatch").style.background = colours[dag];
  row.onclick = () => {
    dagRows[view.dag]?.classList.remove("chosen");
    view.dag = view.dag === dag ? -1 : dag;
    dagRows[view.dag]?.classList.add("chosen");
    draw();
  };
});
addEventListener("resize", draw);
draw();
