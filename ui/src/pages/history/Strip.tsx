import { useMemo, useState, type KeyboardEvent, type MouseEvent } from "react";

import type { Lane, Span } from "../../engine/types";
import { label } from "../../format";
import { inWords, NOT_DUE, OUTCOMES, worstOf, type Outcome } from "./outcomes";
import { nameOfStep } from "./span";

const STEP_WIDTH = 10;

const path = ({ pieces }: Outcome, index: number) =>
  pieces.map(([top, height]) => `M${index * STEP_WIDTH + 1.5} ${top}h7v${height}h-7z`).join("");

/** One path for each outcome, however many steps there are. */
function Shapes({ outcomes, className }: { outcomes: Outcome[]; className: string }) {
  return (
    <svg
      aria-hidden
      viewBox={`0 0 ${outcomes.length * STEP_WIDTH} 24`}
      preserveAspectRatio="none"
      className={className}
    >
      {[...new Set(outcomes)].map((outcome) => (
        <path
          key={outcome.name}
          data-outcome={outcome.name}
          className={outcome.style}
          vectorEffect="non-scaling-stroke"
          d={outcomes.map((own, index) => (own === outcome ? path(own, index) : "")).join("")}
        />
      ))}
    </svg>
  );
}

type Props = { lane: Lane; span: Span; picked?: number; onPick: (index: number) => void };

export function Strip({ lane, span, picked, onPick }: Props) {
  const [pointed, setPointed] = useState<number>();
  const last = span.steps - 1;
  const shapes = useMemo(
    () => (
      <Shapes
        className="relative h-6 w-full"
        outcomes={Array.from({ length: span.steps }, (_, index) => worstOf(lane.cells[index]))}
      />
    ),
    [lane, span.steps],
  );
  const under = ({ clientX, currentTarget }: MouseEvent) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    return Math.max(0, Math.min(last, Math.floor(((clientX - left) / width) * span.steps)));
  };
  const used = Object.keys(lane.cells).map(Number);
  const move = (event: KeyboardEvent) => {
    const here = pointed ?? span.steps;
    const next = {
      ArrowLeft: used.findLast((index) => index < here),
      ArrowRight: used.find((index) => index > here),
      Home: used[0],
      End: used.at(-1),
    }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    setPointed(next);
  };
  const place = (index: number) => ({ left: `${(index / span.steps) * 100}%`, width: `${100 / span.steps}%` });

  return (
    <button
      type="button"
      data-row="strip"
      aria-label={`Runs of ${lane.name}`}
      aria-keyshortcuts="ArrowLeft ArrowRight Home End"
      className="relative block w-full cursor-pointer rounded-xs py-1"
      onMouseMove={(event) => setPointed(under(event))}
      onMouseLeave={() => setPointed(undefined)}
      onFocus={() => setPointed(pointed ?? used.at(-1))}
      onBlur={() => setPointed(undefined)}
      onKeyDown={move}
      onClick={(event) => onPick(event.detail > 0 ? under(event) : (pointed ?? last))}
    >
      {picked !== undefined && (
        <span className="absolute inset-y-0 rounded-xs ring-2 ring-accent" style={place(picked)} />
      )}
      {pointed !== undefined && <span className="absolute inset-y-0 rounded-xs bg-ink/15" style={place(pointed)} />}
      {shapes}
      <span aria-live="polite" className="absolute inset-y-0" style={place(pointed ?? 0)}>
        {pointed !== undefined && (
          <span
            className={`card pointer-events-none absolute bottom-full z-10 mb-1 px-2 py-1 text-left text-xs whitespace-nowrap shadow-md ${pointed > last / 2 ? "right-0" : "left-0"}`}
          >
            <span className="block text-muted">{nameOfStep(span, pointed)}</span>
            {inWords([lane.cells[pointed]])}
          </span>
        )}
      </span>
    </button>
  );
}

export function Legend() {
  return (
    <ul aria-label="Legend" className="flex flex-wrap gap-x-4 gap-y-1 text-xs text-muted">
      {[...OUTCOMES.toReversed(), NOT_DUE].map((outcome) => (
        <li key={outcome.name} className="flex items-center gap-1">
          <Shapes outcomes={[outcome]} className="h-3.5 w-2.5" />
          {label(outcome.name)}
        </li>
      ))}
    </ul>
  );
}
