import { useMutation } from "@tanstack/react-query";
import { useState } from "react";

import { Button } from "../../components/Button";
import { DateFields } from "../../components/DateFields";
import { Modal } from "../../components/Modal";
import { Problem } from "../../components/Notice";
import { engine } from "../../engine/commands";
import type { DrainView } from "../../engine/types";

export function Replay({ drain: { id, name }, onClose }: { drain: DrainView; onClose: () => void }) {
  const [dates, setDates] = useState({ from: "", to: "" });
  const replay = useMutation({
    mutationFn: () => engine.replay(id, dates.from, dates.to).then(() => engine.startRun(id)),
    onSuccess: onClose,
  });
  const send = (
    <Button tone="primary" busy={replay.isPending} onClick={() => replay.mutate()}>
      {dates.from || dates.to ? "Send these rows again" : "Send everything again"}
    </Button>
  );
  return (
    <Modal title={`Replay ${name}`} actions={send} onClose={onClose}>
      <p className="text-muted">
        Sends the rows that the store still has once more. What is at the destination stays, so it then holds them
        twice.
      </p>
      <DateFields optional value={dates} onChange={setDates} />
      <Problem error={replay.error} />
    </Modal>
  );
}
