import { refuseOnErrors } from '../model/error.ts';
import { clusterSchema } from '../spec/schema.ts';
import { inputFor } from '../spec/shape.ts';
import { byPosition } from '../util/yaml.ts';
import { documentsOf, fillVariables } from './documents.ts';
import { finish, type Finished } from './draft.ts';
import type { Field } from './field.ts';
import type { Companions, Files, Format, Importer, TextFile } from './importer.ts';
import { Ledger } from './ledger.ts';

export interface ImportRequest {
  readonly format: Format;
  readonly main: TextFile;
  readonly companions: Companions<TextFile>;
  readonly files: Files;
  variable(name: string): string | undefined;
}

export interface Imported extends Pick<Finished, 'originOf'> {
  /** The native spec, not yet checked. */
  readonly value: Record<string, unknown>;
  readonly ledger: Ledger;
}

/** Loaded only when a file of that format is read. */
const IMPORTERS: Readonly<Record<Format, () => Promise<Importer>>> = {
  eksa: async () => (await import('./eksa/index.ts')).importEksa,
  capi: async () => (await import('./capi/index.ts')).importCapi,
  cse: async () => (await import('./cse/index.ts')).importCse,
  kubeone: async () => (await import('./kubeone/index.ts')).importKubeone,
};

/** Converts another tool's files. Throws, with every reason, if that tool would reject them. */
export async function importFiles({ format, main, companions, files, variable }: ImportRequest): Promise<Imported> {
  const importer = await IMPORTERS[format]();
  const ledger = new Ledger();
  const roots: Field[] = [];
  const parse = (file: Pick<TextFile, 'file' | 'text'>): Field[] => {
    const documents = documentsOf(file, ledger);
    roots.push(...documents);
    return documents;
  };
  const documents = fillVariables(format, [main, ...(companions.extras ?? [])], variable).flatMap(parse);
  const { root, originOf } = finish(
    importer({ file: main.file, documents, companions, files, ledger, variable, parse }),
  );
  refuseOnErrors(ledger.refusals.toSorted(byPosition), { badInput: true });
  for (const field of roots.flatMap((document) => document.unsettled())) {
    field.lose('minor', 'Slipway has no such setting');
  }
  return { value: inputFor(clusterSchema, root) as Record<string, unknown>, originOf, ledger };
}
