/** Whether every word is in one of the texts, in any letter case. */
export function matches(words: string, ...texts: string[]): boolean {
  const text = texts.join(" ").toLowerCase();
  return words
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

/** The list with these items in it, or without them. */
export function toggled<Item>(list: Item[], items: Item[], isOn: boolean): Item[] {
  const changed = new Set(items);
  return [...list.filter((item) => !changed.has(item)), ...(isOn ? items : [])];
}
