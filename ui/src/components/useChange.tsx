import { useMutation } from "@tanstack/react-query";

import type { Consent, Outcome } from "../engine/types";
import { plural } from "../format";
import { Button } from "./Button";
import { Modal } from "./Modal";
import { Notice } from "./Notice";

export type Changing = Omit<ReturnType<typeof useChange>, "start" | "review">;

type Attempt<T> = { input: T; consent: Consent };

/**
 * Makes a change. When the engine wants it confirmed, `dialog` shows what is at stake, with a
 * button that names the consequence. `review` shows the changes first even when it does not.
 */
export function useChange<T>(
  change: (input: T, consent: Consent) => Promise<Outcome>,
  consequence: string | ((changes: Outcome["changes"]) => string),
  onApplied?: () => void,
) {
  const { data, variables, mutate, error, isPending, reset } = useMutation({
    mutationFn: ({ input, consent }: Attempt<T>) => change(input, consent),
    onSuccess: (outcome) => outcome.applied && onApplied?.(),
  });
  const attempt = (input: T, consent?: Partial<Consent>) =>
    mutate({ input, consent: { dryRun: false, confirmed: false, shown: null, moved: false, ...consent } });
  const confirm = (moved: boolean) =>
    variables && attempt(variables.input, { confirmed: true, shown: data?.digest ?? null, moved });

  const asked = data?.applied === false ? data.changes : [];
  const isMovable = asked.some((one) => one.movable);
  const action = typeof consequence === "string" ? consequence : consequence(asked);
  const listed = asked.filter((one, index) => index === 0 || one.details.length > 0 || !one.warning);
  const dialog = asked.length > 0 && (
    <Modal
      title={`${listed.length === 1 ? listed[0]?.summary : `Make ${plural(listed.length, "change")}`}?`}
      onClose={reset}
      actions={
        <>
          {isMovable && <Button onClick={() => confirm(true)}>The data moved too</Button>}
          <Button tone={asked.some((one) => one.warning) ? "danger" : "primary"} onClick={() => confirm(false)}>
            {isMovable ? `${action} and start afresh` : action}
          </Button>
        </>
      }
    >
      {asked.map(({ summary, details, warning }) => (
        <div key={summary} className="flex flex-col gap-2 empty:hidden">
          {listed.length > 1 && <h3 className="font-medium wrap-anywhere">{summary}</h3>}
          {details.length > 0 && (
            <pre className="rounded-md bg-sunken px-3 py-2 whitespace-pre-wrap wrap-anywhere">{details.join("\n")}</pre>
          )}
          {warning && <Warning text={warning} />}
        </div>
      ))}
    </Modal>
  );

  return {
    start: (input: T) => attempt(input),
    review: (input: T) => attempt(input, { dryRun: true }),
    isApplied: data?.applied,
    isNeedless: data?.changes.length === 0,
    dialog,
    error,
    isPending,
    reset,
  };
}

/** The engine indents the lines that list what is at stake. */
function Warning({ text }: { text: string }) {
  return (
    <Notice tone="caution">
      {text.split("\n").map((line) => (
        <p key={line} className={line.startsWith(" ") ? "mt-1 text-xs text-muted" : "not-first:mt-2"}>
          {line}
        </p>
      ))}
    </Notice>
  );
}
