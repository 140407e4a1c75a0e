import { useRef } from "react";

import type { EngineError, Field, Form, Section, SectionView } from "../engine/types";
import { label } from "../format";
import { Button } from "./Button";
import { PathInput, Select, TextInput } from "./inputs";
import { Labelled, type Ties } from "./Labelled";
import { Switch } from "./Switch";

type Value = Section["values"][string];

type Props = {
  forms: Form[];
  value: Section;
  onChange: (section: Section) => void;
  saved?: SectionView;
  /** The section's name in the paths of the engine's errors. */
  path: string;
  typeLabel?: string;
  error: EngineError | null;
};

/** The fields of any section, drawn from its form. The engine does all the checking. */
export function SectionFields({ forms, value, onChange, saved, path, typeLabel = "Type", error }: Props) {
  const form = forms.find(({ type }) => type === value.type);
  const typed = useRef(new Map<string, Section["values"]>());
  const choose = (type: string) => {
    typed.current.set(value.type, value.values);
    onChange({ type, values: typed.current.get(type) ?? (type === saved?.type ? saved.values : {}) });
  };
  const set = (name: string, next: Value | undefined) => {
    const { [name]: _, ...others } = value.values;
    onChange({ type: value.type, values: next === undefined ? others : { ...others, [name]: next } });
  };

  return (
    <>
      {forms.length > 1 && (
        <Labelled label={typeLabel} help={form?.description}>
          {(ties) => (
            <Select
              {...ties}
              value={value.type}
              onChange={choose}
              options={forms.map(({ type, title }) => [type, title])}
            />
          )}
        </Labelled>
      )}
      {form?.fields.map((field) => (
        <Labelled
          key={`${form.type}.${field.name}`}
          label={field.label}
          help={field.help}
          optional={!field.required && (field.default === null || field.input === "list")}
          error={error?.field === `${path}.${field.name}` ? error : undefined}
        >
          {(ties) => (
            <Control
              ties={ties}
              field={field}
              value={value.values[field.name]}
              isSaved={saved?.type === form.type && saved.secrets.includes(field.name)}
              onChange={(next) => set(field.name, next)}
            />
          )}
        </Labelled>
      ))}
    </>
  );
}

type ControlProps = {
  ties: Ties;
  field: Field;
  value: Value | undefined;
  isSaved: boolean;
  onChange: (value: Value | undefined) => void;
};

function Control({ ties, field, value, isSaved, onChange }: ControlProps) {
  const shown = value ?? field.default ?? "";
  const text = Array.isArray(shown) ? shown.join(", ") : String(shown);
  const input = { ...ties, value: text, onChange };

  switch (field.input) {
    case "switch":
      return <Switch {...ties} checked={shown === true} onCheckedChange={onChange} />;
    case "choice": {
      const choices = text === "" ? ["", ...field.choices] : field.choices;
      return <Select {...input} options={choices.map((choice) => [choice, choice ? label(choice) : "Choose…"])} />;
    }
    case "secret":
      return <Secret {...{ ties, field, value, isSaved, onChange }} />;
    case "file":
    case "folder":
      return <PathInput {...input} directory={field.input === "folder"} />;
    default:
      return <TextInput {...input} />;
  }
}

/** Left out of the section, a saved secret is kept. It is never shown. */
function Secret({ ties, field, value, isSaved, onChange }: ControlProps) {
  const picker = useRef<HTMLInputElement>(null);
  const isKept = isSaved && value === undefined;
  const placeholder = isSaved && !field.required ? "Leave blank to remove it" : undefined;
  return (
    <>
      {isKept ? (
        <input {...ties} className="control" value="Saved" disabled />
      ) : (
        <TextInput
          {...ties}
          type="password"
          value={String(value ?? "")}
          placeholder={placeholder}
          onChange={onChange}
        />
      )}
      {!isKept && field.isKeyFile && (
        <>
          <input
            ref={picker}
            type="file"
            hidden
            onChange={({ target }) => void target.files?.[0]?.text().then(onChange)}
          />
          <Button onClick={() => picker.current?.click()}>Choose a key file…</Button>
        </>
      )}
      {isSaved && (
        <Button onClick={() => onChange(isKept ? "" : undefined)}>{isKept ? "Replace" : "Keep the saved one"}</Button>
      )}
    </>
  );
}

/** Whether one of the section's fields shows this error, so that nothing else need. */
export function isShownInline(error: EngineError, forms: Form[], value: Section, path: string): boolean {
  const fields = forms.find(({ type }) => type === value.type)?.fields ?? [];
  return fields.some(({ name }) => error.field === `${path}.${name}`);
}
