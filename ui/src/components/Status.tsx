import {
  CircleCheck,
  CircleDashed,
  CirclePause,
  CircleSlash,
  CircleX,
  Clock,
  LoaderCircle,
  TriangleAlert,
} from "lucide-react";

import { label } from "../format";

const GOOD = { Icon: CircleCheck, style: "text-good" };
const BAD = { Icon: CircleX, style: "text-bad" };

const LOOKS = {
  running: { Icon: LoaderCircle, style: "text-accent *:motion-safe:animate-spin" },
  succeeded: GOOD,
  healthy: GOOD,
  partial: { Icon: TriangleAlert, style: "text-caution" },
  overdue: { Icon: Clock, style: "text-caution" },
  failed: BAD,
  failing: BAD,
  cancelled: { Icon: CircleSlash, style: "text-muted" },
  disabled: { Icon: CircleSlash, style: "text-muted" },
  interrupted: { Icon: CirclePause, style: "text-halted" },
  pending: { Icon: CircleDashed, style: "text-muted" },
};

type State = keyof typeof LOOKS;

export function Status({ status }: { status: State }) {
  const { Icon, style } = LOOKS[status];
  return (
    <span className={`inline-flex items-center gap-1.5 align-middle ${style}`}>
      <Icon size={14} className="shrink-0" />
      {label(status)}
    </span>
  );
}

export function ProgressBar({ name, share }: { name: string; share: number }) {
  return (
    <progress
      aria-label={name}
      value={share}
      className="block h-1.5 w-full appearance-none overflow-hidden rounded-full [&::-webkit-progress-bar]:bg-line [&::-webkit-progress-value]:bg-accent"
    />
  );
}
