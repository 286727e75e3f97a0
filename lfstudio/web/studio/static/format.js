/* Numbers and names as the pages write them. */

export const KINDS = {
  keyword: "Keywords",
  regex: "Pattern",
  similar: "Phrasing",
  neighbours: "Meaning",
  plain: "Python",
};

export const number = (value) => value.toLocaleString("en");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function percent(share, digits = 1) {
  if (share === null || share === undefined) return "–";
  const least = 10 ** -digits;
  return share > 0 && 100 * share < least / 2 ? `<${least}%` : `${(100 * share).toFixed(digits)}%`;
}

/** What a precision rests on: "18 of 20, likely 68% to 98%". */
export function interval({ right, total, low, high }) {
  return `${number(right)} of ${number(total)}, likely ${percent(low, 0)} to ${percent(high, 0)}`;
}

export const moment = (iso) =>
  new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const holds = (text, part) => text.toLowerCase().includes(part.trim().toLowerCase());
