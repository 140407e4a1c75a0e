import { useMutation, useQuery } from "@tanstack/react-query";
import { Plus } from "lucide-react";
import { useState } from "react";

import { Button } from "../../components/Button";
import { Identifier } from "../../components/Copy";
import { Checkbox, TextInput } from "../../components/inputs";
import { Labelled } from "../../components/Labelled";
import { Modal } from "../../components/Modal";
import { Moment } from "../../components/Moment";
import { Notice, Problem } from "../../components/Notice";
import { Card, Loaded } from "../../components/Page";
import { engine } from "../../engine/commands";
import { queries } from "../../engine/queries";
import type { Scope } from "../../engine/types";
import { toggled } from "../../lists";

const SCOPES: [Scope, string][] = [
  ["records", "Send records to the embedded store"],
  ["redact", "Have text masked"],
  ["metrics", "Read the metrics"],
];

export function TokensCard() {
  const tokens = useQuery(queries.tokens);
  const [isAdding, setAdding] = useState(false);
  const [doomed, setDoomed] = useState<string>();
  const remove = useMutation({ mutationFn: engine.removeToken, onSuccess: () => setDoomed(undefined) });
  return (
    <Card
      flush
      title="Tokens"
      intro="For records, redaction and metrics. Studio’s PII_URL needs none."
      action={
        <Button icon={Plus} onClick={() => setAdding(true)}>
          New token
        </Button>
      }
    >
      <Loaded query={tokens}>
        {(all) =>
          all.length === 0 ? (
            <p className="py-6 text-center text-muted">There are no tokens.</p>
          ) : (
            <table className="rows">
              <thead>
                <tr>
                  <th>Name</th>
                  <th>Scopes</th>
                  <th className="w-40">Created</th>
                  <th className="w-24">
                    <span className="sr-only">Action</span>
                  </th>
                </tr>
              </thead>
              <tbody>
                {all.map(({ name, scopes, signs, createdAt }) => (
                  <tr key={name}>
                    <td title={name}>{name}</td>
                    <td>
                      {scopes.join(", ")}
                      {signs && ", signs"}
                    </td>
                    <td>
                      <Moment time={createdAt} />
                    </td>
                    <td className="text-right">
                      <button data-row="token" className="link" onClick={() => setDoomed(name)}>
                        Revoke…
                      </button>
                    </td>
                  </tr>
                ))}
              </tbody>
            </table>
          )
        }
      </Loaded>
      {isAdding && <NewToken onClose={() => setAdding(false)} />}
      {doomed && (
        <Modal
          title={`Revoke ${doomed}?`}
          onClose={() => setDoomed(undefined)}
          actions={
            <Button tone="danger" onClick={() => remove.mutate(doomed)}>
              Revoke the token
            </Button>
          }
        >
          <p>Whatever uses it is refused from now on.</p>
          <Problem error={remove.error} />
        </Modal>
      )}
    </Card>
  );
}

function NewToken({ onClose }: { onClose: () => void }) {
  const [name, setName] = useState("");
  const [scopes, setScopes] = useState<Scope[]>([]);
  const [signs, setSigns] = useState(false);
  const add = useMutation({ mutationFn: engine.addToken, gcTime: 0 });
  if (add.data) {
    return (
      <Modal title={`The token ${add.data.name}`} onClose={onClose}>
        <Notice tone="caution">Copy it now. It is never shown again.</Notice>
        <Identifier what="the token" text={add.data.token} />
      </Modal>
    );
  }
  return (
    <Modal
      title="New token"
      onClose={onClose}
      actions={
        <Button tone="primary" busy={add.isPending} onClick={() => add.mutate({ name, scopes, signs })}>
          Create token
        </Button>
      }
    >
      <Labelled label="Name">{(ties) => <TextInput {...ties} value={name} onChange={setName} />}</Labelled>
      <fieldset className="pl-48">
        <legend className="float-left -ml-48 pt-1">It may</legend>
        {SCOPES.map(([scope, words]) => (
          <Checkbox
            key={scope}
            value={scopes.includes(scope)}
            onChange={(isOn) => setScopes(toggled(scopes, [scope], isOn))}
          >
            {words}
          </Checkbox>
        ))}
        <Checkbox value={signs} onChange={setSigns}>
          Sign a Studio webhook drain’s requests
        </Checkbox>
      </fieldset>
      <Problem error={add.error} />
    </Modal>
  );
}
