import { open } from "@tauri-apps/plugin-dialog";
import { ChevronDown, Search } from "lucide-react";
import { useId, type ComponentProps, type ReactNode } from "react";

import { Button } from "./Button";

type Input<Tag extends "input" | "select", Value> = Omit<ComponentProps<Tag>, "value" | "onChange"> & {
  value: Value;
  onChange: (value: Value) => void;
};

export type Options<Value> = readonly (readonly [value: Value, label: string])[];

export function TextInput({ onChange, className = "", ...rest }: Input<"input", string>) {
  return (
    <input
      spellCheck={false}
      autoComplete="off"
      {...rest}
      className={`control ${className}`}
      onChange={({ target }) => onChange(target.value)}
    />
  );
}

export function SearchInput({ label, className = "w-64", ...rest }: Input<"input", string> & { label: string }) {
  return (
    <div className={`relative ${className}`}>
      <Search size={14} className="pointer-events-none absolute top-2.25 left-2.5 text-muted" />
      <TextInput
        {...rest}
        aria-label={label}
        placeholder={label}
        className="pl-8"
        onKeyDown={(event) => event.key === "Enter" && event.preventDefault()}
      />
    </div>
  );
}

export function PathInput({ directory, ...rest }: Input<"input", string> & { directory?: boolean }) {
  const browse = async () => rest.onChange((await open({ directory })) ?? rest.value);
  return (
    <>
      <TextInput {...rest} />
      <Button onClick={() => void browse()}>Browse…</Button>
    </>
  );
}

export function Select<Value extends string>(props: Input<"select", Value> & { options: Options<Value> }) {
  const { options, onChange, className = "w-full", ...rest } = props;
  return (
    <div className={`relative ${className}`}>
      <select
        {...rest}
        className="control appearance-none truncate pr-8"
        onChange={({ target }) => onChange(target.value as Value)}
      >
        {options.map(([value, label]) => (
          <option key={value} value={value}>
            {label}
          </option>
        ))}
      </select>
      <ChevronDown size={14} className="pointer-events-none absolute top-2.25 right-2.5 text-muted" />
    </div>
  );
}

export function Checkbox({ onChange, value, children, className = "", ...rest }: Input<"input", boolean>) {
  return (
    <label className={`flex min-h-7 min-w-0 items-center gap-2 has-disabled:text-muted ${className}`}>
      <input {...rest} type="checkbox" checked={value} onChange={({ target }) => onChange(target.checked)} />
      {children}
    </label>
  );
}

type SegmentedProps<Value> = {
  label: string;
  value: Value;
  options: readonly (readonly [Value, ReactNode])[];
  onChange: (value: Value) => void;
};

/** A few choices, all in view. They are radio buttons, so the arrow keys move between them. */
export function Segmented<Value extends string>({ label, value, options, onChange }: SegmentedProps<Value>) {
  const name = useId();
  return (
    <div
      role="radiogroup"
      aria-label={label}
      className="inline-flex h-8 shrink-0 gap-0.5 self-start rounded-md bg-line/60 p-0.5"
    >
      {options.map(([own, text]) => (
        <label
          key={own}
          className="relative flex items-center gap-1.5 rounded-[5px] px-2.5 whitespace-nowrap text-muted outline-accent has-checked:bg-surface has-checked:text-ink has-checked:shadow-xs has-focus-visible:outline-2"
        >
          <input type="radio" name={name} checked={own === value} onChange={() => onChange(own)} className="sr-only" />
          {text}
        </label>
      ))}
    </div>
  );
}
