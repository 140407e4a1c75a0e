import { useQuery } from "@tanstack/react-query";

import { Button } from "../../components/Button";
import { reveal } from "../../components/Labelled";
import { Problem } from "../../components/Notice";
import { Card } from "../../components/Page";
import { Steps } from "../../components/Steps";
import type { Check } from "../../engine/types";

type Props = {
  title: string;
  intro: string;
  button: string;
  check: () => Promise<Check>;
  startsAtOnce?: boolean;
  passed: string;
  failed: string;
};

export function CheckCard({ title, intro, button, check, startsAtOnce = false, passed, failed }: Props) {
  const { data, error, isFetching, refetch } = useQuery({
    queryKey: ["check", title],
    queryFn: check,
    enabled: startsAtOnce,
    staleTime: Infinity,
    gcTime: 0,
  });
  return (
    <Card
      title={title}
      intro={intro}
      action={
        <Button busy={isFetching} onClick={() => void refetch()}>
          {button}
        </Button>
      }
    >
      <Problem error={error} />
      {data && (
        <div ref={reveal}>
          <Steps check={data} passed={passed} failed={failed} />
        </div>
      )}
    </Card>
  );
}
