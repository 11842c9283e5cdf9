import { messageOf } from '../../model/error.ts';
import { isMapping } from '../../util/mapping.ts';
import { decodeText } from '../../util/text.ts';
import { MASK } from '../redact/patterns.ts';
import type { ApiObjects, ApiPod, ContainerLog, Gap, HostState, MachineState, Snapshot } from '../snapshot.ts';
import { CLUSTER_VERSION, KINDS, type ListName } from './layout.ts';
import { type Listed, listOf, objectsIn } from './objects.ts';

export type Files = ReadonlyMap<string, Buffer>;

/** EKS Anywhere's `hostLogs/TYPE/NODE/FILE`. */
export const HOST_LOG = /(?:^|\/)hostLogs\/(syslog|cloud-init-output)\/([^/]+)\/(?:archive\.tar|syslog|[^/]+\.log)$/;

/** Without these no cluster can be called healthy. Which others a bundle has depends on the age of its maker. */
const ESSENTIAL: readonly ListName[] = ['nodes', 'pods'];
const BULK = new Set(['managedFields', 'openAPIV3Schema']);
/** Times that cannot lie ahead, as `deletionTimestamp` can. */
const PAST = /^(?:creationTimestamp|lastTimestamp|eventTime|last[A-Z][a-z]+Time|renewTime|startedAt|finishedAt)$/;

/** Older troubleshoot.sh hides every IP address, and they would all seem to be the same one. */
const isHiddenAddress = (key: string, value: unknown): boolean =>
  /^(?:addresses|(?:host|pod|cluster)IPs?|podCIDRs?)$/.test(key) && JSON.stringify(value).includes(MASK);

/** Drops Go's nulls and what no rule can use, and returns the latest time that it met. */
function tidy(node: unknown): number {
  let latest = 0;
  if (typeof node !== 'object' || node === null) return latest;
  for (const [key, value] of Object.entries(node)) {
    if (isHiddenAddress(key, value)) Reflect.set(node, key, Array.isArray(value) ? [] : undefined);
    else if (value === null || BULK.has(key)) Reflect.deleteProperty(node, key);
    else if (typeof value !== 'string') latest = Math.max(latest, tidy(value));
    else if (PAST.test(key)) latest = Math.max(latest, Date.parse(value) || 0);
  }
  return latest;
}

function jsonOf(bytes: Buffer, path: string): unknown {
  const text = decodeText(bytes, path);
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own message quotes the file.
    throw new SyntaxError('it is not valid JSON');
  }
}

function readObjects(files: Files): { api: ApiObjects; gaps: Gap[]; latest: number } {
  const lists = new Map<ListName, Listed[][]>();
  const gaps: Gap[] = [];
  let [latest, version]: [number, string | undefined] = [0, undefined];
  for (const [path, bytes] of [...files].toSorted(([a], [b]) => (a < b ? -1 : 1))) {
    const list = listOf(path);
    if (!list && path !== CLUSTER_VERSION) continue;
    const what = `api/${list?.name ?? 'version'}`;
    try {
      const json = jsonOf(bytes, path);
      if (!list) version = isMapping(json) && typeof json['string'] === 'string' ? json['string'] : undefined;
      else if (list.errors) {
        const [reason] = Object.values(json ?? []).map(String);
        if (reason) gaps.push({ what, reason, kind: /forbidden/i.test(reason) ? 'forbidden' : 'failed' });
      } else {
        const objects = objectsIn(list.name, json);
        latest = Math.max(latest, tidy(objects));
        if (!lists.has(list.name)) lists.set(list.name, []);
        lists.get(list.name)?.push(list.name === 'events' ? objects.filter(({ type }) => type !== 'Normal') : objects);
      }
    } catch (error) {
      gaps.push({ what, reason: `${path} cannot be read: ${messageOf(error)}`, kind: 'failed', minor: !list });
    }
  }
  for (const [name] of KINDS) {
    if (lists.has(name) || gaps.some(({ what }) => what === `api/${name}`)) continue;
    gaps.push({ what: `api/${name}`, reason: 'the bundle does not have them', minor: !ESSENTIAL.includes(name) });
  }
  const api = { version, ...Object.fromEntries([...lists].map(([name, parts]) => [name, parts.flat()])) };
  return { api, gaps, latest };
}

