import type { Span } from "../../engine/types";
import { day, hour, minute } from "../../format";
import { times } from "../../preferences";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

export type Scale = { name: string; step: number; steps: number };

export const WEEK: Scale = { name: "7 days", step: 2 * HOUR, steps: 84 };
export const MONTH: Scale = { name: "30 days", step: 8 * HOUR, steps: 90 };

/** From the closest zoom to the widest. */
export const SCALES: Scale[] = [
  { name: "1 hour", step: MINUTE, steps: 60 },
  { name: "6 hours", step: 5 * MINUTE, steps: 72 },
  { name: "24 hours", step: 15 * MINUTE, steps: 96 },
  WEEK,
  MONTH,
  { name: "90 days", step: DAY, steps: 90 },
  { name: "1 year", step: 5 * DAY, steps: 73 },
];

const TICKS = [10 * MINUTE, HOUR, 4 * HOUR, DAY, 5 * DAY, 15 * DAY, 60 * DAY];

const offsetAt = (time: number) => (times.get() === "UTC" ? 0 : new Date(time).getTimezoneOffset() * MINUTE);

/** Its last step holds `time`. Steps start on the hours and days of the admin's clock. */
export function spanUpTo(time: number, { step, steps }: Pick<Scale, "step" | "steps">): Span {
  const offset = offsetAt(time);
  const end = (Math.floor((time - offset) / step) + 1) * step + offset;
  return { from: new Date(end - step * steps).toISOString(), step, steps };
}

export const startOf = (span: Span, index: number) => Date.parse(span.from) + index * span.step;

export function stepAt(span: Span, time: number): number | undefined {
  const index = Math.floor((time - Date.parse(span.from)) / span.step);
  return index >= 0 && index < span.steps ? index : undefined;
}

/** Across a change to or from summer time, a step starts an hour off midnight. */
const dayFrom = (midnight: number) => day(midnight + HOUR);

export function nameOfStep(span: Span, index: number): string {
  const [from, to] = [startOf(span, index), startOf(span, index + 1)];
  if (span.step < DAY) return `${minute(from)} to ${hour(to)}`;
  return span.step === DAY ? dayFrom(from) : `${dayFrom(from)} to ${dayFrom(to - DAY)}`;
}

export const tickOf = (span: Span, index: number) => (span.step < HOUR ? hour : dayFrom)(startOf(span, index));

/** The steps that start on a round time, with room for a label after them. */
export function ticksOf(span: Span): number[] {
  const every = TICKS.find((tick) => tick * 7 >= span.step * span.steps) ?? span.step;
  const offset = offsetAt(startOf(span, span.steps));
  const labelled = Array.from({ length: Math.floor(span.steps * 0.92) }, (_, index) => index);
  return labelled.filter((index) => (startOf(span, index) - offset) % every < span.step);
}
