import { CircleAlert, CircleCheck, Info, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";

import type { EngineError } from "../engine/types";
import { Copy } from "./Copy";

const LOOKS = {
  plain: { Icon: Info, style: "border-line bg-sunken/60 *:first:text-muted" },
  good: { Icon: CircleCheck, style: "border-good/30 bg-good/5 *:first:text-good" },
  caution: { Icon: TriangleAlert, style: "border-caution/30 bg-caution/5 *:first:text-caution" },
  bad: { Icon: CircleAlert, style: "border-bad/30 bg-bad/5 *:first:text-bad" },
};

type Props = { tone: keyof typeof LOOKS; action?: ReactNode; children: ReactNode };

export function Notice({ tone, action, children }: Props) {
  const { Icon, style } = LOOKS[tone];
  return (
    <div
      role={tone === "bad" ? "alert" : "status"}
      className={`flex items-start gap-2 rounded-md border px-3 py-2 ${style}`}
    >
      <Icon size={16} className="mt-0.5 shrink-0" />
      <div className="min-w-0 grow whitespace-pre-line wrap-anywhere">{children}</div>
      {action && <div className="-my-1 -mr-1.5 flex shrink-0 items-center gap-1 self-center">{action}</div>}
    </div>
  );
}

type ProblemProps = { error?: Pick<EngineError, "message" | "remedy"> | null; action?: ReactNode };

/** A cause and its remedy, if there is an error. */
export function Problem({ error, action }: ProblemProps) {
  if (!error) return null;
  const copy = <Copy what="the details" text={`${error.message} ${error.remedy ?? ""}`} />;
  return (
    <Notice
      tone="bad"
      action={
        <>
          {copy}
          {action}
        </>
      }
    >
      <p>{error.message}</p>
      <p className="text-muted">{error.remedy}</p>
    </Notice>
  );
}
