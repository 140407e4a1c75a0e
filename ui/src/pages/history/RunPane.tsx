import { useMutation, useQuery } from "@tanstack/react-query";
import { Square } from "lucide-react";
import { useState } from "react";

import { Button } from "../../components/Button";
import { Identifier, RawJson } from "../../components/Copy";
import { Modal } from "../../components/Modal";
import { Problem } from "../../components/Notice";
import { Facts, Loaded, More } from "../../components/Page";
import { Status } from "../../components/Status";
import { engine } from "../../engine/commands";
import { queries } from "../../engine/queries";
import { bytes, dateTime, label, plural, rows, took } from "../../format";
import { Progress } from "./Progress";

const PAGE = 20;

export function RunPane({ id, onClose }: { id: string; onClose: () => void }) {
  const [limit, setLimit] = useState(PAGE);
  const detail = useQuery(queries.run(id, limit));
  const cancel = useMutation({ mutationFn: engine.cancelRun });
  return (
    <Modal shape="pane" title={`A run of ${detail.data?.run.drain ?? "…"}`} onClose={onClose}>
      <Loaded query={detail}>
        {({ run, chunks }) => (
          <>
            {run.status === "running" && (
              <div className="flex items-start gap-4 *:first:grow">
                <Progress run={run} />
                <Button icon={Square} onClick={() => cancel.mutate(id)}>
                  Cancel
                </Button>
              </div>
            )}
            <Problem error={run.error ? { message: run.error, remedy: run.remedy } : cancel.error} />
            <Facts
              facts={[
                ["Status", <Status key="status" status={run.status} />],
                ["Started", dateTime(run.startedAt)],
                ["Trigger", label(run.trigger)],
                ["Took", took(run)],
                ["Delivered", `${rows(run.rows)}, ${bytes(run.bytes)}, in ${plural(run.chunks, "chunk")}`],
                ["Set aside", run.setAside > 0 && rows(run.setAside)],
                [
                  "Rows’ range",
                  run.firstRowAt && run.lastRowAt && `${dateTime(run.firstRowAt)} to ${dateTime(run.lastRowAt)}`,
                ],
                ["Id", <Identifier key="id" what="the id" text={run.id} />],
              ]}
            />
            {chunks.length > 0 && (
              <section aria-label="Chunks" className="card">
                <h3 className="px-3 py-2 font-medium">Chunks</h3>
                {chunks.map((chunk) => (
                  <div
                    key={chunk.locator + chunk.sha256}
                    className="flex flex-col gap-1 border-t border-line px-3 py-2"
                  >
                    <Identifier what="the locator" text={chunk.locator} />
                    <p className="text-xs text-muted">
                      {rows(chunk.rows)} · {bytes(chunk.bytes)} · {plural(chunk.attempts, "attempt")} ·{" "}
                      {dateTime(chunk.deliveredAt)}
                    </p>
                    <p className="text-xs text-muted">
                      SHA-256 <code className="select-all">{chunk.sha256}</code>
                    </p>
                  </div>
                ))}
                <More isNeeded={chunks.length < run.chunks} onClick={() => setLimit(limit + 5 * PAGE)} />
              </section>
            )}
            <RawJson value={run} />
          </>
        )}
      </Loaded>
    </Modal>
  );
}
