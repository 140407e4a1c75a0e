import { useQuery } from "@tanstack/react-query";
import { Activity, CircleAlert, Search } from "lucide-react";

import logo from "../../../icons/icon.svg?no-inline";
import { queries } from "../engine/queries";
import { useNavigation } from "./navigation";
import { pagesOf } from "./pages";

const ITEM = "flex h-8 shrink-0 items-center gap-2 rounded-md px-2 text-muted hover:bg-sunken";

export function Sidebar({ onSearch }: { onSearch: () => void }) {
  const { overview, route, go } = useNavigation();
  const problems = useQuery(queries.recentHealth).data?.problems.length ?? 0;
  return (
    <nav aria-label="Pages" className="flex w-48 shrink-0 flex-col gap-0.5 border-r border-line p-3">
      <div className="mb-3 flex items-center gap-2 px-2 py-1.5 text-base font-semibold">
        <img src={logo} alt="" className="size-6" />
        Steward
      </div>
      {pagesOf(overview).map(({ name, Icon }) => (
        <button
          key={name}
          data-row="page"
          aria-current={route.page === name ? "page" : undefined}
          onClick={() => go({ page: name })}
          className={`${ITEM} aria-[current]:bg-line/70 aria-[current]:font-medium aria-[current]:text-ink`}
        >
          <Icon size={16} />
          {name}
          {name === "Overview" && problems > 0 && (
            <span className="ml-auto rounded-full bg-bad px-1.5 text-xs font-medium text-surface">
              {problems}
              <span className="sr-only"> to attend to</span>
            </span>
          )}
        </button>
      ))}
      <button data-row="page" onClick={onSearch} className={`${ITEM} mt-auto`}>
        <Search size={16} />
        Search
        <kbd className="ml-auto font-sans text-xs">{navigator.userAgent.includes("Mac") ? "⌘K" : "Ctrl K"}</kbd>
      </button>
      <p
        className={`flex h-8 items-center gap-2 px-2 text-xs ${overview.isScheduled ? "text-muted" : "font-medium text-bad"}`}
      >
        {overview.isScheduled ? <Activity size={16} className="text-good" /> : <CircleAlert size={16} />}
        {overview.isScheduled ? "Schedule is running" : "Schedule is stopped"}
      </p>
    </nav>
  );
}
