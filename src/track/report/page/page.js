// The summary at the top, the tables of scores and config, and the page as a whole.

const DIVERGED = 3;
const MAX_KEYS_AT_TOP = 4;

function stateBadge(run) {
  const diverged = run.state === "failed" && run.stints.at(-1)?.status === DIVERGED;
  const text = diverged ? "diverged" : run.stopped_early ? "stopped early" : run.state;
  return html("span", { class: `state ${run.state}` }, text);
}

const setting = (config, key) => (Object.hasOwn(config, key) ? html("code", {}, config[key]) : "–");
const progress = (run) => `${count(run.step)} of ${count(run.steps)}`;
const resultNames = unique(runs.flatMap((run) => Object.keys(run.results)));

function tiles(run) {
  const tile = (title, value, remark) =>
    html("div", { class: "card" }, html("small", {}, title), html("b", {}, value), html("small", {}, remark));
  const bests = [run.best, ...Object.values(run.best_by_task)].filter(Boolean);
  const stepOf = (name) =>
    bests.find((best) => name === `best ${best.stream} ${best.metric}`)?.step ??
    { ...run.scores, ...run.held_out }[name.split(" ")[0]]?.step;
  const left = run.seconds_left ? `; ${duration(run.seconds_left)} left` : "";

  return html("div", { class: resultNames.length > 3 ? "tiles many" : "tiles" },
    resultNames.map((name) => tile(name, real(run.results[name]), stepOf(name) >= 0 && `at step ${count(stepOf(name))}`)),
    tile("steps", count(run.step), `of ${count(run.steps)}${left}`),
    tile("allocated time", duration(run.allocated_seconds), `in ${plural(run.stints.length, "stint")}`),
    tile("goodput", percent(run.goodput), "went into kept steps"));
}

function runTable() {
  return html("div", { class: "card" }, table([
    ["run", runLabel],
    ["state", stateBadge],
    ...(report.differences.length <= MAX_KEYS_AT_TOP ? report.differences : []).map((key) => [key, (run) => setting(run.config, key)]),
    ...resultNames.map((name) => [name, (run) => html("b", {}, real(run.results[name])), "number"]),
    ["steps", progress, "number"],
    runs.some((run) => run.seconds_left) && ["left", (run) => (run.seconds_left ? duration(run.seconds_left) : "–"), "number"],
    ["stints", (run) => run.stints.length, "number"],
    ["allocated", (run) => duration(run.allocated_seconds), "number"],
    ["goodput", (run) => percent(run.goodput), "number"],
  ], runs));
}

function foldTable() {
  const spread = (result) => (result ? [result.mean, result.std].filter((each) => each !== null).map(real).join(" ± ") : "–");
  const keys = unique(report.folds.flatMap((group) => Object.keys(group.config)));

  return report.folds.length > 0 && grid(card("full", "Across folds", "mean ± sample standard deviation, of the finished", table([
    ["finished", (group) => `${group.finished} of ${plural(group.folds, "fold")}`],
    ...keys.map((key) => [key, (group) => setting(group.config, key)]),
    ...resultNames.map((name) => [name, (group) => spread(group.results[name]), "number"]),
  ], report.folds)));
}

function notices() {
  return runs
    .filter((run) => run.state === "failed" && run.stints.length > 0)
    .map((run) => html("p", { class: "card notice" }, html("b", {}, `${run.name}: `), run.stints.at(-1).ended));
}

function scoreSection() {
  const rows = runs.flatMap((run) => Object.entries(run.scores).map(([stream, scores]) => ({ run, stream, scores })));
  const metrics = unique(rows.flatMap((row) => Object.keys(row.scores)))
    .filter((name) => name !== "step" && !OF_ONE_OUTPUT.test(name))
    .sort((a, b) => metricRank(a) - metricRank(b));
  const remark = rows.some((row) => isTest(row.stream) && row.run.best) && html("small", {}, "Tests are of the best weights.");

  rows.sort((a, b) => a.stream.localeCompare(b.stream));
  return rows.length > 0 && section("Latest scores", remark, html("div", { class: "card" }, table([
    ["set", (row) => row.stream],
    several && ["run", (row) => runLabel(row.run)],
    ["step", (row) => count(row.scores.step), "number"],
    ...metrics.map((name) => [name, (row) => real(row.scores[name]), "number"]),
  ], rows)));
}

// The longer side runs down the page.
function differenceTable(keys) {
  if (keys.length === 0) return html("p", { class: "soft" }, "The configs are the same.");
  if (keys.length > runs.length)
    return table([["key", (key) => key], ...runs.map((run) => [runLabel(run), (key) => setting(run.config, key)])], keys);
  return table([["run", runLabel], ...keys.map((key) => [key, (run) => setting(run.config, key)])], runs);
}

function configSection() {
  const config = runs[0].config;
  const shared = Object.keys(config).filter((key) => runs.every((run) => run.config[key] === config[key]));
  const others = unique(runs.flatMap((run) => Object.keys(run.config))).filter((key) => key !== "run.dir" && !shared.includes(key));
  const lists = groupBy(shared, (key) => key.split(".")[0]).map(([, keys]) =>
    html("dl", {}, keys.map((key) => html("div", {}, html("dt", {}, key), html("dd", {}, setting(config, key))))));

  return section("Config", [], grid(
    several && card("full", "Differences", "", differenceTable(others)),
    html("details", { class: "card full", open: several ? undefined : "" },
      html("summary", {}, several ? "The same in all runs" : "Every key"),
      html("div", { class: "settings" }, lists))));
}

function header() {
  const [run] = runs;
  const about = (key) => runs.every((each) => each.config[key] === run.config[key]) && run.config[key];
  const folder = report.folder.split("/").at(-1);
  const facts = [
    about("model.name"),
    about("optimizer.name"),
    about("train.batch") && `batch ${about("train.batch")}`,
    !several && run.parent && `branched off ${run.parent}`,
    !several && run.digest && `digest ${run.digest}`,
  ];

  document.title = `${several ? plural(runs.length, "run") : run.name} · stint report`;
  return html("header", {},
    html("div", { class: "heading", style: "margin: 0" },
      html("h1", {}, several ? `${plural(runs.length, "run")}${folder && ` in ${folder}`}` : run.name),
      !several && stateBadge(run)),
    html("p", { class: "soft" }, facts.filter(Boolean).join(" · ")));
}

fill(document.body, {}, [
  header(), notices(), several ? runTable() : tiles(runs[0]), foldTable(),
  curveSections(), scoreSection(), stintSection(), predictionSection(), machineSection(), configSection(),
  html("footer", { class: "soft" }, `Made by stint ${report.version} on ${date(report.made)}.`), tip,
]);
redraw();
addEventListener("resize", redraw);
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((each) => (each.open = true)));
