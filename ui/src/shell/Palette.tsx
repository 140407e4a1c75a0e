import { Autocomplete } from "@base-ui/react/autocomplete";
import { Dialog } from "@base-ui/react/dialog";
import { useMutation, useQuery } from "@tanstack/react-query";

import { BACKDROP } from "../components/Modal";
import { Problem } from "../components/Notice";
import { engine } from "../engine/commands";
import { queries } from "../engine/queries";
import { matches } from "../lists";
import { theme, times } from "../preferences";
import { useNavigation, type Route } from "./navigation";
import { pagesOf } from "./pages";

type Command = { name: string; group: string; run: () => unknown };

function useCommands(): Command[] {
  const { overview, go, leave, showRun } = useNavigation();
  const drains = useQuery(queries.drains).data ?? [];
  const pages = pagesOf(overview);
  const to = (name: string, route: Route): Command[] =>
    pages.some((page) => page.name === route.page) ? [{ name, group: route.page, run: () => go(route) }] : [];
  return [
    ...pages.map(({ name }) => ({ name, group: "Go to", run: () => go({ page: name }) })),
    ...to("New drain", { page: "Drains", edit: true }),
    ...to("Add override", { page: "Retention", edit: true }),
    ...to("Preview a purge", { page: "Retention", tab: "Purges", edit: true }),
    ...pages.flatMap(({ name, tabs }) => tabs.flatMap((tab) => to(tab, { page: name, tab }))),
    ...(overview.switches.showsDrains ? drains : []).flatMap(({ id, name }) => [
      ...to(name, { page: "Drains", item: id }),
      { name: `Run ${name} now`, group: "Drains", run: () => engine.startRun(id).then(showRun) },
    ]),
    ...theme.choices.map((choice) => ({ name: `Use the ${choice} theme`, group: "App", run: () => theme.set(choice) })),
    ...times.choices.map((choice) => ({ name: `Show ${choice} times`, group: "App", run: () => times.set(choice) })),
    { name: "Quit Steward", group: "App", run: () => leave(() => void engine.quit()) },
  ];
}

export function Palette({ onClose }: { onClose: () => void }) {
  const commands = useCommands();
  const chosen = useMutation({ mutationFn: async ({ run }: Command) => void (await run(), onClose()) });
  return (
    <Dialog.Root open onOpenChange={onClose}>
      <Dialog.Portal>
        <Dialog.Backdrop className={BACKDROP} />
        <Dialog.Popup aria-label="Commands" className="card fixed top-[14vh] left-1/2 w-140 -translate-x-1/2 shadow-xl">
          <Autocomplete.Root
            open
            inline
            autoHighlight="always"
            keepHighlight
            items={commands}
            limit={50}
            itemToStringValue={({ name }: Command) => name}
            filter={({ name, group }: Command, words) => matches(words, name, group)}
          >
            <Autocomplete.Input
              aria-label="Command"
              placeholder="Search pages, drains and commands"
              className="h-11 w-full border-b border-line px-4 outline-none placeholder:text-muted"
            />
            <Autocomplete.Empty className="p-4 text-muted empty:hidden">Nothing matches.</Autocomplete.Empty>
            <Autocomplete.List
              aria-label="Commands"
              className="max-h-84 scroll-py-1.5 overflow-y-auto p-1.5 empty:hidden"
            >
              {(command: Command) => (
                <Autocomplete.Item
                  key={command.group + command.name}
                  value={command}
                  onClick={() => chosen.mutate(command)}
                  className="flex h-8 cursor-default items-center justify-between gap-4 rounded-md px-2.5 data-highlighted:bg-sunken"
                >
                  <span className="truncate">{command.name}</span>
                  <span className="shrink-0 text-xs text-muted">{command.group}</span>
                </Autocomplete.Item>
              )}
            </Autocomplete.List>
          </Autocomplete.Root>
          <Problem error={chosen.error} />
        </Dialog.Popup>
      </Dialog.Portal>
    </Dialog.Root>
  );
}
