// As words.py, for the figures that narrowing rewrites. A test holds the two side by side.

const MISSING = "–", HOUR = 3600, DAY = 86400;

// Python rounds a half to the even side.
const round = value => Math.abs(value % 1) === 0.5 ? 2 * Math.round(value / 2) : Math.round(value);
const whole = value => round(value).toLocaleString("en-US");

function duration(seconds) {
  if (!Number.isFinite(seconds)) return MISSING;
  if (seconds > 0 && seconds < 0.5) return "under 1 s";
  const units = [[HOUR, 1, 60, "min", "s"], [2 * DAY, 60, 60, "h", "min"], [Infinity, HOUR, 24, "d", "h"]];
  const [, small, perLarge, ...names] = units.find(([limit, small]) => round(seconds / small) * small < limit);
  const steps = round(seconds / small);
  const parts = [Math.floor(steps / perLarge), steps % perLarge].map((amount, place) => amount && `${whole(amount)} ${names[place]}`);
  return parts.filter(Boolean).join(" ") || "0 s";
}

function number(value) {
  if (value > 0 && value < 0.001) return "<0.001";
  return value >= 100 ? whole(value) : String(Number(value.toPrecision(value >= 1 ? 3 : 2)));
}

function percent(fraction) {
  if (!Number.isFinite(fraction)) return MISSING;
  if (fraction > 0 && fraction < 0.01) return "<1%";
  return fraction > 0.99 && fraction < 1 - 1e-9 ? ">99%" : `${round(100 * fraction)}%`;
}

function count(amount, noun) {
  return `${number(amount)} ${noun}${number(amount) === "1" ? "" : "s"}`;
}

function moment(at_s, calendar) {
  const [date, time] = new Date(at_s * 1000).toISOString().slice(0, -5).split("T");
  return calendar ? `${date} ${time} UTC` : `day ${Math.floor(at_s / DAY)} ${time}`;
}
