const PARTS = /([\w.~+-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g;

export type Challenge = Partial<Record<string, string>>;

/** The parameters of the Bearer challenge in WWW-Authenticate, which may list others before and after it. */
export function bearerChallenge(header: string): Challenge | undefined {
  let found: Map<string, string> | undefined;
  for (const [, name = '', quoted, bare] of header.matchAll(PARTS)) {
    const value = quoted?.replace(/\\(.)/g, '$1') ?? bare;
    if (value !== undefined) found?.set(name.toLowerCase(), value);
    else if (found) break;
    else if (name.toLowerCase() === 'bearer') found = new Map();
  }
  return found && Object.fromEntries(found);
}
