import { useMutation, useQuery } from "@tanstack/react-query";
import { useState } from "react";

import { Button } from "../../components/Button";
import { Problem } from "../../components/Notice";
import { Card } from "../../components/Page";
import { engine } from "../../engine/commands";
import { queries } from "../../engine/queries";
import type { Highlight, Stage, StageName } from "../../engine/types";
import { count } from "../../format";
import { useSettled } from "../../hooks";

const EXAMPLE =
  "Please refund the card 4111 1111 1111 1111, then write to customer@example.com or call +1 202 555 0143. The order came from 203.0.113.7.";

/** The text in the playground, and what the stage, saved or not, does to it. */
export function useHighlights(name: StageName, stage: Stage) {
  const [text, setText] = useState(EXAMPLE);
  const models =
    useQuery(queries.models)
      .data?.map(({ isPresent }) => isPresent)
      .join() ?? "";
  const [settledName, settledStage] = [useSettled(name), useSettled(stage)];
  return {
    text,
    setText,
    highlights: useQuery(queries.highlights(settledName, settledStage, useSettled(text), models)),
  };
}

export function Playground({ text, setText, highlights: { data, error } }: ReturnType<typeof useHighlights>) {
  const sample = useMutation({ mutationFn: engine.sampleRow, onSuccess: setText });
  const found = data?.filter(({ token }) => token !== null).length ?? 0;
  return (
    <Card
      title="Playground"
      action={
        <Button busy={sample.isPending} onClick={() => sample.mutate()}>
          Use a sample row
        </Button>
      }
    >
      <textarea
        aria-label="Text to try"
        spellCheck={false}
        className="control h-28 resize-y py-2 font-mono text-xs"
        value={text}
        onChange={({ target }) => setText(target.value)}
      />
      <Problem error={sample.error ?? (error?.field?.startsWith("patterns.") ? null : error)} />
      {data && (
        <>
          <Marked
            title={found === 0 ? "Nothing found" : `Found: ${count(found)}`}
            pieces={data}
            show={(piece) => piece.text}
          />
          {found > 0 && <Marked title="Masked" pieces={data} show={(piece) => piece.token} />}
        </>
      )}
    </Card>
  );
}

function Marked({
  title,
  pieces,
  show,
}: {
  title: string;
  pieces: Highlight[];
  show: (piece: Highlight) => string | null;
}) {
  return (
    <div>
      <h3 className="mb-1 text-xs text-muted">{title}</h3>
      <section
        tabIndex={0}
        className="max-h-[22vh] overflow-y-auto rounded-md bg-sunken px-2.5 py-2 font-mono text-xs leading-5 whitespace-pre-wrap wrap-anywhere"
      >
        {pieces.map((piece, index) =>
          // oxlint-disable-next-line react/no-array-index-key -- the pieces are drawn afresh each time
          piece.token === null ? (
            piece.text
          ) : (
            <mark key={index} title={piece.token} className="rounded-xs bg-amber/30 px-0.5 text-ink">
              {show(piece)}
            </mark>
          ),
        )}
      </section>
    </div>
  );
}
