import { useQuery } from "@tanstack/react-query";
import { useState } from "react";

import { Problem } from "../components/Notice";
import { queries } from "../engine/queries";
import { Welcome, type Start } from "../pages/Welcome";
import { Shell } from "./Shell";

export function App() {
  const overview = useQuery(queries.overview);
  const catalog = useQuery(queries.catalog);
  const [start, setStart] = useState<Start>();

  if (!overview.data || !catalog.data) {
    return (
      <main className="mx-auto max-w-xl pt-32">
        <Problem error={overview.error ?? catalog.error} />
      </main>
    );
  }
  const { isNew, isSample, home } = overview.data;
  if (isNew && !start) return <Welcome onStart={setStart} />;
  return <Shell key={home} overview={overview.data} catalog={catalog.data} start={isSample ? undefined : start} />;
}
