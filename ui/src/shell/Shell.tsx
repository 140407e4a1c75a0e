import { useMutation } from "@tanstack/react-query";
import { listen } from "@tauri-apps/api/event";
import { FlaskConical } from "lucide-react";
import { useEffect, useState } from "react";

import { Button } from "../components/Button";
import { Modal } from "../components/Modal";
import { engine } from "../engine/commands";
import type { Catalog, Overview } from "../engine/types";
import { AuditPage } from "../pages/audit/AuditPage";
import { DrainsPage } from "../pages/drains/DrainsPage";
import { HistoryPage } from "../pages/history/HistoryPage";
import { RunPane } from "../pages/history/RunPane";
import { OverviewPage } from "../pages/overview/OverviewPage";
import { RedactionPage } from "../pages/redaction/RedactionPage";
import { RetentionPage } from "../pages/retention/RetentionPage";
import { SettingsPage } from "../pages/settings/SettingsPage";
import type { Start } from "../pages/Welcome";
import { times } from "../preferences";
import { hasUnsavedEdits, NavigationContext, type Route } from "./navigation";
import { pagesOf } from "./pages";
import { Palette } from "./Palette";
import { Sidebar } from "./Sidebar";

const VIEWS = {
  Overview: OverviewPage,
  Drains: DrainsPage,
  "Run history": HistoryPage,
  Retention: RetentionPage,
  Redaction: RedactionPage,
  Audit: AuditPage,
  Settings: SettingsPage,
};

export function Shell({ overview, catalog, start }: { overview: Overview; catalog: Catalog; start?: Start }) {
  const [route, setRoute] = useState<Route>(start ? { page: "Settings", item: start } : { page: "Overview" });
  const [run, showRun] = useState<string>();
  const [leaving, setLeaving] = useState<() => void>();
  const [isPaletteOpen, setPaletteOpen] = useState(false);
  const leaveSample = useMutation({ mutationFn: engine.leaveSample });
  times.useValue();

  const leave = (action: () => void) => (hasUnsavedEdits() ? setLeaving(() => action) : action());
  const go = (next: Route, isSaved?: boolean) => {
    if (JSON.stringify(next) === JSON.stringify(route)) return;
    if (isSaved) setRoute(next);
    else leave(() => setRoute(next));
  };

  useEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      if (event.key === "k" && (event.ctrlKey || event.metaKey)) setPaletteOpen(true);
      else if (!moveInList(event)) return;
      event.preventDefault();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);

  useEffect(() => {
    const listening = listen("quitting", () => setLeaving(() => () => void engine.quit()));
    return () => void listening.then((stop) => stop());
  }, []);

  const View = VIEWS[route.page];
  const tabs = pagesOf(overview).find(({ name }) => name === route.page)?.tabs ?? [];
  return (
    <NavigationContext value={{ overview, catalog, route, go, leave, showRun }}>
      <div className="isolate flex h-screen">
        <Sidebar onSearch={() => setPaletteOpen(true)} />
        <div className="flex min-w-0 grow flex-col">
          {overview.isSample && (
            <aside className="flex items-center gap-2 border-b border-caution/30 bg-caution/10 px-6 py-1.5">
              <FlaskConical size={16} className="text-caution" />
              <p className="grow">This is sample data, in a home of its own.</p>
              <Button onClick={() => leave(leaveSample.mutate)}>Leave the sample</Button>
            </aside>
          )}
          <main
            key={JSON.stringify(route)}
            ref={keepFocus}
            tabIndex={-1}
            className="relative grow scroll-pb-18 overflow-y-scroll outline-none"
          >
            <View tabs={tabs} />
          </main>
        </div>
      </div>
      {run && <RunPane id={run} onClose={() => showRun(undefined)} />}
      {isPaletteOpen && <Palette onClose={() => setPaletteOpen(false)} />}
      {leaving && <Discard onDiscard={leaving} onClose={() => setLeaving(undefined)} />}
    </NavigationContext>
  );
}

function Discard({ onDiscard, onClose }: { onDiscard: () => void; onClose: () => void }) {
  const discard = () => {
    onClose();
    onDiscard();
  };
  return (
    <Modal
      title="Discard your edits?"
      onClose={onClose}
      actions={
        <Button tone="danger" onClick={discard}>
          Discard the edits
        </Button>
      }
    >
      <p>This page has changes that are not saved.</p>
    </Modal>
  );
}

/** A new page replaces the old one, and with it the tab or the button that had the focus. */
function keepFocus(page: HTMLElement | null) {
  if (!page || document.activeElement !== document.body) return;
  (page.querySelector<HTMLElement>("[aria-current]") ?? page).focus({ preventScroll: true });
}

/** The up and down arrows move between the `data-row` elements of one list. */
function moveInList({ key, target }: KeyboardEvent): boolean {
  const step = { ArrowDown: 1, ArrowUp: -1 }[key];
  if (!step || !(target instanceof HTMLElement) || !target.dataset.row) return false;
  const list = target.closest("table, ul, nav")?.querySelectorAll<HTMLElement>(`[data-row="${target.dataset.row}"]`);
  const rows = [...(list ?? [])];
  rows[rows.indexOf(target) + step]?.focus();
  return true;
}
