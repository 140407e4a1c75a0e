import type { Cell } from "../../engine/types";
import { count, sum } from "../../format";

/**
 * The worst first: a step is drawn as the worst that happened in it. Each has a shape of its own,
 * as the tops and heights of its pieces, so that colour is never the only difference.
 */
export const OUTCOMES = [
  { name: "failed", style: "fill-bad", pieces: [[0, 24]] },
  {
    name: "interrupted",
    style: "fill-halted",
    pieces: [
      [0, 10],
      [14, 10],
    ],
  },
  {
    name: "partial",
    style: "fill-amber",
    pieces: [
      [0, 4],
      [8, 16],
    ],
  },
  { name: "missed", style: "fill-none stroke-caution", pieces: [[0.5, 23]] },
  { name: "running", style: "fill-accent motion-safe:animate-pulse", pieces: [[4, 20]] },
  { name: "cancelled", style: "fill-edge", pieces: [[16, 8]] },
  { name: "succeeded", style: "fill-bar", pieces: [[8, 16]] },
] as const;

export const NOT_DUE = { name: "not due", style: "fill-line", pieces: [[22, 2]] } as const;

export type Outcome = (typeof OUTCOMES)[number] | typeof NOT_DUE;

export const worstOf = (cell?: Cell): Outcome => (cell && OUTCOMES.find(({ name }) => cell[name])) ?? NOT_DUE;

export const runsIn = (cell?: Cell) => sum([...OUTCOMES], ({ name }) => (name === "missed" ? 0 : (cell?.[name] ?? 0)));

export function inWords(cells: (Cell | undefined)[]): string {
  const counts = OUTCOMES.map(({ name }) => [name, sum(cells, (cell) => cell?.[name] ?? 0)] as const);
  const words = counts.filter(([, total]) => total > 0).map(([name, total]) => `${count(total)} ${name}`);
  return words.join(", ") || "Nothing was due";
}
