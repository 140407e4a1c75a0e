import { TextInput } from "./inputs";
import { Labelled } from "./Labelled";

export type Dates = { from: string; to: string };

type Props = { value: Dates; optional?: boolean; onChange: (dates: Dates) => void };

export function DateFields({ value, optional, onChange }: Props) {
  return (["from", "to"] as const).map((end) => (
    <Labelled
      key={end}
      label={end === "from" ? "From" : "To"}
      optional={optional}
      help={end === "to" ? "In UTC. Both days are included." : undefined}
    >
      {(ties) => (
        <TextInput
          {...ties}
          placeholder="YYYY-MM-DD"
          value={value[end]}
          onChange={(date) => onChange({ ...value, [end]: date })}
        />
      )}
    </Labelled>
  ));
}
