import type { Time } from "../engine/types";
import { dateTime, minute, relative } from "../format";
import { useNow } from "../hooks";
import { times } from "../preferences";

/** A time, as the admin prefers it. One that is `near` is always told from now. */
export function Moment({ time, near }: { time: Time; near?: boolean }) {
  const isRelative = times.useValue() === "relative" || near;
  return (
    <time dateTime={time} title={dateTime(time)}>
      {isRelative ? <FromNow time={time} /> : minute(time)}
    </time>
  );
}

function FromNow({ time }: { time: Time }) {
  return relative(time, useNow(10_000));
}
