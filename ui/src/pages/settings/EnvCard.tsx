import { useState } from "react";

import { PathInput, TextInput } from "../../components/inputs";
import { Labelled } from "../../components/Labelled";
import { useChange } from "../../components/useChange";
import { engine } from "../../engine/commands";
import { SaveCard } from "./SaveCard";

const BLANK = { path: "", host: "", uploads: "", organization: "" };

export function EnvCard() {
  const [env, setEnv] = useState(BLANK);
  const change = useChange(engine.connectStudio, "Change the store", () => setEnv(BLANK));
  const field = (key: keyof typeof env) => ({
    value: env[key],
    onChange: (text: string) => setEnv({ ...env, [key]: text }),
  });
  const { path, host, uploads, organization } = env;

  return (
    <SaveCard
      title="Connect with Studio’s .env file"
      button="Fill in and save"
      change={change}
      isEdited={path !== ""}
      onSave={() =>
        change.start({ path, host: host || null, uploads: uploads || null, organization: organization || null })
      }
    >
      <Labelled label=".env file" help="Steward takes the database, the file storage and the encryption key from it.">
        {(ties) => <PathInput {...ties} {...field("path")} />}
      </Labelled>
      {path && (
        <>
          <Labelled
            label="Database host"
            optional
            help="As this machine reaches it, if the file names a Docker service."
          >
            {(ties) => <TextInput {...ties} {...field("host")} placeholder="localhost:5432" />}
          </Labelled>
          <Labelled
            label="Uploads folder"
            optional
            help="Where it is on this machine, if Studio keeps its files on a disk."
          >
            {(ties) => <PathInput {...ties} {...field("uploads")} directory />}
          </Labelled>
          <Labelled label="Only organization" optional help="Its id. Leave blank for the whole instance.">
            {(ties) => <TextInput {...ties} {...field("organization")} />}
          </Labelled>
        </>
      )}
    </SaveCard>
  );
}
