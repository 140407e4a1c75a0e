import { useQuery } from "@tanstack/react-query";
import { useState } from "react";

import { ActionBar } from "../../components/ActionBar";
import { Button } from "../../components/Button";
import { Segmented, Select } from "../../components/inputs";
import { Notice, Problem } from "../../components/Notice";
import { Loaded, Page } from "../../components/Page";
import { useChange } from "../../components/useChange";
import { engine } from "../../engine/commands";
import { queries } from "../../engine/queries";
import type { Redaction, RetentionView, StageName } from "../../engine/types";
import { useNavigation, useUnsaved } from "../../shell/navigation";
import { ORGANIZATION } from "../retention/words";
import { Entities } from "./Entities";
import { Model } from "./Model";
import { Patterns } from "./Patterns";
import { Playground, useHighlights } from "./Playground";
import { Publish } from "./Publish";

const STAGES: { id: StageName; name: string; help: string }[] = [
  { id: "input", name: "Input", help: "Masks what a workflow is given, inside Studio, once the rules are published." },
  {
    id: "block_outputs",
    name: "Block outputs",
    help: "Masks what each block hands on, inside Studio, once the rules are published.",
  },
  {
    id: "logs",
    name: "Logs",
    help: "Masks what drains send and what enters the embedded store; once published, Studio’s own logs too.",
  },
];

export function RedactionPage() {
  const { overview, route, go } = useNavigation();
  const retention = useQuery(queries.retention);
  const view = retention.data;
  const policy = route.item ?? ORGANIZATION;
  const actions = view && (
    <>
      <Select
        aria-label="Policy"
        className="w-56"
        value={policy}
        onChange={(item) => go({ page: "Redaction", item })}
        options={[
          [ORGANIZATION, `${ORGANIZATION} (default)`],
          ...view.overrides.map(({ name }) => [name, name] as const),
        ]}
      />
      {overview.store.type === "postgres" && <Publish view={view} />}
    </>
  );
  return (
    <Page title="Redaction" intro="Replaces personal data with a token." action={actions}>
      <Loaded query={retention}>{(loaded) => <Editor view={loaded} policy={policy} />}</Loaded>
    </Page>
  );
}

function Editor({ view, policy }: { view: RetentionView; policy: string }) {
  const { switches } = useNavigation().overview;
  const override = view.overrides.find(({ name }) => name === policy);
  // Undefined until it is edited; null inherits.
  const [edited, setEdited] = useState<Redaction | null>();
  const [name, setName] = useState<StageName>("logs");
  const [modelEdits, setModels] = useState<RetentionView["models"]>();
  const discard = () => {
    setEdited(undefined);
    setModels(undefined);
  };
  const save = useChange(engine.savePolicies, "Mask less", discard);
  const isEdited = edited !== undefined || modelEdits !== undefined;
  useUnsaved(isEdited);

  const own = edited === undefined ? (override ? override.redaction : view.redaction) : edited;
  const redaction = own ?? view.redaction;
  const stage = redaction[name];
  const models = modelEdits ?? view.models;
  const trial = useHighlights(name, stage);
  const isSwitchedOff = !switches.redaction || (name !== "logs" && !switches.granularRedaction);
  const setStage = (next: typeof stage) => setEdited({ ...redaction, [name]: next });
  const submit = () =>
    save.start({
      retention: view.retention,
      redaction: override ? view.redaction : redaction,
      overrides: view.overrides.map((other) => (other === override ? { ...other, redaction: own } : other)),
      models,
    });
  const tabs = STAGES.map(({ id, name: title }) => {
    const rules = redaction[id].entities.length + redaction[id].patterns.length;
    return [
      id,
      <>
        {title} <span className="text-xs text-muted">{rules || "off"}</span>
      </>,
    ] as const;
  });

  if (policy !== ORGANIZATION && !override) {
    return <Notice tone="caution">The override “{policy}” has been renamed or removed. Choose another policy.</Notice>;
  }
  return (
    <>
      <div className="flex justify-between gap-4">
        <Segmented label="Stage" value={name} onChange={setName} options={tabs} />
        {override && (
          <Segmented
            label="Rules"
            value={own ? "own" : "inherit"}
            onChange={(choice) => setEdited(choice === "own" ? (override.redaction ?? view.redaction) : null)}
            options={[
              ["inherit", "Inherit"],
              ["own", "Override"],
            ]}
          />
        )}
      </div>
      <p className="-mt-1.5 text-muted">{STAGES.find(({ id }) => id === name)?.help}</p>
      {!own && (
        <Notice tone="plain">
          These are the organization’s rules. Override replaces all three stages for this policy’s workspaces.
        </Notice>
      )}
      {isSwitchedOff && (
        <Notice tone="caution">
          Editing this stage is switched off by {switches.redaction ? "PII_GRANULAR_REDACTION" : "PII_REDACTION"}=false.
          Its rules still apply.
        </Notice>
      )}
      <div className="grid grid-cols-[minmax(0,3fr)_minmax(0,2fr)] items-start gap-4">
        <div className="flex min-w-0 flex-col gap-4">
          <fieldset
            disabled={!own || isSwitchedOff}
            aria-label="Rules of this stage"
            className="flex min-w-0 flex-col gap-4"
          >
            <Entities name={name} stage={stage} onChange={setStage} />
            <Patterns stage={stage} error={trial.highlights.error} onChange={setStage} />
          </fieldset>
          {name !== "block_outputs" && <Model language={stage.language} models={models} onChange={setModels} />}
        </div>
        <div className="sticky top-4">
          <Playground {...trial} />
        </div>
      </div>
      <Problem error={save.error} />
      <ActionBar>
        <output className="mr-auto text-muted">{isEdited ? "Not saved yet" : save.isApplied && "Saved."}</output>
        <Button disabled={!isEdited} onClick={discard}>
          Discard
        </Button>
        <Button tone="primary" disabled={!isEdited} busy={save.isPending} onClick={submit}>
          Save redaction
        </Button>
      </ActionBar>
      {save.dialog}
    </>
  );
}
