import { useState } from "react";

import { More } from "../../components/Page";
import { client } from "../../engine/client";
import { queries } from "../../engine/queries";
import type { Lane, RunFilter, Span } from "../../engine/types";
import { useNavigation } from "../../shell/navigation";
import { inWords, OUTCOMES, runsIn } from "./outcomes";
import { startOf, stepAt, tickOf, ticksOf } from "./span";
import { Legend, Strip } from "./Strip";

const COLUMNS = "grid grid-cols-[minmax(0,1fr)_minmax(0,2.6fr)] items-center gap-x-4 px-4";
const FIRST_LANES = 8;

/** The step of a drain's strip that starts at this time. */
export type Pick = { drain: string; at: number };

export const filterOf = (span: Span, from: number, to: number, drain?: string): RunFilter => ({
  drain,
  from: new Date(startOf(span, from)).toISOString(),
  to: new Date(startOf(span, to)).toISOString(),
});

const isTroubled = ({ cells }: Lane) =>
  Object.values(cells).some((cell) => OUTCOMES.slice(0, 4).some(({ name }) => cell?.[name]));

type Props = { lanes: Lane[]; span: Span; picked?: Pick; onPick: (pick: Pick) => void };

/** A strip for each drain. A step with one run opens it; any other goes to `onPick`. */
export function Lanes({ lanes, span, picked, onPick }: Props) {
  const { showRun } = useNavigation();
  const [showsAll, setShowsAll] = useState(false);
  const pick = async (lane: Lane, index: number) => {
    if (runsIn(lane.cells[index]) !== 1) return onPick({ drain: lane.drain, at: startOf(span, index) });
    const [run] = await client.fetchQuery(queries.runs(filterOf(span, index, index + 1, lane.drain), 1));
    if (run) showRun(run.id);
  };
  // When some must be hidden, they are those with nothing to see.
  const ordered =
    lanes.length > FIRST_LANES ? [...lanes.filter(isTroubled), ...lanes.filter((lane) => !isTroubled(lane))] : lanes;

  return (
    <div>
      <ul>
        {ordered.slice(0, showsAll ? undefined : FIRST_LANES).map((lane) => {
          const words = inWords(Object.values(lane.cells));
          return (
            <li key={lane.drain} className={`${COLUMNS} h-11`}>
              <div title={`${lane.name}: ${words}`}>
                <p className="truncate font-medium">{lane.name}</p>
                <p className="truncate text-xs text-muted">{words}</p>
              </div>
              <Strip
                lane={lane}
                span={span}
                picked={picked?.drain === lane.drain ? stepAt(span, picked.at) : undefined}
                onPick={(index) => void pick(lane, index)}
              />
            </li>
          );
        })}
      </ul>
      <div aria-hidden className={COLUMNS}>
        <div className="relative col-start-2 h-4 text-xs text-muted">
          {ticksOf(span).map((index) => (
            <span
              key={index}
              className="absolute border-l border-line pl-1 whitespace-nowrap"
              style={{ left: `${(index / span.steps) * 100}%` }}
            >
              {tickOf(span, index)}
            </span>
          ))}
        </div>
      </div>
      <div className="flex justify-end px-4 pt-3 pb-3.5">
        <Legend />
      </div>
      <More isNeeded={!showsAll && lanes.length > FIRST_LANES} onClick={() => setShowsAll(true)} />
    </div>
  );
}
