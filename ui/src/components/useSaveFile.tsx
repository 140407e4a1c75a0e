import { useMutation } from "@tanstack/react-query";
import { save } from "@tauri-apps/plugin-dialog";

import { Notice, Problem } from "./Notice";

/** Asks where a file should go, and has the engine write it. `outcome` says how that went. */
export function useSaveFile(defaultPath: string, write: (path: string) => Promise<unknown>) {
  const { mutate, isPending, error, data } = useMutation({
    mutationFn: async () => {
      const path = await save({ defaultPath });
      if (path) await write(path);
      return path;
    },
  });
  const outcome = data ? <Notice tone="good">Saved as {data}</Notice> : <Problem error={error} />;
  return { button: { onClick: () => mutate(), busy: isPending }, outcome };
}
