import { basename, join } from 'node:path';
import { isS3Url } from '../s3/url.ts';
import { visitFiles } from '../spec/attachments.ts';
import type { LoadedSpec } from '../spec/load.ts';
import type { ClusterRecord } from '../state/record.ts';
import type { Allowance } from './confine-rules.ts';
import { refuseUnconfined } from './confine.ts';

// Whoever can write a namespace's Secrets can write the states among them, so a record from there is an input like a spec.

const VARIABLE = /^[A-Za-z_]\w*$/;
const LOGIN_FILES = new Set(['keyFile', 'file', 'configFile', 'knownHostsFile']);
/** The fields that an adopted cluster's state may lay over its spec. None of them names a file or a credential. */
const INHERITABLE =
  /^(endpoint$|release\.imageRepository$|(network|kubernetes)\.|(controlPlane|workers\.[^.]+)\.(taints|labels|kubelet)\b)/;

/** Those keys of a cluster's Secrets that can be variables. */
export const variablesAmong = (keys: Iterable<readonly [string, Buffer]>): Record<string, string> =>
  Object.fromEntries([...keys].filter(([key]) => VARIABLE.test(key)).map(([key, value]) => [key, value.toString()]));

/** A host that is leaving is reached with its stored login, whose files must be among the namespace's own. */
function rehome(value: unknown, folder: string, isLogin: boolean = false): void {
  if (typeof value !== 'object' || value === null) return;
  const fields = value as Record<string, unknown>;
  for (const [key, child] of Object.entries(fields)) {
    if (typeof child === 'string' && isLogin && LOGIN_FILES.has(key)) fields[key] = join(folder, basename(child));
    else if (key !== 'addons' && key !== 'labels') rehome(child, folder, isLogin || /^(hosts|formerHost)$/.test(key));
  }
}

/** Puts the files that a record names beside its spec into `folder`, and returns it. */
export function confineRecord(record: ClusterRecord, folder: string): ClusterRecord {
  const { adopted, restore } = record;
  rehome([record.cluster, record.machines], folder);
  visitFiles(record.rotations, (path, { isStored }) => (isStored ? path : join(folder, basename(path))));
  if (restore && !isS3Url(restore.from)) restore.from = join(folder, basename(restore.from));
  if (adopted) adopted.inherited = adopted.inherited.filter(({ path }) => INHERITABLE.test(path.join('.')));
  return record;
}

/** Throws SPEC_CONFINED. Add-ons are stored as they were rendered, so the files that they name are never read. */
export function refuseUnconfinedRecord(record: ClusterRecord, allowance: Allowance, file?: LoadedSpec): void {
  const about = file ?? {
    warnings: [],
    directory: allowance.folders[0] ?? '/',
    locate: () => ({ file: 'the stored spec' }),
  };
  for (const cluster of [record.cluster, record.rotations?.sshKey?.former?.cluster])
    if (cluster)
      refuseUnconfined({ ...about, cluster: { ...cluster, spec: { ...cluster.spec, addons: [] } } }, allowance);
}
