import { createContext, use, useEffect } from "react";

import { engine } from "../engine/commands";
import type { Catalog, Overview } from "../engine/types";
import type { PageName } from "./pages";

/**
 * `item` is the drain or the policy in view; with `edit`, its form is open, or without an item a new one's.
 * `at` is the time that is selected in the history.
 */
export type Route = { page: PageName; tab?: string; item?: string; edit?: boolean; at?: number };

export type Navigation = {
  overview: Overview;
  catalog: Catalog;
  route: Route;
  /** Asks first if edits would be lost, unless they have just been saved. */
  go: (route: Route, isSaved?: boolean) => void;
  /** Does the same for anything else that leaves the page. */
  leave: (action: () => void) => void;
  showRun: (id: string) => void;
};

export const NavigationContext = createContext<Navigation | null>(null);

export function useNavigation(): Navigation {
  const navigation = use(NavigationContext);
  if (!navigation) throw new Error("Only the shell's pages can navigate.");
  return navigation;
}

let unsavedForms = 0;

export const hasUnsavedEdits = () => unsavedForms > 0;

function countUnsaved(more: number) {
  unsavedForms += more;
  void engine.setUnsaved(hasUnsavedEdits());
}

export function useUnsaved(isEdited: boolean) {
  useEffect(() => {
    if (!isEdited) return;
    countUnsaved(1);
    return () => countUnsaved(-1);
  }, [isEdited]);
}
