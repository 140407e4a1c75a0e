import { useNavigation } from "../shell/navigation";

/** The parts of a page. */
export function Tabs({ tabs, current }: { tabs: readonly string[]; current: string }) {
  const { route, go } = useNavigation();
  return (
    <nav aria-label={route.page} className="flex gap-5 border-b border-line">
      {tabs.map((tab) => (
        <button
          key={tab}
          aria-current={tab === current ? "page" : undefined}
          onClick={() => go({ page: route.page, tab })}
          className="-mb-px h-9 border-b-2 border-transparent text-muted hover:text-ink aria-[current]:border-accent aria-[current]:text-ink"
        >
          {tab}
        </button>
      ))}
    </nav>
  );
}
