import { X509Certificate } from 'node:crypto';
import type { Report } from '../../checks/probes/prober.ts';
import { parseReport } from '../../host/script.ts';
import type { CertificateFacts, ContainerLog, Disk, HostState, MachineState } from '../snapshot.ts';
import type { RuntimeContainer, RuntimeState, UnitState } from '../snapshot.ts';
import { criContainers, criStatus } from './cri.ts';
import { hostNetwork } from './host-network.ts';
import { flagsOf, flatToml, flatYaml, settingsOf } from './host-settings.ts';
import { logText, withoutNoise } from './log-text.ts';

const numberOf = (text: string | undefined): number | undefined =>
  text && Number.isFinite(Number(text)) ? Number(text) : undefined;

function pair(line: string, separator: string): [string, string] {
  const at = line.indexOf(separator);
  return at < 0 ? [line, ''] : [line.slice(0, at), line.slice(at + 1)];
}

const unitName = (id: string): string => id.replace(/\.service$/, '');

function unitsOf(lines: readonly string[], now: number): Record<string, UnitState> {
  const blocks = lines.join('\n').split('\n\n');
  const units = blocks.flatMap((block): [string, UnitState][] => {
    const fields = Object.fromEntries(block.split('\n').map((line) => pair(line, '=')));
    const { Id, ActiveState, SubState, LoadState, Result, NRestarts, ExecMainStatus, StateChangeTimestamp, ...limits } =
      fields;
    if (!Id || !ActiveState) return [];
    const since = Date.parse(StateChangeTimestamp?.replace(/^\w+ (\S+) (\S+) UTC$/, '$1T$2Z') ?? '');
    const state = { active: ActiveState, sub: SubState, load: LoadState, result: Result, limits };
    const forSeconds = Number.isNaN(now - since) ? undefined : Math.round((now - since) / 1000);
    return [
      [unitName(Id), { ...state, restarts: numberOf(NRestarts), exitStatus: numberOf(ExecMainStatus), forSeconds }],
    ];
  });
  return Object.fromEntries(units);
}

function diskOf(line: string): Disk[] {
  const [path = '', ...words] = line.split(' ');
  const [block = NaN, free = NaN, total = NaN, freeInodes, totalInodes] = words.slice(0, 5).map(Number);
  const [mount = path, options = ''] = words.slice(5);
  if (!(block * total > 0)) return [];
  const readOnly = options.split(',').includes('ro');
  return [{ path, mount, totalBytes: block * total, freeBytes: block * free, totalInodes, freeInodes, readOnly }];
}

function certificateOf(line: string): CertificateFacts[] {
  const [path, encoded] = pair(line, ' ');
  try {
    const certificate = new X509Certificate(Buffer.from(encoded, 'base64'));
    return [
      {
        path,
        subject: certificate.subject?.replaceAll('\n', ', '),
        issuer: certificate.issuer?.replaceAll('\n', ', '),
        names: certificate.subjectAltName?.split(', ').map((name) => pair(name, ':')[1]),
        notBefore: new Date(certificate.validFrom).toISOString(),
        notAfter: new Date(certificate.validTo).toISOString(),
        fingerprint: certificate.fingerprint256,
      },
    ];
  } catch {
    // The program that reads a damaged file says so in its log.
    return [];
  }
}

/** The two latest runs of each container. The folders of pods that have gone stay for a while, and are left out. */
function logsOf(report: Report, node: string, containers: readonly RuntimeContainer[] | undefined): ContainerLog[] {
  const runs = report('log').flatMap((path) => {
    const [, namespace = '', pod, uid, container = '', run] =
      /([^/_]+)_([^/_]+)_([^/]+)\/([^/]+)\/(\d+)\.log$/.exec(path) ?? [];
    if (!pod || containers?.every((each) => each.pod !== pod)) return [];
    const lines = report(`log:${path}`).map((line) => line.replace(/ std(out|err) [FP] /, ' '));
    return [{ uid, run: Number(run), log: { namespace, pod, container, node, ...logText(lines) } }];
  });
  return runs.flatMap(({ uid, run, log }) => {
    const others = runs.filter((other) => other.log.pod === log.pod && other.log.container === log.container);
    const newest = others.reduce((a, b) => ((b.log.lastAt ?? '') > (a.log.lastAt ?? '') ? b : a));
    if (newest.uid !== uid) return [];
    return [others.some((other) => other.uid === uid && other.run > run) ? { ...log, previous: true } : log];
  });
}

