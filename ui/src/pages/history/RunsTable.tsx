import { Moment } from "../../components/Moment";
import { Status } from "../../components/Status";
import type { RunSummary } from "../../engine/types";
import { bytes, count, took } from "../../format";
import { useNavigation } from "../../shell/navigation";

type Props = { name: string; runs: RunSummary[]; namesDrains?: boolean; empty: string };

export function RunsTable({ name, runs, namesDrains, empty }: Props) {
  const { showRun } = useNavigation();
  if (runs.length === 0) return <p className="px-4 py-6 text-center text-muted">{empty}</p>;
  return (
    <table aria-label={name} className="rows">
      <thead>
        <tr>
          <th className="w-32">Status</th>
          {namesDrains && <th className="w-[17%]">Drain</th>}
          <th className="w-40">Started</th>
          <th className="w-20 text-right">Rows</th>
          <th className="w-20 text-right">Size</th>
          <th className="w-22 text-right">Took</th>
          <th className="pl-5">Result</th>
        </tr>
      </thead>
      <tbody>
        {runs.map((run) => (
          <tr key={run.id}>
            <td>
              <button data-row="run" className="row-button" onClick={() => showRun(run.id)}>
                <Status status={run.status} />
              </button>
            </td>
            {namesDrains && <td>{run.drain}</td>}
            <td>
              <Moment time={run.startedAt} />
            </td>
            <td className="text-right">{count(run.rows)}</td>
            <td className="text-right">{bytes(run.bytes)}</td>
            <td className="text-right">{took(run)}</td>
            <Result run={run} />
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Result({ run: { error, firstLocator, chunks, status } }: { run: RunSummary }) {
  if (error || !firstLocator) {
    return <td className="pl-5 text-xs text-muted">{error ?? (status === "succeeded" && "Nothing new")}</td>;
  }
  // Locators differ at their ends, so it is the start that is cut off.
  return (
    <td className="pl-5 text-xs text-muted">
      <span className="flex">
        <span className="flex min-w-0 justify-end overflow-hidden mask-l-from-[calc(100%-1.5rem)]">{firstLocator}</span>
        {chunks > 1 && <span className="shrink-0 pl-1">and {count(chunks - 1)} more</span>}
      </span>
    </td>
  );
}
