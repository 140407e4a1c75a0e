import { Bar, BarChart, CartesianGrid, ReferenceLine, Tooltip, XAxis, YAxis } from "recharts";

import type { ChartProps } from "./Chart";

const AXIS = { tickLine: false, axisLine: false, tick: { fill: "var(--color-muted)" } };

export default function Bars({ title, data, format, formatAxis = format, formatKey, cutoff }: ChartProps) {
  const coloured = data.map((datum) => ({ ...datum, fill: `var(--color-${datum.isMarked ? "bad" : "bar"})` }));
  // Left to choose among many labels, Recharts measures every one.
  const few = [1 / 6, 1 / 2, 5 / 6].flatMap((share) => data[Math.floor(share * data.length)]?.key ?? []);
  const labels = data.length > 15 ? { ticks: few, interval: 0 } : { minTickGap: 2 };
  return (
    <BarChart
      responsive
      aria-label={title}
      data={coloured}
      barCategoryGap="12%"
      margin={{ top: cutoff ? 20 : 8, right: 12 }}
      className="size-full"
    >
      <CartesianGrid vertical={false} stroke="var(--color-line)" />
      <XAxis {...AXIS} dataKey="key" tickFormatter={formatKey} height={22} {...labels} />
      <YAxis {...AXIS} tickFormatter={formatAxis} tickCount={3} allowDecimals={false} width={58} />
      <Tooltip
        isAnimationActive={false}
        cursor={{ fill: "var(--color-sunken)" }}
        content={<Tip data={data} format={format} />}
      />
      <Bar dataKey="value" radius={[2, 2, 0, 0]} isAnimationActive={false} />
      {cutoff && (
        <ReferenceLine
          x={cutoff.key}
          position="end"
          stroke="var(--color-ink)"
          strokeDasharray="3 3"
          label={{ value: cutoff.name, position: "top", fill: "var(--color-ink)" }}
        />
      )}
    </BarChart>
  );
}

/** Recharts supplies `activeIndex`. */
function Tip({ data, format, activeIndex }: Pick<ChartProps, "data" | "format"> & { activeIndex?: string }) {
  const datum = data[Number(activeIndex ?? NaN)];
  return (
    datum && (
      <p className="card px-2 py-1 shadow-md">
        <span className="block text-muted">{datum.name}</span>
        {format(datum.value)}
      </p>
    )
  );
}
