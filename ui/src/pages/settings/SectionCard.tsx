import { useState } from "react";

import { isShownInline, SectionFields } from "../../components/SectionFields";
import { useChange } from "../../components/useChange";
import { engine } from "../../engine/commands";
import type { Section } from "../../engine/types";
import { label } from "../../format";
import { useNavigation } from "../../shell/navigation";
import { SaveCard } from "./SaveCard";

/** A section of the settings that has only one type. */
export function SectionCard({ type }: { type: string }) {
  const { catalog, overview } = useNavigation();
  const [edited, setEdited] = useState<Section>();
  const change = useChange(engine.saveSection, "Save", () => setEdited(undefined));
  const forms = catalog.sections.filter((form) => form.type === type);
  const saved = overview.sections.find((section) => section.type === type);
  const value = edited ?? saved ?? { type, values: {} };
  return (
    <SaveCard
      title={label(type)}
      intro={forms[0]?.description}
      button={`Save ${type}`}
      change={change}
      isEdited={Boolean(edited)}
      isErrorInline={!!change.error && isShownInline(change.error, forms, value, type)}
      onSave={() => change.start(value)}
    >
      <SectionFields forms={forms} value={value} onChange={setEdited} saved={saved} path={type} error={change.error} />
    </SaveCard>
  );
}
