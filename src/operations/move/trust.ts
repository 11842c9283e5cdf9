import { resolve } from 'node:path';
import { refuseOnErrors, SlipwayError } from '../../model/error.ts';
import { resolvePath, visitFiles } from '../../spec/attachments.ts';
import { providerName } from '../../spec/groups.ts';
import type { LoadedSpec } from '../../spec/load.ts';
import type { ClusterSpec } from '../../spec/schema.ts';
import type { ClusterRecord } from '../../state/record.ts';
import { ownVariable } from '../../util/confined.ts';
import type { Environment } from '../../util/process.ts';
import { refuseUnconfinedRecord, variablesAmong } from '../confine-record.ts';
import { confine, type Confinement, REMOTE_PROVIDERS } from '../confine.ts';
import type { Context } from '../context.ts';
import { type Credentials, isImplied, mirrorsOf, NAMES_A_FILE, variablesIn } from './parcel.ts';
import type { Address } from './pointers.ts';

// A managed cluster's spec and state are written by whoever can write its namespace. So commands give them what the
// controller does, the keys of the cluster's Secrets, and of this computer only what the user's own file names.

/** A managed cluster, as it was last read. */
export interface Reading {
  readonly address: Address;
  readonly credentials: Credentials;
  /** Where those are files. */
  readonly folder: string;
}

export const allowedBy = (spec: ClusterSpec): NonNullable<Address['allowed']> => ({
  providers: [providerName(spec)],
  mirrors: mirrorsOf(spec),
});

/** What applying the file would put into the cluster's Secret. */
function namedBy({ cluster: { spec }, directory }: LoadedSpec, env: Environment): Confinement {
  const folders: string[] = [];
  visitFiles(structuredClone(spec), (path) => (folders.push(resolvePath(directory, path)), path));
  const variables: Record<string, string> = {};
  for (const name of [...variablesIn(spec), ...Object.keys(env).filter((each) => isImplied(spec, each))]) {
    const value = ownVariable(env, name);
    if (!value) continue;
    const isPath = isImplied(spec, name) && NAMES_A_FILE.test(name);
    if (isPath) folders.push(resolve(value));
    variables[name] = isPath ? resolve(value) : value;
  }
  return { folders, variables, ...allowedBy(spec) };
}

/** Throws SPEC_CONFINED if the record reaches further than that. */
export function confinementOf(
  { address, credentials, folder }: Reading,
  record: ClusterRecord,
  given?: { readonly file: LoadedSpec; readonly env: Environment },
): Confinement {
  const own = given && namedBy(given.file, given.env);
  const confinement = {
    folders: [folder, ...(own?.folders ?? [])],
    variables: { ...own?.variables, ...variablesAmong(Object.entries(credentials)) },
    providers: [...REMOTE_PROVIDERS, ...(address.allowed?.providers ?? []), ...(own?.providers ?? [])],
    mirrors: [...(address.allowed?.mirrors ?? []), ...(own?.mirrors ?? [])],
  };
  try {
    refuseUnconfinedRecord(record, confinement, given?.file);
  } catch (error) {
    if (given || !(error instanceof SlipwayError)) throw error;
    const fix =
      'Apply a file of your own. Or, if all who can write that namespace may use this computer, repeat `slipway move` with --trusted.';
    refuseOnErrors(
      error.findings.map((finding) => ({ ...finding, fix })),
      { badInput: true },
    );
  }
  return confinement;
}

export function narrowed(context: Context, reading: Reading, record: ClusterRecord, file?: LoadedSpec): Context {
  const { env } = context;
  const confinement = confinementOf(reading, record, file && { file, env });
  return { ...confine(context, confinement), outerEnv: env };
}
