import type { ReactNode } from "react";

import { Button } from "../../components/Button";
import { Problem } from "../../components/Notice";
import { Card } from "../../components/Page";
import type { Changing } from "../../components/useChange";
import { useUnsaved } from "../../shell/navigation";

type Props = {
  title: string;
  intro?: string;
  button: string;
  change: Changing;
  isEdited: boolean;
  /** A field shows the error, so the card need not. */
  isErrorInline?: boolean;
  note?: string;
  onSave: () => void;
  children: ReactNode;
};

export function SaveCard({ title, intro, button, change, isEdited, isErrorInline, note, onSave, children }: Props) {
  useUnsaved(isEdited);
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        onSave();
      }}
    >
      <Card title={title} intro={intro}>
        {children}
        {!isErrorInline && <Problem error={change.error} />}
        <div className="flex items-center justify-end gap-3">
          <p aria-live="polite" className="truncate text-muted">
            {!isEdited && change.isApplied && "Saved. "}
            {!isEdited && note}
          </p>
          <Button type="submit" tone={isEdited ? "primary" : "plain"} disabled={!isEdited} busy={change.isPending}>
            {button}
          </Button>
        </div>
      </Card>
      {change.dialog}
    </form>
  );
}
