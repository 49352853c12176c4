// Which curves share a chart: one metric of one task, over all runs and sets.

const DASHES = [undefined, "5 4", "1 4", "9 4 1 4"];
const GB = 1e-9;
const MAX_PINNED_RUNS = 12;

// Titles and scales of the metrics that stint itself records outside evaluation.
const KNOWN = new Map([
  ["train/lr", { title: "Learning rate", fromZero: true, isRate: true }],
  ["time/data_wait", { title: "Wait for data", unit: "ms a step", factor: 1e3, fromZero: true, smoothed: true }],
  ["time/checkpoint_pause", { title: "Pause for a checkpoint", unit: "ms", factor: 1e3, fromZero: true }],
  ["system/host_memory", { title: "Host memory", unit: "GB, on rank 0", factor: GB, fromZero: true }],
  ["system/gpu_use", { title: "GPU use", unit: "%", factor: 100, fromZero: true }],
  ["system/gpu_memory", { title: "GPU memory", unit: "GB", factor: GB, fromZero: true }],
  ["system/gpu_power", { title: "GPU power", unit: "W", fromZero: true }],
  ["system/gpu_temperature", { title: "GPU temperature", unit: "°C" }],
]);

const METRIC_ORDER = ["loss", "dice", "iou", "accuracy", "f1", "auroc", "average_precision", "precision", "recall", "rmse", "mae", "r2"];
const metricRank = (name) => (METRIC_ORDER.indexOf(name) + 1 || 99);
const OF_ONE_OUTPUT = /^(dice|iou|rmse)_(\d+)$/;
const isLoss = (column) => column === "loss" || column.endsWith(".loss");

function splitStream(stream) {
  const dot = stream.lastIndexOf(".");
  return { task: stream.slice(0, Math.max(dot, 0)), set: stream.slice(dot + 1) };
}

function curveCard(size, height, title, series, options) {
  return card(size, title, options.unit, drawing(title, (width) => chart(width, height, series, options)));
}

const allCurves = runs.flatMap((run) => run.curves.map((curve) => ({ run, curve })));

// One chart for each column of the chosen streams.
function plainCharts(chosen) {
  const entries = allCurves.filter(({ curve }) => chosen(curve.stream));

  return groupBy(entries, ({ curve }) => `${curve.stream}/${curve.column}`).map(([key, members]) => {
    const { stream, column } = members[0].curve;
    const loss = stream === "train" && isLoss(column);
    const title = key === "train/loss" ? "Training loss" : loss ? `Training loss of ${column.slice(0, -5)}` : `${stream} ${column}`;
    const options = KNOWN.get(key) ?? { title, isLoss: loss, smoothed: loss };
    const series = members.map(({ run, curve }) => ({
      run, curve, label: run.name, paint: run.colour,
      points: pointsOf(curve, options),
    }));
    return { key, series, options };
  });
}

function trainingCards() {
  const place = ({ key }) => ["train/lr", "train/loss"].indexOf(key);

  return plainCharts((stream) => stream === "train")
    .sort((a, b) => place(b) - place(a))
    .map((each) => {
      const smoothed = each.series.some(({ points }) => points.some((point) => point.line !== point.value));
      const remark = each.key === "train/loss" ? "smoothed; the pale band has every step" : "smoothed";
      const options = { ...each.options, unit: smoothed && remark };
      return curveCard(each.key === "train/loss" ? "wide" : "", place(each) < 0 ? 190 : 270, options.title, each.series, options);
    });
}

const isMachine = (stream) => stream === "time" || stream === "system";

// A test has one row, and stands in the table of scores.
const isTest = (stream) => /^test(_|$)/.test(splitStream(stream).set);
const isEvaluation = (stream) => stream !== "train" && !isMachine(stream) && !isTest(stream);

// One run tells its sets apart by colour; several have a colour each, and use dashes.
function evaluationSets() {
  const names = unique(allCurves.map(({ curve }) => curve.stream).filter(isEvaluation).map((stream) => splitStream(stream).set));

  names.sort((a, b) => (b === "val") - (a === "val"));
  return new Map(names.map((name, index) => [name, {
    name,
    shown: index === 0 || !several,
    paint: several ? null : colour(index),
    dashes: several ? DASHES[index % DASHES.length] : undefined,
  }]));
}

function evaluationCards(sets) {
  const entries = allCurves
    .filter(({ curve }) => isEvaluation(curve.stream))
    .map((entry) => ({ ...entry, ...splitStream(entry.curve.stream) }))
    .sort((a, b) => a.task.localeCompare(b.task) || metricRank(a.curve.column) - metricRank(b.curve.column));

  // The scores of single classes or channels share a chart.
  const titleOf = (column) => column.replace(OF_ONE_OUTPUT, (_, name) => `${name} by ${name === "rmse" ? "channel" : "class"}`);

  return groupBy(entries, ({ task, curve }) => `${task}${task && ": "}${titleOf(curve.column)}`).map(([title, members]) => {
    const series = members.map(({ run, curve, task, set: name }) => {
      const set = sets.get(name);
      const best = task ? run.best_by_task[task] : run.best;
      const output = curve.column.match(OF_ONE_OUTPUT)?.[2];
      return {
        run, curve, set,
        label: [several && run.name, name, output].filter(Boolean).join(", "),
        paint: output && !several ? colour(Number(output)) : set.paint ?? run.colour,
        dashes: set.dashes,
        points: pointsOf(curve, {}),
        best: best?.stream === curve.stream && best.metric === curve.column ? best.step : undefined,
      };
    });
    return curveCard("", 190, title, series, { isLoss: isLoss(members[0].curve.column) });
  });
}

function setToggle(set) {
  const line = svg("path", { class: "line", d: "M1 6h22", stroke: set.paint ?? "currentColor", "stroke-dasharray": set.dashes });
  return toggle(set, "shown", svg("svg", { width: 24, height: 12 }, line), set.name);
}

function curveSections() {
  const sets = evaluationSets();
  const kinds = runs.flatMap(interruptions).map((event) => event.kind);
  const training = trainingCards();

  runs.forEach((run) => (run.shown = true));
  return html("div", {},
    several && html("nav", { class: `controls ${runs.length <= MAX_PINNED_RUNS ? "pinned" : ""}` },
      runs.map((run) => toggle(run, "shown", runLabel(run)))),
    training.length > 0 && section("Training",
      toggle(view, "logarithmic", html("span", { class: "tick" }), "logarithmic"),
      grid(training),
      legend(
        kinds.includes("stopped") && [markKey("stopped"), "stopped with a checkpoint"],
        kinds.includes("killed") && [markKey("killed"), "killed or failed; resumed from here"],
        allCurves.some(({ curve }) => curve.broken !== null && isLoss(curve.column)) && [markKey("broken"), "not finite"],
        runs.some((run) => run.best) && [markKey("best"), "best checkpoint"],
        html("span", { class: "on-screen" }, "Drag to zoom; double-click to see all."))),
    sets.size > 0 && section("Evaluation", [...sets.values()].map(setToggle), grid(evaluationCards(sets))));
}

function machineSection() {
  const cards = plainCharts(isMachine).map(({ series, options }) => curveCard("", 170, options.title, series, options));
  return cards.length > 0 && section("Machine", [], grid(cards));
}
