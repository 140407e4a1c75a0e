import { useMutation } from "@tanstack/react-query";
import { open } from "@tauri-apps/plugin-dialog";
import { useState } from "react";

import { Button } from "../../components/Button";
import { Modal } from "../../components/Modal";
import { Notice, Problem } from "../../components/Notice";
import { Card } from "../../components/Page";
import { useSaveFile } from "../../components/useSaveFile";
import { engine } from "../../engine/commands";
import type { KeyReport } from "../../engine/types";

async function restore() {
  const path = await open();
  return path === null ? null : engine.initKey(path);
}

export function KeyCard() {
  const backup = useSaveFile("steward.key", engine.exportKey);
  return (
    <>
      <KeyAction
        title="Master key"
        intro="It seals every saved secret. This finds it, or creates one for a home that has none."
        button="Find or create"
        act={() => engine.initKey(null)}
      />
      <Card
        title="Back up"
        intro="Without the key, every secret must be typed again."
        action={<Button {...backup.button}>Back up…</Button>}
      >
        {backup.outcome}
      </Card>
      <KeyAction
        title="Rotate"
        intro="Seals every secret under a new key."
        button="Rotate…"
        act={engine.rotateKey}
        asks={{
          question: "Rotate the master key?",
          stakes: "Earlier backups of the key will no longer open this home, so make a new one afterwards.",
          consequence: "Rotate the key",
        }}
      />
      <KeyAction
        title="Restore"
        intro="Takes the key from a backup, after moving this home to another machine."
        button="Choose a backup…"
        act={restore}
      />
      <KeyAction
        title="Lost key"
        intro="If there is no backup, starts again with a new key."
        button="Reset…"
        act={engine.resetKey}
        asks={{
          question: "Discard every saved secret?",
          stakes: "Drains fail until theirs are entered again, and keep their progress.",
          consequence: "Discard the secrets",
        }}
      />
    </>
  );
}

type Props = {
  title: string;
  intro: string;
  button: string;
  act: () => Promise<KeyReport | null>;
  asks?: { question: string; stakes: string; consequence: string };
};

function KeyAction({ title, intro, button, act, asks }: Props) {
  const [isAsking, setAsking] = useState(false);
  const { data, error, isPending, mutate } = useMutation({ mutationFn: act, onSettled: () => setAsking(false) });
  const start = (
    <Button busy={isPending} onClick={() => (asks ? setAsking(true) : mutate())}>
      {button}
    </Button>
  );
  return (
    <Card title={title} intro={intro} action={start}>
      {data && <Notice tone="good">{data.message}</Notice>}
      <Problem error={error} />
      {isAsking && asks && (
        <Modal
          title={asks.question}
          onClose={() => setAsking(false)}
          actions={
            <Button tone="danger" busy={isPending} onClick={() => mutate()}>
              {asks.consequence}
            </Button>
          }
        >
          <p>{asks.stakes}</p>
        </Modal>
      )}
    </Card>
  );
}
