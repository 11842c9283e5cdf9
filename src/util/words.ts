/** "a, b, c and 4 more". */
export const few = (items: readonly string[], most: number = 3, separator: string = ', '): string =>
  items.slice(0, most).join(separator) + (items.length > most ? ` and ${items.length - most} more` : '');

/** "1 node", "2 nodes". */
export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;
