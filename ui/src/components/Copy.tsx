import { Check, Copy as Sheets } from "lucide-react";
import { useState } from "react";

import { Button } from "./Button";

export function Copy({ what, text }: { what: string; text: string }) {
  const [isCopied, setCopied] = useState(false);
  return (
    <Button
      tone="quiet"
      icon={isCopied ? Check : Sheets}
      aria-label={`Copy ${what}`}
      onClick={() => void navigator.clipboard.writeText(text).then(() => setCopied(true))}
      onBlur={() => setCopied(false)}
    />
  );
}

export function Identifier({ what, text }: { what: string; text: string }) {
  return (
    <span className="flex items-center gap-1 *:last:-my-1.5">
      <code className="select-all wrap-anywhere">{text}</code>
      <Copy what={what} text={text} />
    </span>
  );
}

export function RawJson({ value }: { value: unknown }) {
  return (
    <details>
      <summary className="w-fit cursor-default rounded-xs text-muted">Raw JSON</summary>
      <pre className="mt-2 rounded-md bg-sunken p-3 whitespace-pre-wrap wrap-anywhere">
        {JSON.stringify(value, null, 2)}
      </pre>
    </details>
  );
}
