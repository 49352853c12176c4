// Confusion matrices and sample predictions, of one run at a time.

const MAX_LABELLED_CLASSES = 36;
const MAX_LISTED = 13;

// `cells` lists true class, predicted class and count, for the cells that are not empty.
function cellsOf(matrix) {
  return Array.from({ length: matrix.cells.length / 3 }, (_, i) => {
    const [truth, predicted, samples] = matrix.cells.slice(3 * i, 3 * i + 3);
    return { truth, predicted, samples, share: samples / matrix.totals[truth] };
  });
}

const className = (matrix, index) => String(matrix.classes?.[index] ?? index);

// The square root lets rare mistakes show, and cells as small as a dot need more still.
const heat = (share, palest = 0.04) => palest + (1 - palest) * Math.sqrt(share);

function heatMap(width, matrix, cells, unit) {
  const classes = matrix.totals.length;
  const labelled = classes <= MAX_LABELLED_CLASSES;
  const names = matrix.totals.map((_, index) => shorten(className(matrix, index), 16));
  const longest = labelled ? 6.4 * most(names.map((name) => name.length)) : 26;
  const left = longest + 28;
  const size = Math.min(56, (width - left - 4) / classes);
  const side = size * classes;
  const slanted = labelled && longest > size;
  const below = slanted ? 0.72 * longest + 22 : 22;
  const ticks = labelled ? names.keys() : linearTicks(0, classes - 1, 8, 1);
  const byPlace = new Map(cells.map((cell) => [cell.truth * classes + cell.predicted, cell]));

  const pointermove = (event) => {
    const box = event.target.getBoundingClientRect();
    const index = (share) => Math.max(0, Math.min(classes - 1, Math.floor(share * classes)));
    const truth = index((event.clientY - box.top) / box.height);
    const predicted = index((event.clientX - box.left) / box.width);
    const cell = byPlace.get(truth * classes + predicted);

    showTip(event, cell ? plural(cell.samples, unit) : matrix.whole ? `no ${unit}s` : `few or no ${unit}s`, [
      ["true", className(matrix, truth)], ["predicted", className(matrix, predicted)],
      ["share of the true class", percent(cell?.share ?? 0)],
    ]);
  };

  return canvas(width, side + below + 16,
    cells.map(({ truth, predicted, samples, share }) => {
      const [x, y, extent] = [left + predicted * size, truth * size, labelled ? size - 1 : Math.max(size, 1.5)];
      return [
        svg("rect", { x, y, width: extent, height: extent, rx: labelled ? 2 : 0, fill: "var(--heat)", opacity: heat(share, size < 4 ? 0.3 : undefined) }),
        size >= 7 * String(samples).length + 4 && size >= 16 && svg("text", {
          class: heat(share) > 0.7 ? "inside" : "count", x: x + size / 2, y: y + size / 2 + 3.5, "text-anchor": "middle",
        }, samples),
      ];
    }),
    [...ticks].map((index) => {
      const middle = (index + 0.5) * size;
      const text = labelled ? names[index] : index;
      return [
        svg("text", { x: left - 7, y: middle + 4, "text-anchor": "end" }, text),
        svg("text", {
          transform: `translate(${left + middle + (slanted ? 3 : 0)} ${side + 13}) rotate(${slanted ? -45 : 0})`,
          "text-anchor": slanted ? "end" : "middle",
        }, text),
      ];
    }),
    svg("text", { class: "name", transform: `translate(10 ${side / 2}) rotate(-90)`, "text-anchor": "middle" }, "true"),
    svg("text", { class: "name", x: left + side / 2, y: side + below + 12, "text-anchor": "middle" }, "predicted"),
    svg("rect", { class: "axis", x: left - 1, y: -1, width: side + 1, height: side + 1, rx: 2, fill: "transparent", pointermove, pointerleave: hideTip }));
}

function confusionCards(matrix, unit) {
  const cells = cellsOf(matrix);
  const mistakes = cells.filter((cell) => cell.truth !== cell.predicted).sort((a, b) => b.samples - a.samples);
  const remark = `${matrix.name} at step ${count(matrix.step)}`;

  return grid(
    card("half", "Confusion matrix", remark, drawing("Confusion matrix", (width) => heatMap(width, matrix, cells, unit))),
    card("half", "Most frequent mistakes", `of ${count(sum(matrix.totals))} ${unit}s in ${count(matrix.totals.length)} classes`,
      mistakes.length === 0 ? html("p", { class: "soft" }, "There are none.") : table([
        ["true", (cell) => className(matrix, cell.truth)],
        ["predicted", (cell) => className(matrix, cell.predicted)],
        [`${unit}s`, (cell) => count(cell.samples), "number"],
        ["of the true class", (cell) => percent(cell.share), "number"],
      ], mistakes.slice(0, MAX_LISTED))));
}

function sampleFigure(sample) {
  const sure = sample.probability !== null && html("small", {}, `${Math.round(100 * sample.probability)}%`);

  return html("figure", { class: sample.wrong ? "wrong" : undefined, title: sample.name || `sample ${sample.index}` },
    html("img", { src: sample.image, alt: sample.truth }),
    html("b", {}, sample.predicted), sure,
    (sample.wrong || !sure) && html("small", {}, `true: ${sample.truth}`));
}

function panelsCard(sheet) {
  const figure = (sample) => html("figure", {},
    html("img", { src: sample.image, alt: "input, truth and prediction" }),
    html("b", {}, sample.predicted), html("small", {}, sample.name || `sample ${sample.index}`));

  return card("full", "Sample predictions", `${sheet.name} at step ${count(sheet.step)}; input, truth and prediction`,
    html("div", { class: "samples panels" }, sheet.samples.map(figure)));
}

function sheetCard(sheet) {
  if (sheet.panels) return panelsCard(sheet);

  const { samples } = sheet;
  const classified = samples.some((sample) => sample.probability !== null);
  const wrong = samples.filter((sample) => sample.wrong).length;
  const remark = `${sheet.name} at step ${count(sheet.step)}${classified ? `; ${wrong} of ${samples.length} wrong` : ""}`;

  return card(samples[0]?.image ? "full" : "half", "Sample predictions", remark, samples[0]?.image
    ? html("div", { class: "samples" }, samples.map(sampleFigure))
    : table([
      ["sample", (sample) => sample.name || sample.index],
      ["true", (sample) => sample.truth],
      ["predicted", (sample) => (sample.wrong ? html("b", { class: "wrong" }, sample.predicted) : sample.predicted)],
      classified && ["probability", (sample) => percent(sample.probability), "number"],
    ], samples));
}

function predictionSection() {
  const able = runs.filter((run) => run.confusion.length + run.samples.length > 0);
  const holder = html("div");
  const panels = new Map();
  const show = (run) => {
    const unit = run.curves.some((curve) => curve.column === "iou") ? "pixel" : "sample";

    if (!panels.has(run)) panels.set(run, [grid([...run.samples].reverse().map(sheetCard)), ...[...run.confusion].reverse().map((matrix) => confusionCards(matrix, unit))]);
    holder.replaceChildren(...panels.get(run));
  };
  const change = (event) => {
    show(able[event.target.selectedIndex]);
    redraw();
  };

  if (able.length === 0) return null;
  show(able[0]);
  return section("Predictions",
    several && html("select", { change, "aria-label": "run" }, able.map((run) => html("option", {}, run.name))),
    holder);
}
