// Shows the counts, and the accuracy on the randomly drawn examples.

import { createSvgElement, getElement } from "./dom.js";

const PLOT = { left: 34, right: 292, top: 6, bottom: 100 };

const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

export function renderProgress(status) {
  const latest = status.curve.at(-1);
  getElement("accuracy").textContent = latest
    ? `${formatPercent(latest.accuracy)} (95% interval: ${latest.interval.map(formatPercent).join(" to ")})`
    : "No estimate yet";
  getElement("method").textContent =
    `${formatPercent(status.random_fraction)} of the examples are drawn at random and shown without a suggestion. ` +
    `The estimate uses only those: ${status.test_count} so far.`;
  getElement("counts").textContent =
    `${status.label_count.toLocaleString()} of ${status.example_count.toLocaleString()} labelled, ` +
    `${status.skipped_count} skipped.`;
  getElement("fitting").hidden = !status.is_fitting;
  getElement("curve").replaceChildren(...(latest ? createCurve(status.curve) : []));
}

function createCurve(curve) {
  const maxCount = curve.at(-1).label_count;
  const getX = (point) => PLOT.left + ((PLOT.right - PLOT.left) * point.label_count) / maxCount;
  const getY = (fraction) => PLOT.bottom - (PLOT.bottom - PLOT.top) * fraction;
  const listPoints = (getValue) => curve.map((point) => `${getX(point)},${getY(getValue(point))}`);
  const band = [...listPoints((point) => point.interval[0]), ...listPoints((point) => point.interval[1]).reverse()];
  return [
    createSvgElement("polygon", { points: band.join(" ") }),
    ...[0, 0.5, 1].flatMap((tick) => [
      createSvgElement("line", { x1: PLOT.left, x2: PLOT.right, y1: getY(tick), y2: getY(tick) }),
      createSvgElement("text", { x: PLOT.left - 4, y: getY(tick) + 3, "text-anchor": "end" }, formatPercent(tick)),
    ]),
    createSvgElement("polyline", { points: listPoints((point) => point.accuracy).join(" ") }),
    ...curve.map((point) => createSvgElement("circle", { cx: getX(point), cy: getY(point.accuracy), r: 2.5 })),
    createSvgElement("text", { x: PLOT.left, y: 114 }, "0"),
    createSvgElement("text", { x: PLOT.right, y: 114, "text-anchor": "end" }, `${maxCount} training labels`),
  ];
}
