import { Identifier, RawJson } from "../../components/Copy";
import { Modal } from "../../components/Modal";
import { Facts } from "../../components/Page";
import type { AuditEntry } from "../../engine/types";
import { dateTime, label } from "../../format";

/** Each value as text, by its path. */
function flat(value: unknown, path = ""): [string, string][] {
  if (value === null || value === undefined) return [];
  if (typeof value !== "object") return [[path || "value", String(value)]];
  if (Array.isArray(value) && value.every((item) => typeof item !== "object"))
    return [[path || "value", value.join(", ")]];
  return Object.entries(value).flatMap(([key, inner]) => flat(inner, path ? `${path}.${key}` : key));
}

export function EntryPane({ entry, onClose }: { entry: AuditEntry; onClose: () => void }) {
  const [before, after] = [new Map(flat(entry.before)), new Map(flat(entry.after))];
  const keys = [...new Set([...after.keys(), ...before.keys()])];
  return (
    <Modal shape="pane" title={`Entry ${entry.number}`} onClose={onClose}>
      <p className="whitespace-pre-line wrap-anywhere">{entry.description}</p>
      <Facts
        facts={[
          ["When", dateTime(entry.at)],
          ["Who", `${entry.actor}, ${label(entry.via).toLowerCase()}`],
          ["Action", <code key="action">{entry.action}</code>],
          ["Hash", <Identifier key="hash" what="the hash" text={entry.hash ?? ""} />],
        ]}
      />
      {keys.length > 0 && (
        <div className="card">
          <table className="rows text-xs [&_td]:py-2 [&_td]:align-top [&_td]:whitespace-normal [&_td]:wrap-anywhere">
            <thead>
              <tr>
                <th>Value</th>
                <th>Before</th>
                <th>After</th>
              </tr>
            </thead>
            <tbody className="font-mono">
              {keys.map((key) => {
                const isChanged = before.size > 0 && before.get(key) !== after.get(key);
                return (
                  <tr key={key} className={isChanged ? "bg-amber/10" : ""}>
                    <td className="text-muted">{key}</td>
                    <td>{before.get(key) ?? "–"}</td>
                    <td className={isChanged ? "font-bold" : ""}>{after.get(key) ?? "–"}</td>
                  </tr>
                );
              })}
            </tbody>
          </table>
        </div>
      )}
      <RawJson value={entry} />
    </Modal>
  );
}
