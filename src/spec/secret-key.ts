import { findingOf, SlipwayError } from '../model/error.ts';
import { parseYaml, type YamlNode } from '../util/yaml.ts';

const stepsOf = (key: string): string[] => (key.startsWith('/') ? pointerSteps(key) : [key]);

/** The keys and indexes of a JSON pointer (RFC 6901). */
export const pointerSteps = (pointer: string): string[] =>
  pointer
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));

/** The secret under a key or a JSON pointer, as typed. A pointer also leads into text that is itself YAML. */
export function textAt(text: string, file: string, key: string): string {
  const missing = (message: string, fix: string): SlipwayError =>
    new SlipwayError(message, { code: 'CREDENTIAL_MISSING', subject: { kind: 'Credential', name: file }, fix });
  const parse = (yaml: string): YamlNode | undefined => {
    try {
      return parseYaml(yaml, file)[0]?.root;
    } catch (error) {
      // A parser's message may quote the text, which is secret.
      const where = yaml === text ? `at line ${findingOf(error).location?.line ?? 1}` : `on the way to ${key}`;
      throw missing(`${file} is not valid YAML, ${where}.`, 'Correct it. Put a value with signs in it in quotes.');
    }
  };
  let node: YamlNode | undefined = { kind: 'scalar', offset: 0, value: text, text };
  for (const step of stepsOf(key)) {
    const parent: YamlNode | undefined = node?.kind === 'scalar' ? parse(node.text) : node;
    if (parent?.kind === 'list') node = /^\d+$/.test(step) ? parent.items[Number(step)] : undefined;
    else node = parent?.kind === 'map' ? parent.entries.get(step)?.node : undefined;
  }
  if (node?.kind === 'scalar' && node.value !== null && node.text !== '') return node.text;
  throw missing(`${file} has no text under ${key}.`, 'Put the credential there, or correct the key.');
}
