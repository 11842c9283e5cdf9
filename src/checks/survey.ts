import type { Host } from '../host/host.ts';
import { quote } from '../host/quote.ts';
import { parseReport, runScript } from '../host/script.ts';
import { kernelModules, runsEtcd } from '../node/system/needs.ts';
import { type ClusterSpec, endpointType } from '../spec/schema.ts';
import { readAsset } from '../util/assets.ts';
import { isAddress, isCidr } from '../util/cidr.ts';
import type { Candidate, Disk, Route, Survey } from './site.ts';

const PATHS = ['/var/lib/kubelet', '/var/lib/containerd', '/usr/local/bin', '/opt/cni/bin', '/etc'];

function parseDisk(line: string): Disk {
  const [path = '', device = '', block, free, total, freeInodes, inodes, mount = '', type = '', options = ''] =
    line.split(' ');
  return {
    path,
    device,
    mount: mount || path,
    type,
    options: options.split(','),
    freeBytes: Number(free) * Number(block),
    bytes: Number(total) * Number(block),
    freeInodes: Number(freeInodes),
    inodes: Number(inodes),
  };
}

function parseRoute(text: string): Route {
  const words = text.trim().split(/\s+/);
  const destination = words.slice(0, 2).find((word) => isCidr(word) || isAddress(word));
  const gateway = words[words.indexOf('via') + 1];
  return {
    text: text.trim(),
    ...(destination && words[0] !== 'nexthop' && { destination }),
    ...(words.includes('via') && gateway && isAddress(gateway) && { gateway }),
  };
}

/** `sentMs` and `receivedMs` are this computer's times before and after the script ran. */
export function parseSurvey(text: string, sentMs: number, receivedMs: number): Survey {
  const all = parseReport(text);
  const one = (key: string): string => all(key)[0] ?? '';
  const rows = (key: string): string[][] => all(key).map((line) => line.split(' '));
  const named = (key: string): Record<string, string> =>
    Object.fromEntries(rows(key).map(([name, ...rest]) => [name, rest.join(' ')]));
  const [started = NaN, ended = NaN] = all('clock').map((seconds) => Number(seconds) * 1000);
  const [instances = NaN, watches = NaN, used = NaN] = one('inotify').split(' ').map(Number);
  const [writes = 0, seconds = 0] = one('fsync').split(' ').map(Number);
  return {
    // The script began after it was sent, and ended before its answer came.
    clockOffsetMs: { least: ended - receivedMs, most: started - sentMs },
    productUuid: one('productUuid').toLowerCase(),
    instance: one('instance'),
    links: rows('link').map(([name = '', mtu, mac = '']) => ({ name, mtu: Number(mtu), mac })),
    ports: rows('port').map(([protocol = '', port, users = '']) => {
      const [, program, pid] = /"([^"]+)",pid=(\d+)/.exec(users) ?? [];
      return { protocol, port: Number(port), ...(program && { owner: `${program} (pid ${pid})` }) };
    }),
    systemd: one('systemd') === 'yes',
    programs: all('program'),
    cpus: Number(one('cpus')),
    memoryBytes: Number(one('memoryKib')) * 1024,
    controllers: all('controller'),
    disks: all('disk').map(parseDisk),
    swap: all('swap'),
    forwarding: named('forwarding'),
    modules: named('module'),
    inotify: { instances, watches, used },
    selinuxEnforcing: one('selinux') === 'enforcing',
    ...(one('firewall') && { firewall: one('firewall') }),
    routes: all('route').map(parseRoute),
    resolvers: all('resolver').map((address) => ({
      address: address.replace(/%.*/, ''),
      state: all('resolverAnswers').includes(address)
        ? 'answers'
        : all('resolverSilent').includes(address)
          ? 'silent'
          : 'unknown',
    })),
    ...(all('endpointAddresses').length > 0 && {
      endpointAddresses: one('endpointAddresses').split(' ').filter(isAddress),
    }),
    ...(seconds > 0 && { fsync: { writes, meanMs: (seconds * 1000) / Math.max(writes, 1) } }),
    remains: all('remains'),
    cniFiles: all('cni'),
    runtime: named('runtime'),
    ...(one('unitProxy') && { inheritedNoProxy: all('unitNoProxy').at(-1)?.split(',') ?? [] }),
  };
}

function surveyScript(spec: ClusterSpec, { role, facts, fresh }: Candidate): string {
  const { needed, optional } = kernelModules(spec, role, Boolean(facts.container));
  const { endpoint } = spec;
  const etcd = runsEtcd(spec, role);
  const named = endpoint && endpointType(endpoint) === 'external' && !isAddress(endpoint.host) && role !== 'etcd';
  const variables = {
    FRESH: fresh ? 'yes' : '',
    ETCD: etcd ? 'yes' : '',
    RESOLV_CONF: facts.resolvConf,
    ENDPOINT_NAME: named ? endpoint.host : '',
    MODULES: [...needed, ...optional].join(' '),
    PATHS: [...PATHS, ...(etcd ? ['/var/lib/etcd'] : [])].join(' '),
  };
  return [
    ...Object.entries(variables).map(([name, value]) => `${name}=${quote(value)}`),
    readAsset('checks/listeners.sh'),
    "stop_listeners '*'",
    readAsset('checks/survey.sh'),
  ].join('\n');
}

export async function takeSurvey(
  spec: ClusterSpec,
  machine: Candidate,
  host: Host,
  signal: AbortSignal,
): Promise<Survey> {
  const text = surveyScript(spec, machine);
  const sent = Date.now();
  const report = await runScript(host, { purpose: 'describe itself', text }, signal);
  return parseSurvey(report, sent, Date.now());
}
