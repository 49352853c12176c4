// A chart of curves over steps. A long curve comes as buckets of steps, each with its mean, its
// least and its largest value; the line is the mean, and the band around it keeps every spike.

const view = { logarithmic: true, steps: null };
const MARGIN = { left: 48, right: 8, top: 14, bottom: 34 };

function linearTicks(low, high, wanted, smallest = 0) {
  const rough = Math.max((high - low) / wanted, smallest);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const stride = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough * 0.999);
  const first = Math.ceil(low / stride - 1e-9);
  const length = Math.floor(high / stride + 1e-9) - first + 1;
  return Array.from({ length }, (_, i) => Number(((first + i) * stride).toPrecision(12)));
}

function logarithmicTicks(low, high, wanted) {
  const decades = Math.log10(high) - Math.log10(low);
  if (decades < 0.7) return linearTicks(low, high, wanted);

  const powers = linearTicks(Math.floor(Math.log10(low)), Math.log10(high), wanted + 1, 1);
  const factors = decades < wanted / 4 ? [1, 2, 3, 5] : decades < wanted / 2.5 ? [1, 2, 5] : [1];
  return powers
    .flatMap((power) => factors.map((factor) => Number(`${factor}e${power}`)))
    .filter((tick) => tick >= low && tick <= high);
}

// All in one notation and, unless they are of different orders, with the same decimals.
function tickTexts(ticks) {
  if (ticks.some((tick) => tick !== 0 && (Math.abs(tick) < 1e-4 || Math.abs(tick) >= 1e5)))
    return ticks.map((tick) => (tick === 0 ? "0" : tick.toExponential().replace("+", "")));

  const decimals = most(ticks.map((tick) => String(tick).split(".")[1]?.length ?? 0));
  return ticks.map((tick) => (ticks[0] > 0 && ticks.at(-1) > 50 * ticks[0] ? String(tick) : tick.toFixed(decimals)));
}

const stepText = (step, last) =>
  last >= 1e4 && step >= 1000 && step % 100 === 0
    ? step >= 1e6 ? `${step / 1e6}M` : `${step / 1e3}k`
    : count(step);

// A centred mean, whose window narrows towards the start, where a loss falls fastest.
function smooth(values) {
  const widest = Math.floor(values.length / 80);
  return values.map((_, i) => {
    const reach = Math.min(widest, Math.floor(i / 6));
    const near = values.slice(i - reach, i + reach + 1);
    return sum(near) / near.length;
  });
}

function pointsOf(curve, { smoothed, factor = 1 }) {
  const line = smoothed ? smooth(curve.value) : curve.value;
  return curve.step.map((step, i) => ({
    step,
    first: curve.first?.[i] ?? step,
    line: factor * line[i],
    value: factor * curve.value[i],
    low: factor * (curve.low ?? curve.value)[i],
    high: factor * (curve.high ?? curve.value)[i],
  }));
}

// Two things would flatten all else, and so may leave the chart: the score of the untrained model,
// and a loss that explodes, unless it is alone on a logarithmic scale.
function valueRange(shown, options, logarithmic) {
  const visible = shown.flatMap((series) => series.visible);
  const trained = visible.filter((point) => point.step > 0);
  const points = unique(trained.map((point) => point.step)).length >= 3 ? trained : visible;
  const start = most(shown.map((series) => series.points[0].low));
  const capped = options.isLoss && start > 0 && !view.steps && !(logarithmic && shown.length === 1);
  const lows = points.map((point) => point.low).filter((value) => !logarithmic || value > 0);
  const highs = points.map((point) => point.high);
  const usual = highs.filter((value) => !capped || value <= 10 * start);
  const floor = options.isRate ? least(shown.map((series) => most(series.points.map((point) => point.line)))) / 100 : 0;
  const low = logarithmic ? Math.max(floor, least(lows)) : least(options.fromZero ? [0, ...lows] : lows);
  const high = most(usual.length > 0 ? usual : highs);

  if (!(high >= low)) return [logarithmic ? 0.1 : 0, 1];

  const flat = high - low <= 1e-5 * Math.abs(high);
  if (logarithmic) {
    const factor = flat ? 1.05 : (high / low) ** 0.05;
    return [low / factor, high * factor];
  }
  const margin = flat ? Math.abs(high) * 0.05 || 1 : (high - low) * 0.07;
  return [low >= 0 ? Math.max(0, low - margin) : low - margin, high + margin];
}

