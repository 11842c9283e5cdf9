import { quoted } from '../util/text.ts';
import type { Path } from '../util/yaml.ts';

/** Something wrong in a spec, before it is tied to a line of a file. */
export interface Fault {
  readonly code: Uppercase<string>;
  readonly path: Path;
  /** Follows the field's path in the message. */
  readonly says: string;
  readonly fix: string;
  readonly warning?: boolean;
  /** Other fields that the verdict rests on. It is withheld while one of them cannot be read. */
  readonly reads?: readonly Path[];
  /** The field that an unknown one was probably meant to be. */
  readonly meant?: Path;
}

/** As in spec.workers[0].labels["example.com/tier"]. */
export function describePath(path: Path): string {
  const steps = path.map((step) =>
    typeof step === 'number' ? `[${step}]` : /^[-\w]{1,80}$/.test(step) ? `.${step}` : `[${quoted(step)}]`,
  );
  return steps.join('').replace(/^\./, '') || 'The spec';
}

/** Each item whose key an earlier item has. */
export function repeats<T>(items: readonly T[], keyOf: (item: T) => string): T[] {
  const seen = new Set<string>();
  return items.filter((item) => seen.size === seen.add(keyOf(item)).size);
}
