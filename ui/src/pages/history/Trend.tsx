import { Chart } from "../../components/Chart";
import { Card } from "../../components/Page";
import type { Span, Total } from "../../engine/types";
import { bytes, compact, duration, rows } from "../../format";
import { nameOfStep, tickOf } from "./span";

const FORMATS = {
  rows: { format: rows, formatAxis: compact, empty: "Nothing was exported in this time." },
  bytes: { format: bytes, empty: "Nothing was exported in this time." },
  longestMillis: { format: duration, empty: "Nothing ran in this time." },
  purgedRows: { format: rows, formatAxis: compact, empty: "Nothing was purged in this time." },
};

type Props = { title: string; of: keyof Total; totals: Total[]; span: Span };

export function Trend({ title, of, totals, span }: Props) {
  const data = totals.map((total, index) => ({ key: String(index), name: nameOfStep(span, index), value: total[of] }));
  return (
    <Card title={title}>
      <Chart title={title} data={data} formatKey={(key) => tickOf(span, Number(key))} {...FORMATS[of]} />
    </Card>
  );
}