function runtimeOf(report: Report): RuntimeState {
  const config = Object.entries(flatToml(report('containerd')));
  const setting = (key: RegExp): string | undefined => config.find(([name]) => key.test(name))?.[1];
  return {
    ...criStatus(report('cri:Status')[0], report('cri:Version')[0]),
    disabledPlugins: setting(/^disabled_plugins$/)?.match(/[\w.-]+/g) ?? [],
    failedPlugins: report('failedPlugin'),
    systemdCgroup: config.length > 0 ? setting(/runtimes\.runc\.options\.SystemdCgroup$/) === 'true' : undefined,
    sandboxImage: setting(/\.(sandbox_image|pinned_images\.sandbox)$/),
    images: report('images').length > 0 ? report('image') : undefined,
    configError: report('containerdError')[0]?.trim() || undefined,
  };
}

/** Reads what assets/diagnosis/machine.sh printed. `sentMs` and `receivedMs` are this computer's times around its run. */
export function parseHostState(text: string, machine: MachineState, sentMs: number, receivedMs: number): HostState {
  const report = parseReport(text);
  const one = (key: string): string | undefined => report(key)[0]?.trim() || undefined;
  const joined = (key: string): string | undefined => report(key).join('\n') || undefined;
  const yesOrNo = (key: string): Record<string, boolean> =>
    Object.fromEntries(report(key).map((line) => [pair(line, ' ')[0], line.endsWith(' yes')]));
  const [started = NaN, ended = NaN] = report('clock').map((seconds) => Number(seconds) * 1000);
  const [least, most] = [ended - receivedMs, started - sentMs];
  const [totalBytes, availableBytes] = report('memory').map((kib) => Number(kib) * 1024);
  const sysctls = Object.fromEntries(
    report('sysctl')
      .map((line) => pair(line, ':'))
      .map(([path, value]) => [path.replaceAll('/', '.'), value]),
  );
  const processes = report('process').map((line) => pair(line, ' '));
  const proxyOf = (name: string): Record<string, string> =>
    Object.fromEntries(
      report(`proxy:${name}`)
        .map((line) => pair(line, '='))
        .map(([key, value]) => [key.toUpperCase(), value]),
    );
  const containers = criContainers(one('cri:ListContainers'));
  const cloudInit = {
    result: joined('file:/run/cloud-init/result.json'),
    dsIdentify: joined('dsIdentify'),
    output: joined('cloudInitOutput'),
  };
  const host: HostState = {
    hostname: one('hostname'),
    machineId: one('machineId'),
    productUuid: one('productUuid')?.toLowerCase(),
    container: (one('container') ?? 'none') !== 'none',
    uptimeSeconds: numberOf(one('uptime')),
    ...(!Number.isNaN(least + most) && {
      clockOffsetMs: Math.round((least + most) / 2),
      clockErrorMs: Math.ceil(Math.abs(most - least) / 2),
    }),
    ...(totalBytes && availableBytes !== undefined && { memory: { totalBytes, availableBytes } }),
    units: unitsOf(report('unit'), ended),
    journals: Object.fromEntries(
      report('journal').map((unit) => [unitName(unit), withoutNoise(report(`journal:${unit}`)).join('\n')]),
    ),
    manifests: Object.fromEntries(
      report('manifest').map((path) => [path.split('/').at(-1), report(`manifest:${path}`).join('\n')]),
    ),
    logs: logsOf(report, machine.name, containers),
    containers: containers?.filter(({ pod }) => !pod?.startsWith('slipway-probe-')),
    frozen: processes.flatMap(([name, state]) => (state === 'T' ? [name] : [])),
    runtime: runtimeOf(report),
    kubelet: {
      flags: report('kubeletArgument').length > 0 ? flagsOf(report('kubeletArgument')) : undefined,
      config: one('kubeletConfig') ? flatYaml(joined(`kubeletConfig:${one('kubeletConfig')}`) ?? '') : undefined,
      server: one('server'),
      healthz: one('healthz'),
    },
    ...hostNetwork(report),
    certificates: [...report('certificate'), ...report('kubeconfigCertificate')].flatMap(certificateOf),
    disks: report('disk').flatMap(diskOf),
    swap: report('swap'),
    sysctls,
    modules: yesOrNo('module'),
    programs: yesOrNo('program'),
    inotify: {
      instances: numberOf(one('inotify')),
      maxInstances: numberOf(sysctls['fs.inotify.max_user_instances']),
      maxWatches: numberOf(sysctls['fs.inotify.max_user_watches']),
    },
    proxy: Object.fromEntries(processes.map(([name]) => [name, proxyOf(name)])),
    ...(Object.values(cloudInit).some(Boolean) && { cloudInit }),
    files: yesOrNo('exists'),
  };
  return { ...host, settings: settingsOf(report, host, machine) };
}
