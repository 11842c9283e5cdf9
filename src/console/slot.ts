/** A place in a spec, which may not exist yet. */
export interface Slot {
  get(): unknown;
  /** `undefined` takes the value out. */
  set(value: unknown): void;
}

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export const objectIn = (slot: Slot): Record<string, unknown> => {
  const value = slot.get();
  return isObject(value) ? value : {};
};

export const listIn = (slot: Slot): unknown[] => {
  const value = slot.get();
  return Array.isArray(value) ? value : [];
};

/** Setting it makes the parent. A parent that is left empty goes too, since `endpoint: {}` is not the same as none. */
export const child = (parent: Slot, key: string): Slot => ({
  get: () => objectIn(parent)[key],
  set(value) {
    const entries = Object.entries({ ...objectIn(parent), [key]: value }).filter(([, each]) => each !== undefined);
    parent.set(entries.length > 0 ? Object.fromEntries(entries) : undefined);
  },
});

/** For an object that means something even when it is empty. */
export const kept = (slot: Slot): Slot => ({ get: () => slot.get(), set: (value) => slot.set(value ?? {}) });

export const item = (list: Slot, index: number): Slot =>
  kept({ get: () => listIn(list)[index], set: (value) => list.set(listIn(list).with(index, value)) });
