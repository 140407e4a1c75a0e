import { ArrowRight } from "lucide-react";

import { Button } from "../../components/Button";
import { Page } from "../../components/Page";
import { Tabs } from "../../components/Tabs";
import { engine } from "../../engine/commands";
import { useNavigation } from "../../shell/navigation";
import { AppCard } from "./AppCard";
import { CheckCard } from "./CheckCard";
import { ConfigCard } from "./ConfigCard";
import { EnvCard } from "./EnvCard";
import { ImportCard } from "./ImportCard";
import { KeyCard } from "./KeyCard";
import { SectionCard } from "./SectionCard";
import { StoreCard } from "./StoreCard";
import { TokensCard } from "./TokensCard";

export function SettingsPage({ tabs }: { tabs: readonly string[] }) {
  const { overview, route, go } = useNavigation();
  // On a first run, the item is the type of store that the admin chose.
  const { tab = "Store", item: start } = route;
  const type = (overview.isNew && start) || overview.store.type;
  const next = start && !overview.isNew && (
    <Button tone="primary" icon={ArrowRight} onClick={() => go({ page: "Drains" })}>
      Go to drains
    </Button>
  );
  return (
    <Page title="Settings" intro={`This home is ${overview.home}`} action={next} narrow>
      <Tabs tabs={tabs} current={tab} />
      {tab === "Store" && (
        <>
          {overview.store.type === "postgres" && (
            <CheckCard
              key={overview.store.place}
              title="Doctor"
              intro="Checks the connection, privileges, schema, traces and free space."
              button="Run the checks"
              check={engine.doctor}
              startsAtOnce={Boolean(start)}
              passed="Steward can work with this Studio"
              failed="Something needs mending"
            />
          )}
          {type === "postgres" && <EnvCard />}
          <StoreCard type={type} />
          {type === "embedded" && (
            <>
              <ImportCard />
              <EnvCard />
            </>
          )}
        </>
      )}
      {tab === "Network" && <SectionCard type="network" />}
      {tab === "Alerts" && (
        <>
          <SectionCard type="alerts" />
          <CheckCard
            title="Test"
            intro="Sends a message to each saved channel. Desktop notifications are always on."
            button="Send a test"
            check={engine.testAlerts}
            passed="The alerts work"
            failed="An alert failed"
          />
        </>
      )}
      {tab === "Listener" && (
        <>
          <SectionCard type="listener" />
          <TokensCard />
        </>
      )}
      {tab === "Key" && <KeyCard />}
      {tab === "App" && (
        <>
          <AppCard />
          <ConfigCard />
        </>
      )}
    </Page>
  );
}
