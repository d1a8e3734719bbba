// Numbers and times as people read them.

const pad = (number, digits = 2) => String(number).padStart(digits, "0");

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

export const percent = (share) => `${share * 100}%`;

/** Media time, such as 1:02:03.4, with that many decimals. */
export function mediaTime(ms, decimals = 1) {
  const seconds = Math.floor(ms / 1000);
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const whole = `${hours ? `${hours}:${pad(minutes)}` : minutes}:${pad(seconds % 60)}`;
  return decimals ? `${whole}.${pad(Math.floor(ms % 1000), 3).slice(0, decimals)}` : whole;
}

export const mediaSpan = ({ start_ms, end_ms }) =>
  start_ms === end_ms ? mediaTime(start_ms) : `${mediaTime(start_ms)}–${mediaTime(end_ms)}`;

const UNITS_MS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
];

export function length(ms) {
  const [unit, unitMs] = UNITS_MS.find(([, each]) => ms >= each) ?? ["second", 1000];
  return (ms / unitMs).toLocaleString("en", { style: "unit", unit, maximumFractionDigits: 1 });
}

export function fromNow(isoTime) {
  const ms = Date.parse(isoTime) - Date.now();
  const [unit, unitMs] = UNITS_MS.find(([, each]) => Math.abs(ms) >= each) ?? ["second", Infinity];
  return new Intl.RelativeTimeFormat("en", { numeric: "auto" }).format(
    Math.round(ms / unitMs),
    unit,
  );
}

export const dateTime = (isoTime) =>
  new Date(isoTime).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** From the local time that a field gives. What is no time is left for the server to refuse. */
export const utc = (local) => (Date.parse(local) ? new Date(local).toISOString() : local);

/** As a field for a local time takes it. */
export function localText(isoTime) {
  const time = new Date(isoTime);
  return new Date(time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

const BYTE_UNITS = ["B", "kB", "MB", "GB", "TB", "PB"];

export function bytes(count) {
  const power = clamp(Math.floor(Math.log10(count || 1) / 3), 0, BYTE_UNITS.length - 1);
  return `${(count / 1000 ** power).toFixed(power ? 1 : 0)} ${BYTE_UNITS[power]}`;
}

export const counted = (count, one, many = `${one}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

/** A name from the API, such as `waiting_review`, as a label. */
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

export const listOf = (text, separator = ",") =>
  text
    .split(separator)
    .map((each) => each.trim())
    .filter(Boolean);

/** The name and the value of text such as `name=value`. With no separator, the value is empty. */
export function pairOf(text, separator) {
  const [name, ...rest] = text.split(separator);
  return [name.trim(), rest.join(separator).trim()];
}