function axes(frame, steps, values) {
  const { x, y, right, bottom } = frame;
  const texts = tickTexts(values);
  const stepTicks = linearTicks(steps[0], steps[1], Math.max(2, (right - MARGIN.left) / 75), 1);
  return [
    values.map((tick, index) => [
      svg("line", { class: "gridline", x1: MARGIN.left, x2: right, y1: y(tick), y2: y(tick) }),
      svg("text", { x: MARGIN.left - 7, y: y(tick) + 4, "text-anchor": "end" }, texts[index]),
    ]),
    svg("line", { class: "axis", x1: MARGIN.left, x2: right, y1: bottom, y2: bottom }),
    stepTicks.map((tick) => [
      svg("line", { class: "axis", x1: x(tick), x2: x(tick), y1: bottom, y2: bottom + 4 }),
      svg("text", { x: x(tick), y: bottom + 16, "text-anchor": "middle" }, stepText(tick, steps[1])),
    ]),
    svg("text", { x: (MARGIN.left + right) / 2, y: bottom + 31, "text-anchor": "middle" }, "step"),
  ];
}

const MARKS = {
  stopped: (paint) => svg("path", { d: "M-4-4h8l-4 7z", fill: paint }),
  killed: (paint) => svg("path", { d: "M-3.5-3.5l7 7m0-7l-7 7", stroke: paint, "stroke-width": 2 }),
  best: (paint) => svg("circle", { r: 4.5, fill: "var(--card)", stroke: paint, "stroke-width": 2 }),
  broken: (paint) => svg("path", { d: "M0-5l5 5-5 5-5-5z", fill: paint }),
};

const mark = (kind, paint, x, y, size = 1) => svg("g", { transform: `translate(${x} ${y}) scale(${size})` }, MARKS[kind](paint));
const markKey = (kind) => svg("svg", { width: 12, height: 12 }, mark(kind, "currentColor", 6, 6));

const wasLost = (stint) => ![0, 4, 75, 130].includes(stint.status);

function interruptions(run) {
  return run.stints.slice(0, -1).map((stint, index) => ({
    step: stint.last_step,
    kind: wasLost(stint) ? "killed" : "stopped",
    text: `${several ? `${run.name}: ` : ""}stint ${index + 1} ended: ${shorten(stint.ended ?? "", 60)}`,
    paint: several ? run.colour : "var(--soft)",
  }));
}

// Hides what lies above or below the axes.
function plotArea({ width, bottom }, ...children) {
  const [y, height] = [MARGIN.top - 2, bottom - MARGIN.top + 4];
  return svg("svg", { y, width, height, viewBox: `0 ${y} ${width} ${height}` }, children);
}

function trace(series, { x, y }) {
  const points = series.visible;
  const path = (list, key) => list.map((point) => `${x(point.step).toFixed(1)} ${y(point[key]).toFixed(1)}`).join("L");
  const best = points.find((point) => point.first <= series.best && series.best <= point.step);
  const banded = points.some((point) => point.low !== point.line);

  if (points.length === 0) return [];
  return [
    banded && svg("path", {
      class: series.curve.low ? "range thinned" : "range", fill: series.paint, stroke: series.paint,
      d: `M${path(points, "high")}L${path([...points].reverse(), "low")}z`,
    }),
    svg("path", { class: "line", stroke: series.paint, "stroke-dasharray": series.dashes, d: `M${path(points, "line")}` }),
    points.length <= 30 &&
      points.map((point) => svg("circle", { cx: x(point.step), cy: y(point.line), r: 2.3, fill: series.paint })),
    best && mark("best", series.paint, x(best.step), y(best.line)),
  ];
}

function readout(shown, events, frame, step, pixel) {
  const nearest = (points) =>
    points.reduce((a, b) => (Math.abs(b.step - step) < Math.abs(a.step - step) ? b : a));
  const found = shown.filter((series) => series.visible.length).map((series) => [series, nearest(series.visible)]);
  if (found.length === 0) return null;

  const at = nearest(found.map(([, point]) => point));
  const near = found.filter(([, point]) => Math.abs(frame.x(point.step) - frame.x(at.step)) <= 3);
  const stepsOf = (point) => point.first < point.step ? `steps ${count(point.first)}–${count(point.step)}` : `step ${count(point.step)}`;
  const rows = near.slice(0, 16).map(([series, point]) => [
    [swatch(series.paint), series.label],
    html("b", {}, real(point.value)),
    html("small", {}, point.low < point.high && `${real(point.low)} to ${real(point.high)}`, point.step !== at.step && ` (${stepsOf(point)})`),
  ]);
  const notes = events.filter((event) => Math.abs(frame.x(event.step) - pixel) < 6).slice(0, 6);

  return { at, near, title: stepsOf(at), rows: [...rows, ...notes.map((event) => [html("small", {}, event.text)])] };
}

