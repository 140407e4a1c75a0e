import { useMutation } from "@tanstack/react-query";
import { ChevronRight, Database, FlaskConical, HardDrive, LoaderCircle, type LucideIcon } from "lucide-react";

import logo from "../../../icons/icon.svg?no-inline";
import { Problem } from "../components/Notice";
import { engine } from "../engine/commands";

/** The type of store that the admin chose to begin with. */
export type Start = "postgres" | "embedded";

export function Welcome({ onStart }: { onStart: (start: Start) => void }) {
  const sample = useMutation({ mutationFn: engine.enterSample });
  return (
    <main className="mx-auto flex min-h-screen max-w-lg flex-col justify-center gap-2.5 p-6 pb-20">
      <img src={logo} alt="" className="size-12" />
      <h1 className="mt-2 text-2xl font-semibold">Welcome to Steward</h1>
      <p className="mb-4 text-base text-muted">
        Steward exports your Studio’s logs and chats, deletes what has expired and masks personal data, with a record of
        it all.
      </p>
      <Choice
        icon={sample.isPending ? LoaderCircle : FlaskConical}
        title="Try sample data"
        disabled={sample.isPending}
        onClick={() => sample.mutate()}
      >
        {sample.isPending
          ? "Running three weeks of drains and purges…"
          : "Look around weeks of made-up records, in a home of their own."}
      </Choice>
      <Choice icon={Database} title="Connect to Studio" onClick={() => onStart("postgres")}>
        Read from Studio’s PostgreSQL database. Exports need only a read-only role.
      </Choice>
      <Choice icon={HardDrive} title="Use the embedded store" onClick={() => onStart("embedded")}>
        Import NDJSON files and keep the records on this machine.
      </Choice>
      <Problem error={sample.error} />
    </main>
  );
}

type ChoiceProps = { icon: LucideIcon; title: string; children: string; disabled?: boolean; onClick: () => void };

function Choice({ icon: Icon, title, children, ...button }: ChoiceProps) {
  return (
    <button {...button} className="card flex items-center gap-3.5 p-4 text-left hover:border-accent">
      <Icon size={20} className={`shrink-0 text-accent ${button.disabled ? "motion-safe:animate-spin" : ""}`} />
      <span className="grow">
        <span className="block font-semibold">{title}</span>
        <span className="text-muted">{children}</span>
      </span>
      <ChevronRight size={16} className="shrink-0 text-muted" />
    </button>
  );
}
