import { useSyncExternalStore } from "react";

/** A choice that belongs to this window, not to the home. The first one is the default. */
function preference<const Choice extends string>(key: string, choices: [Choice, ...Choice[]]) {
  const listeners = new Set<() => void>();
  let value = choices.find((choice) => choice === localStorage.getItem(key)) ?? choices[0];
  const get = () => value;
  const subscribe = (listener: () => void) => {
    listeners.add(listener);
    return () => void listeners.delete(listener);
  };
  const set = (choice: Choice) => {
    localStorage.setItem(key, (value = choice));
    listeners.forEach((listener) => listener());
  };
  const useValue = () => useSyncExternalStore(subscribe, get);
  return { choices, get, set, subscribe, useValue };
}

export const theme = preference("theme", ["system", "light", "dark"]);
export const times = preference("times", ["local", "UTC", "relative"]);

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const system = systemIsDark.matches ? "dark" : "light";
  document.documentElement.dataset.theme = theme.get() === "system" ? system : theme.get();
}

applyTheme();
theme.subscribe(applyTheme);
systemIsDark.addEventListener("change", applyTheme);