const textOf = (bytes: Buffer): string =>
  bytes
    .toString()
    .replace(/^\uFEFF/, '')
    .replaceAll('\r\n', '\n');

/** Collectors keep a log as `POD/CONTAINER.log` or `POD.log`, under any folder. */
function readLogs(files: Files, pods: readonly ApiPod[]): ContainerLog[] {
  const byName = new Map<string, ApiPod[]>();
  for (const pod of pods) byName.set(pod.metadata.name, [...(byName.get(pod.metadata.name) ?? []), pod]);
  const logs = new Map<string, ContainerLog>();
  for (const [path, bytes] of files) {
    const folders = path.split('/');
    const [, base, suffix] = /^(.+?)(-previous)?\.log$/.exec(folders.pop() ?? '') ?? [];
    if (base === undefined) continue;
    const podNamed = (name: string = ''): ApiPod | undefined => {
      const all = byName.get(name) ?? [];
      return all.length === 1 ? all[0] : all.find(({ metadata }) => folders.includes(metadata.namespace ?? ''));
    };
    const owner = podNamed(folders.at(-1));
    const pod = owner ?? podNamed(base);
    if (!pod) continue;
    const { containers, initContainers = [], nodeName: node } = pod.spec;
    const container = (owner ? [containers, initContainers].flat().find(({ name }) => name === base) : containers[0])
      ?.name;
    if (container === undefined) continue;
    const { namespace = 'default', name } = pod.metadata;
    const log = { namespace, pod: name, container, node, ...(suffix && { previous: true }), text: textOf(bytes) };
    logs.set([namespace, name, container, suffix].join('/'), log);
  }
  return [...logs].toSorted(([a], [b]) => (a < b ? -1 : 1)).map(([, log]) => log);
}

const SYSLOG = /^(?:(\d{4}-\S+)|(\w{3} [ \d]\d) (\d\d:\d\d:\d\d)) (\S+ (kubelet|containerd|kernel)\b.*)$/gm;

/** The older form of syslog has no year and no zone. These machines keep UTC. */
function journalsOf(syslog: string, now: Date): Record<string, string> {
  const journals: Record<string, string> = {};
  for (const [, iso, day, clock, rest, unit = ''] of syslog.matchAll(SYSLOG)) {
    const time = new Date(iso ?? `${day} ${now.getUTCFullYear()} ${clock} UTC`);
    if (Number.isNaN(time.getTime())) continue;
    if (!iso && time.getUTCMonth() > now.getUTCMonth() + 1) time.setUTCFullYear(now.getUTCFullYear() - 1);
    journals[unit] = `${journals[unit] ?? ''}${time.toISOString()} ${rest}\n`;
  }
  return journals;
}

function readMachines(files: Files, now: Date): MachineState[] {
  const hosts = new Map<string, HostState>();
  for (const [path, bytes] of files) {
    const [, type, name] = HOST_LOG.exec(path) ?? [];
    if (name === undefined) continue;
    const text = textOf(bytes);
    const part = type === 'syslog' ? { journals: journalsOf(text, now) } : { cloudInit: { output: text } };
    hosts.set(name, { ...hosts.get(name), ...part });
  }
  return [...hosts.keys()].toSorted().map((name) => ({ name, host: hosts.get(name) }));
}

/** What troubleshoot.sh or EKS Anywhere collected. Neither records when, so "now" is the latest time in an object. */
export function foreignSnapshot(files: Files): Snapshot {
  const { api, gaps, latest } = readObjects(files);
  const machines = readMachines(files, new Date(latest));
  return {
    ...(latest > 0 && { time: new Date(latest).toISOString() }),
    origin: 'bundle',
    api,
    logs: readLogs(files, api.pods ?? []),
    ...(machines.length > 0 && { machines }),
    gaps,
  };
}
