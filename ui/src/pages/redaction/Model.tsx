import { useMutation, useQuery } from "@tanstack/react-query";
import { open } from "@tauri-apps/plugin-dialog";
import { Download } from "lucide-react";
import { useState } from "react";

import { Button } from "../../components/Button";
import { TextInput } from "../../components/inputs";
import { Problem } from "../../components/Notice";
import { Badge, Card } from "../../components/Page";
import { ProgressBar } from "../../components/Status";
import { engine } from "../../engine/commands";
import { queries } from "../../engine/queries";
import type { Policies } from "../../engine/types";
import { bytes } from "../../format";

type Models = Policies["models"];

export function Model({
  language,
  models,
  onChange,
}: {
  language: string;
  models: Models;
  onChange: (models: Models) => void;
}) {
  const info = useQuery(queries.models).data?.find((own) => own.language === language);
  const [[done, total], setProgress] = useState([0, 0]);
  const fetch = useMutation({
    mutationFn: (folder: string | null) => engine.fetchModel(language, folder, setProgress),
  });
  const copy = async () => {
    const folder = await open({ directory: true });
    if (folder) fetch.mutate(folder);
  };
  const { [language]: chosen = "", ...others } = models;
  const isSaved = chosen === "" || chosen === info?.model;

  return (
    <Card
      title="Name model"
      intro="Finds people, places and nationalities, on this machine."
      action={isSaved && <Badge>{info?.isPresent ? "Ready" : "Not downloaded"}</Badge>}
    >
      <TextInput
        aria-label="Model"
        className="font-mono text-xs"
        placeholder={info?.model}
        value={chosen}
        onChange={(model) => onChange(model ? { ...others, [language]: model } : others)}
      />
      {fetch.isPending && total > 0 && (
        <div className="flex flex-col gap-1.5">
          <ProgressBar name="Download" share={done / total} />
          <p className="text-xs text-muted tabular-nums">
            {bytes(done)} of {bytes(total)}
          </p>
        </div>
      )}
      <Problem error={fetch.error} />
      {isSaved && !info?.isPresent && (
        <div className="flex gap-2">
          <Button icon={Download} busy={fetch.isPending} onClick={() => fetch.mutate(null)}>
            Download the model
          </Button>
          <Button disabled={fetch.isPending} onClick={() => void copy()}>
            Copy from a folder…
          </Button>
        </div>
      )}
    </Card>
  );
}
