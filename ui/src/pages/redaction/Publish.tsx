import { Send } from "lucide-react";
import { useState } from "react";

import { Button } from "../../components/Button";
import { Select } from "../../components/inputs";
import { Labelled } from "../../components/Labelled";
import { Modal } from "../../components/Modal";
import { Notice, Problem } from "../../components/Notice";
import { useChange } from "../../components/useChange";
import { engine } from "../../engine/commands";
import type { RetentionView } from "../../engine/types";
import { hasUnsavedEdits } from "../../shell/navigation";

export function Publish({ view }: { view: RetentionView }) {
  const organizations = [...new Set(view.workspaces.flatMap(({ organization }) => organization ?? []))];
  const [chosen, setChosen] = useState<string>();
  const publish = useChange(engine.publishRedaction, "Replace Studio’s rules");
  const close = () => {
    setChosen(undefined);
    publish.reset();
  };
  const review = !publish.isApplied && (
    <Button tone="primary" busy={publish.isPending} onClick={() => publish.start(chosen || null)}>
      Review the change…
    </Button>
  );

  return (
    <>
      <Button icon={Send} onClick={() => setChosen(organizations[0] ?? "")}>
        Publish to Studio…
      </Button>
      {publish.dialog ||
        (chosen !== undefined && (
          <Modal title="Publish to Studio" actions={review} onClose={close}>
            <p className="text-muted">
              Writes the saved rules to one organization’s settings, so that Studio masks while workflows run. Studio’s
              PII_URL must point at Steward’s listener.
            </p>
            {hasUnsavedEdits() && (
              <Notice tone="caution">Your edits on this page are not saved, so they are not published.</Notice>
            )}
            <Labelled label="Organization">
              {(ties) => (
                <Select {...ties} value={chosen} onChange={setChosen} options={organizations.map((id) => [id, id])} />
              )}
            </Labelled>
            <Problem error={publish.error} />
            {publish.isApplied && (
              <Notice tone="good">{publish.isNeedless ? "Studio already has these rules." : "Published."}</Notice>
            )}
          </Modal>
        ))}
    </>
  );
}
