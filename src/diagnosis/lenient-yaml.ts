import { parseDocument } from 'yaml';

/** Nothing for a file that is not YAML, which its reader will have complained of. */
export function yamlOf(text: string): unknown {
  const document = parseDocument(text, { logLevel: 'silent' });
  try {
    return document.errors.length > 0 ? undefined : document.toJS();
  } catch {
    return undefined;
  }
}
