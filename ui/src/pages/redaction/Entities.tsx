import { useState } from "react";

import { Checkbox, SearchInput, Select } from "../../components/inputs";
import { Card } from "../../components/Page";
import type { Stage, StageName } from "../../engine/types";
import { matches, toggled } from "../../lists";
import { useNavigation } from "../../shell/navigation";

export function Entities({
  name,
  stage,
  onChange,
}: {
  name: StageName;
  stage: Stage;
  onChange: (stage: Stage) => void;
}) {
  const { catalog } = useNavigation();
  const [words, setWords] = useState("");
  const offered = (language: string) =>
    catalog.entities.filter(({ languages, stages }) => languages.includes(language) && stages.includes(name));
  const found = offered(stage.language).filter(({ id, label, group }) => matches(words, id, label, group));
  const choose = (ids: string[], isOn: boolean) => onChange({ ...stage, entities: toggled(stage.entities, ids, isOn) });
  const setLanguage = (language: string) =>
    onChange({
      ...stage,
      language,
      entities: stage.entities.filter((own) => offered(language).some(({ id }) => id === own)),
    });

  return (
    <Card
      title="Entity types"
      action={
        <Select
          aria-label="Language"
          className="w-36"
          value={stage.language}
          onChange={setLanguage}
          options={catalog.languages}
        />
      }
    >
      <SearchInput label="Search types" className="w-full" value={words} onChange={setWords} />
      {found.length === 0 && <p className="text-muted">No type matches in this language.</p>}
      {[...new Set(found.map(({ group }) => group))].map((group) => {
        const entities = found.filter((entity) => entity.group === group);
        const ids = entities.map(({ id }) => id);
        const areAllOn = ids.every((id) => stage.entities.includes(id));
        return (
          <div key={group}>
            <div className="mb-1 flex justify-between border-b border-line pb-1 text-xs">
              <h3 className="font-medium text-muted">{group}</h3>
              <button
                type="button"
                className="link disabled:invisible"
                aria-label={`${areAllOn ? "None" : "All"} of ${group}`}
                onClick={() => choose(ids, !areAllOn)}
              >
                {areAllOn ? "None" : "All"}
              </button>
            </div>
            <div className="grid grid-cols-[repeat(auto-fill,minmax(11.5rem,1fr))] gap-x-3">
              {entities.map(({ id, label }) => (
                <Checkbox key={id} value={stage.entities.includes(id)} onChange={(isOn) => choose([id], isOn)}>
                  <span className="py-1 leading-tight" title={`<${id}>`}>
                    {label}
                  </span>
                </Checkbox>
              ))}
            </div>
          </div>
        );
      })}
    </Card>
  );
}
