import { useMutation, useQuery } from "@tanstack/react-query";

import { Button } from "../../components/Button";
import { Select } from "../../components/inputs";
import { Labelled } from "../../components/Labelled";
import { Card } from "../../components/Page";
import { Switch } from "../../components/Switch";
import { engine } from "../../engine/commands";
import { queries } from "../../engine/queries";
import { label } from "../../format";
import { theme, times } from "../../preferences";

export function AppCard() {
  const startsAtLogin = useQuery(queries.startsAtLogin).data ?? false;
  const setStart = useMutation({ mutationFn: engine.setStartAtLogin });
  const [chosenTheme, chosenTimes] = [theme.useValue(), times.useValue()];
  return (
    <Card
      title="This app"
      intro="When the window closes, Steward stays in the tray and keeps to its schedule."
      action={<Button onClick={() => void engine.quit()}>Quit Steward</Button>}
    >
      <Labelled label="Start at login" help="In the tray, without opening the window." error={setStart.error}>
        {(ties) => <Switch {...ties} checked={startsAtLogin} onCheckedChange={(enabled) => setStart.mutate(enabled)} />}
      </Labelled>
      <Labelled label="Theme">
        {(ties) => (
          <Select
            {...ties}
            value={chosenTheme}
            onChange={theme.set}
            options={theme.choices.map((own) => [own, label(own)])}
          />
        )}
      </Labelled>
      <Labelled label="Times">
        {(ties) => (
          <Select
            {...ties}
            value={chosenTimes}
            onChange={times.set}
            options={times.choices.map((own) => [own, label(own)])}
          />
        )}
      </Labelled>
    </Card>
  );
}
