const ENTITIES: Readonly<Record<string, string>> = { amp: '&', lt: '<', gt: '>', quot: '"', apos: "'" };

export const unescape = (text: string): string =>
  text.replace(/&(?:(amp|lt|gt|quot|apos)|#(\d{1,6}|x[\da-fA-F]{1,5}));/g, (_, name?: string, code?: string) =>
    name ? (ENTITIES[name] ?? '') : String.fromCodePoint(Number(`0${code}`)),
  );

/** For an element's text or an attribute's value. */
export const escape = (text: string): string => text.replace(/[&<>"\t\n\r]/g, (char) => `&#${char.charCodeAt(0)};`);

export const localName = (name: string): string => name.slice(name.indexOf(':') + 1);