// Hovering reads values, dragging zooms every chart, and a double click shows all again.
function interact(picture, frame, shown, events) {
  const overlay = svg("g", { "pointer-events": "none" });
  const pixelOf = (event) => {
    const box = picture.getBoundingClientRect();
    const pixel = ((event.clientX - box.left) * frame.width) / box.width;
    return Math.min(Math.max(pixel, MARGIN.left), frame.right);
  };
  let anchor = null;

  const pointermove = (event) => {
    const pixel = pixelOf(event);
    const read = readout(shown, events, frame, frame.stepAt(pixel), pixel);
    if (!read) return;

    const x = frame.x(read.at.step);
    overlay.replaceChildren(svg("g", {},
      svg("line", { class: "cursor", x1: x, x2: x, y1: MARGIN.top, y2: frame.bottom }),
      plotArea(frame, read.near.map(([series, point]) =>
        svg("circle", { cx: frame.x(point.step), cy: frame.y(point.value), r: 3.5, fill: series.paint }))),
      anchor !== null && svg("rect", {
        class: "selection", x: Math.min(anchor, pixel), width: Math.abs(pixel - anchor),
        y: MARGIN.top, height: frame.bottom - MARGIN.top,
      })));
    showTip(event, read.title, read.rows);
  };
  const zoom = (steps) => {
    view.steps = steps;
    hideTip();
    redraw();
  };
  const pointerup = (event) => {
    const ends = [anchor ?? pixelOf(event), pixelOf(event)].sort((a, b) => a - b);
    anchor = null;
    if (ends[1] - ends[0] > 8) zoom([Math.floor(frame.stepAt(ends[0])), Math.ceil(frame.stepAt(ends[1]))]);
  };

  return fill(picture, {
    pointermove, pointerup,
    pointerdown: (event) => {
      event.preventDefault();
      anchor = pixelOf(event);
    },
    pointerleave: () => {
      anchor = null;
      overlay.replaceChildren();
      hideTip();
    },
    dblclick: () => zoom(null),
  }, [overlay]);
}

// Beside losses, that suits rates of different orders, as in a sweep.
function isLogarithmic(shown, options) {
  const peaks = shown.map((series) => most(series.points.map((point) => point.line)));

  if (!view.logarithmic) return false;
  if (options.isRate) return least(peaks) > 0 && most(peaks) > 20 * least(peaks);
  return options.isLoss && shown.every((series) => series.points.every((point) => point.line > 0));
}

// Each series has a run, a label, a paint, points, and perhaps dashes, the step of its best score
// and the step at which it stopped being finite.
function chart(width, height, all, options) {
  const shown = all.filter((series) => series.run.shown && (series.set?.shown ?? true));
  const shownRuns = runs.filter((run) => run.shown);
  const last = most([1, ...shownRuns.map((run) => run.step), ...shown.map((series) => series.curve.step.at(-1))]);
  const steps = view.steps ?? [0, last];
  const within = (point) => point.step >= steps[0] && point.step <= steps[1];
  const logarithmic = isLogarithmic(shown, options);

  for (const series of shown) series.visible = series.points.filter(within);
  const [low, high] = valueRange(shown, options, logarithmic);
  const warp = logarithmic ? (value) => Math.log10(Math.max(value, low / 10)) : (value) => value;
  const share = (value) => Math.max(-100, Math.min(100, (warp(value) - warp(low)) / (warp(high) - warp(low))));
  const right = width - MARGIN.right;
  const bottom = height - MARGIN.bottom;
  const frame = {
    width, right, bottom,
    x: (step) => MARGIN.left + ((step - steps[0]) / (steps[1] - steps[0])) * (right - MARGIN.left),
    y: (value) => bottom - share(value) * (bottom - MARGIN.top),
    stepAt: (pixel) => steps[0] + ((pixel - MARGIN.left) / (right - MARGIN.left)) * (steps[1] - steps[0]),
  };

  const breaks = shown.filter((series) => series.curve.broken !== null && options.isLoss).map((series) => ({
    step: series.curve.broken, kind: "broken", paint: series.paint,
    text: `${series.label}: not finite at step ${count(series.curve.broken)}`,
  }));
  const events = [...unique(shown.map((series) => series.run)).flatMap(interruptions), ...breaks].filter(within);
  const ticks = (logarithmic ? logarithmicTicks : linearTicks)(low, high, (bottom - MARGIN.top) / 26);

  return interact(canvas(width, height,
    svg("rect", { width, height, fill: "transparent" }),
    axes(frame, steps, ticks),
    events.map(({ step, kind, paint }) => [
      events.length <= width / 60 &&
        svg("line", { class: "interruption", stroke: paint, x1: frame.x(step), x2: frame.x(step), y1: MARGIN.top, y2: bottom }),
      mark(kind, paint, frame.x(step), MARGIN.top - 7, events.length > width / 25 ? 0.55 : 1),
    ]),
    plotArea(frame, shown.map((series) => trace(series, frame)))), frame, shown, events);
}
