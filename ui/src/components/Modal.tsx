import { Dialog } from "@base-ui/react/dialog";
import { X } from "lucide-react";
import type { ReactNode } from "react";

import { Button } from "./Button";

const SHAPES = {
  small: "card top-[14vh] left-1/2 max-h-[76vh] w-140 -translate-x-1/2",
  wide: "card top-[6vh] left-1/2 max-h-[88vh] w-232 -translate-x-1/2",
  pane: "inset-y-0 right-0 w-160 border-l border-line bg-surface",
};

export const BACKDROP = "fixed inset-0 bg-[#000]/40";

type Props = {
  title: string;
  shape?: keyof typeof SHAPES;
  actions?: ReactNode;
  onClose: () => void;
  children: ReactNode;
};

/** Open for as long as it is rendered. With `actions`, it can also be cancelled. */
export function Modal({ title, shape = "small", actions, onClose, children }: Props) {
  return (
    <Dialog.Root open onOpenChange={onClose} disablePointerDismissal={shape === "small"}>
      <Dialog.Portal>
        <Dialog.Backdrop forceRender className={BACKDROP} />
        <Dialog.Popup className={`fixed flex max-w-[94vw] flex-col shadow-xl ${SHAPES[shape]}`}>
          <div className="flex items-start justify-between gap-3 pt-3 pr-3 pl-5">
            <Dialog.Title className="pt-1 text-base font-semibold wrap-anywhere">{title}</Dialog.Title>
            <Button tone="quiet" icon={X} aria-label="Close" onClick={onClose} />
          </div>
          <section
            tabIndex={0}
            className="flex min-h-0 flex-col gap-3.5 overflow-y-auto px-5 pt-2 pb-5 -outline-offset-2 *:shrink-0"
          >
            {children}
          </section>
          {actions && (
            <div className="flex items-center justify-end gap-2 border-t border-line px-5 py-3">
              <Button onClick={onClose}>Cancel</Button>
              {actions}
            </div>
          )}
        </Dialog.Popup>
      </Dialog.Portal>
    </Dialog.Root>
  );
}
