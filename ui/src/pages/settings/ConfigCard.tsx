import { open } from "@tauri-apps/plugin-dialog";

import { Button } from "../../components/Button";
import { Notice, Problem } from "../../components/Notice";
import { Card } from "../../components/Page";
import { useChange } from "../../components/useChange";
import { useSaveFile } from "../../components/useSaveFile";
import { engine } from "../../engine/commands";

export function ConfigCard() {
  const file = useSaveFile("steward.toml", engine.writeConfig);
  const apply = useChange(engine.apply, "Apply the file");
  const choose = async () => {
    const path = await open();
    if (path) apply.review(path);
  };
  const actions = (
    <>
      <Button {...file.button}>Export…</Button>
      <Button busy={apply.isPending} onClick={() => void choose()}>
        Import…
      </Button>
    </>
  );
  return (
    <Card
      title="Config file"
      intro="All the settings as TOML, without secrets. An import shows its changes first."
      action={actions}
    >
      {file.outcome}
      <Problem error={apply.error} />
      {(apply.isApplied || apply.isNeedless) && <Notice tone="good">The settings match the file.</Notice>}
      {apply.dialog}
    </Card>
  );
}
