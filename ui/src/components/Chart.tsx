import { lazy, Suspense, useEffect, useState } from "react";

export type Datum = { key: string; name: string; value: number; isMarked?: boolean };

export type ChartProps = {
  title: string;
  data: Datum[];
  format: (value: number) => string;
  formatAxis?: (value: number) => string;
  formatKey: (key: string) => string;
  /** A line after the bar with this key. */
  cutoff?: { key: string; name: string };
};

// Recharts is as large as the rest of the window, which should not wait for it.
const Bars = lazy(() => import("./Bars"));

export function Chart({ empty, ...props }: ChartProps & { empty: string }) {
  // Charts are slow to lay out, so the rest of the page is shown first.
  const [isItsTurn, setItsTurn] = useState(false);
  useEffect(() => {
    const frame = requestAnimationFrame(() => setTimeout(setItsTurn, 0, true));
    return () => cancelAnimationFrame(frame);
  }, []);
  return (
    <div className="grid h-36 grid-cols-1 text-xs">
      {props.data.some(({ value }) => value > 0) ? (
        <Suspense>{isItsTurn && <Bars {...props} />}</Suspense>
      ) : (
        <p className="place-self-center text-sm text-muted">{empty}</p>
      )}
    </div>
  );
}
