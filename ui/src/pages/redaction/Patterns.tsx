import { Plus, X } from "lucide-react";

import { Button } from "../../components/Button";
import { TextInput } from "../../components/inputs";
import { Card } from "../../components/Page";
import type { EngineError, Stage } from "../../engine/types";

const FIELDS = [
  { key: "name", name: "Name", example: "Staff" },
  { key: "regex", name: "Regex", example: "E\\d{6}" },
  { key: "replacement", name: "Token", example: "EMPLOYEE_ID" },
] as const;

const COLUMNS = "grid grid-cols-[2fr_3fr_3fr_2rem] gap-x-2 gap-y-1";

export function Patterns({
  stage,
  error,
  onChange,
}: {
  stage: Stage;
  error: EngineError | null;
  onChange: (stage: Stage) => void;
}) {
  const { patterns } = stage;
  const set = (next: Stage["patterns"]) => onChange({ ...stage, patterns: next });
  const [list, place] = error?.field?.split(".") ?? [];
  const faulty = list === "patterns" ? Number(place) : undefined;
  return (
    <Card
      title="Custom patterns"
      intro={patterns.length === 0 && "For identifiers of your own."}
      action={
        <Button icon={Plus} onClick={() => set([...patterns, { name: "", regex: "", replacement: "" }])}>
          Add pattern
        </Button>
      }
    >
      {patterns.length > 0 && (
        <div aria-hidden className={`${COLUMNS} -mb-2 text-xs text-muted`}>
          {FIELDS.map(({ name }) => (
            <span key={name}>{name}</span>
          ))}
        </div>
      )}
      {patterns.map((pattern, index) => {
        const isFaulty = index === faulty && pattern.regex !== "";
        return (
          // oxlint-disable-next-line react/no-array-index-key -- a pattern has no identity but its place
          <div key={index} className={COLUMNS}>
            {FIELDS.map(({ key, name, example }) => (
              <TextInput
                key={key}
                aria-label={`${name} of pattern ${index + 1}`}
                aria-invalid={isFaulty && key === "regex"}
                placeholder={example}
                className={key === "name" ? "" : "font-mono text-xs"}
                value={pattern[key]}
                onChange={(text) => set(patterns.with(index, { ...pattern, [key]: text }))}
              />
            ))}
            <Button
              tone="quiet"
              icon={X}
              aria-label={`Remove pattern ${index + 1}`}
              onClick={() => set(patterns.toSpliced(index, 1))}
            />
            {isFaulty && (
              <p role="alert" className="col-span-full text-xs text-bad wrap-anywhere">
                {error?.message} {error?.remedy}
              </p>
            )}
          </div>
        );
      })}
    </Card>
  );
}
