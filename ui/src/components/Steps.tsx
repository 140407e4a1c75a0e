import { CircleCheck, CircleX, TriangleAlert } from "lucide-react";

import type { Check } from "../engine/types";

const LOOKS = {
  passed: { Icon: CircleCheck, colour: "text-good" },
  warning: { Icon: TriangleAlert, colour: "text-caution" },
  failed: { Icon: CircleX, colour: "text-bad" },
};

export function Steps({ check, passed, failed }: { check: Check; passed: string; failed: string }) {
  return (
    <div aria-live="polite" className="flex flex-col gap-1.5 rounded-md bg-sunken px-3 py-2.5">
      <p className="font-medium">{check.ok ? passed : failed}</p>
      {check.steps.map(({ name, status, detail, remedy }) => {
        const { Icon, colour } = LOOKS[status];
        return (
          <div key={name + detail} className="grid grid-cols-[16px_9rem_1fr] gap-2 wrap-anywhere">
            <Icon size={16} aria-hidden={false} aria-label={status} className={`mt-0.5 ${colour}`} />
            <span>{name}</span>
            <div>
              <p className={`whitespace-pre-line ${remedy ? "" : "text-muted"}`}>{detail}</p>
              {remedy && <p className="whitespace-pre-line text-muted">{remedy}</p>}
            </div>
          </div>
        );
      })}
    </div>
  );
}
