import { useId, type ReactNode } from "react";

import type { EngineError } from "../engine/types";

/** What ties a control to its label, help and error. */
export type Ties = { id: string; "aria-describedby": string; "aria-invalid": boolean };

type Props = {
  label: string;
  help?: string;
  optional?: boolean;
  error?: EngineError | null;
  children: (ties: Ties) => ReactNode;
};

export function Labelled({ label, help, optional, error, children }: Props) {
  const id = useId();
  return (
    <div className="grid grid-cols-[11rem_minmax(0,1fr)] gap-x-4">
      <label htmlFor={id} className="pt-1.5">
        {label}
        {optional && <span className="block text-xs text-muted">Optional</span>}
      </label>
      <div>
        <div className="flex min-h-8 items-center gap-2">
          {children({ id, "aria-describedby": `${id}-note`, "aria-invalid": Boolean(error) })}
        </div>
        <div id={`${id}-note`} className="text-xs wrap-anywhere *:mt-1">
          {error ? (
            <p role="alert" className="text-bad" ref={reveal}>
              {error.message} {error.remedy}
            </p>
          ) : (
            help && <p className="text-muted">{help}</p>
          )}
        </div>
      </div>
    </div>
  );
}

export const reveal = (element: HTMLElement | null) => element?.scrollIntoView({ block: "nearest" });
