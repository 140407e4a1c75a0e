import { useState } from "react";

import { isShownInline, SectionFields } from "../../components/SectionFields";
import { useChange } from "../../components/useChange";
import { engine } from "../../engine/commands";
import type { StoreDraft } from "../../engine/types";
import { useNavigation } from "../../shell/navigation";
import { SaveCard } from "./SaveCard";

const NO_FILES = { type: "none", values: {} };

/** `type` is the one to begin with, which on a first run is not saved yet. */
export function StoreCard({ type }: { type: string }) {
  const { catalog, overview } = useNavigation();
  // Until it is edited, the form follows what is saved, also when another process changes that.
  const [edited, setEdited] = useState<StoreDraft>();
  const change = useChange(engine.saveStore, "Change the store", () => setEdited(undefined));
  const { rows, files } = edited ?? {
    rows: type === overview.store.type ? overview.store : { type, values: {} },
    files: overview.files,
  };
  const { error } = change;
  const hasFiles = rows.type === "postgres";

  return (
    <SaveCard
      title="Store"
      button="Save store"
      change={change}
      isEdited={Boolean(edited)}
      isErrorInline={
        !!error &&
        (isShownInline(error, catalog.stores, rows, "store") ||
          isShownInline(error, catalog.files, files, "store.files"))
      }
      note={overview.store.place}
      onSave={() => change.start({ rows, files: hasFiles ? files : NO_FILES })}
    >
      <SectionFields
        forms={catalog.stores}
        value={rows}
        onChange={(next) => setEdited({ rows: next, files })}
        saved={overview.store}
        path="store"
        error={error}
      />
      {hasFiles && (
        <SectionFields
          forms={catalog.files}
          value={files}
          onChange={(next) => setEdited({ rows, files: next })}
          saved={overview.files}
          path="store.files"
          typeLabel="File storage"
          error={error}
        />
      )}
    </SaveCard>
  );
}
