import type { Draft } from './draft.ts';
import type { Field } from './field.ts';
import type { Ledger } from './ledger.ts';

export type Format = 'eksa' | 'kubeone' | 'capi' | 'cse';

/** A user's file as text, with its byte order mark, encoding and line ends already dealt with. */
export interface TextFile {
  /** As the user gave it, for messages. */
  readonly file: string;
  /** Absolute, for a reference from the spec. */
  readonly path: string;
  readonly text: string;
}

/** The files that the source tools take beside the main one. */
export interface Companions<T> {
  readonly hardwareCsv?: T | undefined;
  readonly terraform?: T | undefined;
  readonly credentials?: T | undefined;
  /** Further documents of the same cluster: MachineDeployments, a ClusterClass. */
  readonly extras?: readonly T[] | undefined;
}

/** The file system, as far as an importer may see it. Paths start from the main file's folder. */
export interface Files {
  resolve(path: string): string;
  /** The names in a folder, in order and with "/" after each folder's, or undefined if there is no such folder. */
  list(path: string): string[] | undefined;
  read(path: string): TextFile | undefined;
}

export interface Input {
  readonly file: string;
  /** Of the main file and then of the extras, with their variables filled in. Empty ones are left out. */
  readonly documents: readonly Field[];
  readonly companions: Omit<Companions<TextFile>, 'extras'>;
  readonly files: Files;
  readonly ledger: Ledger;
  variable(name: string): string | undefined;
  /** Reads further YAML or JSON. Its unsettled fields are reported like the main file's. */
  parse(file: Pick<TextFile, 'file' | 'text'>): Field[];
}

/**
 * Turns another tool's documents into `{metadata: {name}, spec}`. It does no I/O. A name or version that only the
 * source tool would take, such as "My_Cluster" or "v1.21.2+vmware.1", is made to fit afterwards.
 */
export type Importer = (input: Input) => Draft;
