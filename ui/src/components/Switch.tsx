import { Switch as Base } from "@base-ui/react/switch";

export function Switch(props: Base.Root.Props) {
  return (
    <Base.Root
      nativeButton
      render={<button type="button" aria-label={props["aria-label"]} />}
      {...props}
      className="inline-flex h-5 w-9 shrink-0 disabled:opacity-60 rounded-full bg-edge p-0.5 data-checked:bg-accent"
    >
      <Base.Thumb className="size-4 rounded-full bg-surface data-checked:translate-x-4 motion-safe:transition-transform" />
    </Base.Root>
  );
}
