import { useState } from "react";

import { Button } from "../../components/Button";
import { DateFields } from "../../components/DateFields";
import { Modal } from "../../components/Modal";
import { useSaveFile } from "../../components/useSaveFile";
import { engine } from "../../engine/commands";
import { DAY } from "../history/span";

const daysAgo = (days: number) => new Date(Date.now() - days * DAY).toISOString().slice(0, 10);

export function ReportDialog({ onClose }: { onClose: () => void }) {
  const [dates, setDates] = useState(() => ({ from: daysAgo(30), to: daysAgo(0) }));
  const file = useSaveFile("steward-report.html", (path) => engine.writeReport(dates.from, dates.to, path));
  return (
    <Modal
      title="A report for an auditor"
      onClose={onClose}
      actions={
        <Button tone="primary" {...file.button}>
          Save the report…
        </Button>
      }
    >
      <p className="text-muted">
        One HTML page that needs nothing else: the policies and their changes, holds, runs, receipts and verifications.
      </p>
      <DateFields value={dates} onChange={setDates} />
      {file.outcome}
    </Modal>
  );
}
