// A value over the last stretch of simulated time.

const WINDOW_S = 30;
const MOST_POINTS = 600;

export class Plot {
  constructor(row, stepwise) {
    this.path = row.querySelector("path");
    this.scale = row.querySelector(".scale");
    this.stepwise = stepwise;
    this.points = [];
  }

  add(time, level) {
    const { points } = this;
    const last = points.at(-1);
    if (!Number.isFinite(level) || (last?.time === time && last.level === level)) return;
    points.push({ time, level });
    // At a high speed the window widens, so that it still holds a curve.
    while (points.length > MOST_POINTS || (points.length > 100 && points[1].time < time - WINDOW_S)) points.shift();
    this.draw(time);
  }

  draw(now) {
    const levels = this.points.map((point) => point.level);
    const [low, high] = [Math.min(...levels), Math.max(...levels)];
    const span = now - this.points[0].time;
    const line = this.points.map(({ time, level }, index) => {
      const x = span ? 1000 * (1 - (now - time) / span) : 1000 * Math.min(index, 1);
      const y = high > low ? 100 * ((high - level) / (high - low)) : 50;
      return !index ? `M${x} ${y}` : this.stepwise ? `H${x}V${y}` : `L${x} ${y}`;
    });
    this.path.setAttribute("d", `${line.join("")}H1000`);
    const short = (number) => Number(number.toPrecision(4));
    this.scale.textContent = high > low ? `${short(low)} … ${short(high)} in ${short(Math.ceil(span))} s` : "";
  }
}
