// Numbers and times in words.

/** @import { Cost, Requests, Usage } from "./types.js" */

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

/** @param {number} value */
export function number(value) {
  return NUMBERS.format(value < 100 ? value : Math.round(value));
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * With as many digits as the planner's own words have.
 * @param {number} amount
 * @param {string} currency
 */
export function money(amount, currency, digits = amount < 10 ? 3 : 2) {
  return currency === "USD"
    ? `$${amount.toFixed(digits)}`
    : `${amount.toFixed(digits)} ${currency}`;
}

/** @param {Cost} cost */
export function perHour({ per_hour, estimated, currency }) {
  return `${money(per_hour, currency)}/h${estimated ? " (estimate)" : ""}`;
}

/** @param {Usage} usage */
export function share({ requested, allocatable }) {
  return allocatable > 0 ? `${Math.round((100 * requested) / allocatable)}%` : "–";
}

/** @param {Requests} requests */
export function amounts(requests) {
  const each = Object.entries(requests).map(([name, amount]) => `${amount} ${name}`);
  return each.join(", ") || "nothing";
}

/** The one day that the page covers, if it covers only one. */
let onlyDay = "";

/**
 * @param {string} first
 * @param {string} last
 */
export function coverTimes(first, last) {
  onlyDay = first.slice(0, 10) === last.slice(0, 10) ? last.slice(0, 10) : "";
}

/**
 * With its date wherever that could be in doubt.
 * @param {string} time In RFC 3339, in UTC.
 */
export function clock(time) {
  const day = time.slice(0, 10);
  return day === onlyDay ? time.slice(11, 19) : `${day} ${time.slice(11, 19)}`;
}

/** @param {string} time */
export function dayAndClock(time) {
  return `${time.slice(0, 10)} ${time.slice(11, 19)} UTC`;
}

/** @param {number} seconds */
export function span(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return `${seconds}s`;
  if (hours < 1) return `${minutes}m${seconds % 60}s`;
  return hours < 48 ? `${hours}h${minutes % 60}m` : `${Math.floor(hours / 24)}d`;
}

/**
 * Zero if `end` comes first.
 * @param {string} start
 * @param {string} end
 */
export function secondsBetween(start, end) {
  return Math.max(0, Math.round((Date.parse(end) - Date.parse(start)) / 1000));
}

/**
 * `4m10s ago` or `in 30s`.
 * @param {string} time
 * @param {string} now
 */
export function when(time, now) {
  const ahead = secondsBetween(now, time);
  return ahead > 0 ? `in ${span(ahead)}` : `${span(secondsBetween(time, now))} ago`;
}

/**
 * Capitalises a reason, unless it starts with a name, whose case matters.
 * @param {string} text
 */
export function sentence(text) {
  return /^[a-z]+ /.test(text) ? text.charAt(0).toUpperCase() + text.slice(1) : text;
}

/**
 * Rounds amounts to so many digits in such a way that they still add up to their rounded sum.
 * @param {number[]} amounts
 * @param {number} digits
 */
export function roundTogether(amounts, digits) {
  const exact = amounts.map((it) => it * 10 ** digits);
  const lost = Math.round(exact.reduce((all, it) => all + (it % 1), 0));
  const order = [...exact.entries()].sort(([, a], [, b]) => (b % 1) - (a % 1));
  const raised = new Set(order.slice(0, lost).map(([index]) => index));
  return exact.map((it, index) => (Math.floor(it) + Number(raised.has(index))) / 10 ** digits);
}
