import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { PKI } from '../kubeadm/config.ts';
import { machineSubject } from '../model/finding.ts';
import { hostKubeletSettings } from '../node/kubelet.ts';
import { isMapping } from '../util/mapping.ts';
import { parseFlags } from './flags.ts';
import { type FoundMachine, type Remarks, without } from './found.ts';
import { documentIn } from './manifest.ts';
import type { Reading } from './reading.ts';

type Config = Record<string, unknown>;

export interface OwnKubelet {
  readonly extraArgs: Readonly<Record<string, string>>;
  readonly config: Readonly<Config>;
}

/** Those that Slipway sets, those that only count when a Node is first registered, and one that has been removed. */
const DERIVED_FLAGS = ['config', 'kubeconfig', 'bootstrap-kubeconfig', 'node-ip', 'hostname-override', 'cgroup-driver']
  .concat('container-runtime-endpoint', 'pod-manifest-path', 'cluster-domain', 'root-dir')
  .concat('node-labels', 'register-with-taints', 'provider-id', 'pod-infra-container-image');
const DERIVED_FIELDS = ['apiVersion', 'kind', 'cgroupDriver', 'containerRuntimeEndpoint', 'staticPodPath']
  .concat('clusterDomain', 'providerID', 'registerWithTaints')
  .concat('serverTLSBootstrap');
const SLIPWAYS_DROP_IN = '20-slipway.conf';

const kubeletFlagsOf = ({ files }: Reading): Readonly<Record<string, string>> =>
  parseFlags((files.get('kubelet-command') ?? '').split('\0').slice(1, -1)).flags;

function configOf(reading: Reading): Config {
  const document = documentIn(reading, 'kubelet-config');
  return isMapping(document) ? document : {};
}

/** A flag counts before the field of the same meaning. */
function settingOf(reading: Reading, flag: string, field: string): string | undefined {
  return kubeletFlagsOf(reading)[flag] ?? (String(configOf(reading)[field] ?? '') || undefined);
}

export const cgroupDriverOf = (reading: Reading): string =>
  settingOf(reading, 'cgroup-driver', 'cgroupDriver') ?? 'cgroupfs';

export const hasServingBootstrap = (reading: Reading): boolean =>
  settingOf(reading, 'rotate-server-certificates', 'serverTLSBootstrap') === 'true';

/** The name that the kubelet goes by. */
export const kubeletNameOf = (reading: Reading): string =>
  (kubeletFlagsOf(reading)['hostname-override'] || reading.facts.hostname).toLowerCase();

/** kubeadm writes out the fields that are not set, as zero values. */
function beyond(config: Config, usual: Config): Config {
  const entries = Object.entries(config).flatMap(([key, value]): [string, unknown][] => {
    const known = usual[key];
    if (isDeepStrictEqual(value, known)) return [];
    if (!isMapping(value)) return value === null || value === '0s' || (value === '' && !known) ? [] : [[key, value]];
    // A threshold that is left out of such a map is not its default, so it is kept whole.
    const own = key.startsWith('eviction') ? value : beyond(value, isMapping(known) ? known : {});
    return Object.keys(own).length > 0 ? [[key, own]] : [];
  });
  return Object.fromEntries(entries);
}

/** What a node's kubelet has beyond what kubeadm and Slipway would give it. */
export function ownKubelet(
  reading: Reading,
  { dnsAddress, version }: Record<'dnsAddress' | 'version', string>,
): OwnKubelet {
  const buffer = { infoBufferSize: '0' };
  const usual = {
    authentication: {
      anonymous: { enabled: false },
      webhook: { enabled: true },
      x509: { clientCAFile: `${PKI}/ca.crt` },
    },
    authorization: { mode: 'Webhook' },
    clusterDNS: [dnsAddress],
    healthzBindAddress: '127.0.0.1',
    healthzPort: 10_248,
    logging: { flushFrequency: 0, verbosity: 0, options: { json: buffer, text: buffer } },
    rotateCertificates: true,
    ...hostKubeletSettings(reading.facts, version),
  };
  return {
    extraArgs: without(kubeletFlagsOf(reading), DERIVED_FLAGS),
    config: beyond({ resolvConf: '/etc/resolv.conf', ...without(configOf(reading), DERIVED_FIELDS) }, usual),
  };
}

/** These name a control group, a folder that the kubelet makes, or a file that every system has. */
const NEEDS_NO_FILE = /cgroup|resolv|cert-dir|volume-?plugin|podLogsDir/i;

/** The files and folders that the kubelet's own settings depend on. */
export function filesOfKubelet(reading: Reading): string[] {
  const settings = {
    ...without(configOf(reading), DERIVED_FIELDS),
    ...without(kubeletFlagsOf(reading), DERIVED_FLAGS),
  };
  return Object.entries(settings).flatMap(([name, value]) =>
    typeof value === 'string' && value.startsWith('/') && !NEEDS_NO_FILE.test(name) ? [value] : [],
  );
}

/** Refuses a kubelet or a runtime that Slipway's layout cannot take the place of. */
export function reviewKubelet({ name, reading }: FoundMachine, remarks: Remarks): void {
  const refuse = (message: string, fix: string): void => remarks.refuse(machineSubject(name), message, fix);
  if (!reading.files.has('kubelet-command'))
    return refuse(`The kubelet of ${name} does not run, so its settings are not known.`, 'Start it.');
  const runtime = settingOf(reading, 'container-runtime-endpoint', 'containerRuntimeEndpoint');
  if (runtime && !/^(unix:\/\/)?(\/var)?\/run\/containerd\/containerd\.sock$/.test(runtime))
    refuse(`${name} uses the runtime at ${runtime}.`, 'Move it to containerd, the only one that Slipway drives.');
  else if (!reading.hasCtr) refuse(`\`ctr version\` fails on ${name}.`, 'Install the ctr of its containerd.');
  const folders = [
    [kubeletFlagsOf(reading)['root-dir'], '/var/lib/kubelet'],
    [settingOf(reading, 'pod-manifest-path', 'staticPodPath'), '/etc/kubernetes/manifests'],
  ];
  for (const [own, usual] of folders) {
    if (own && posix.resolve(own) !== usual)
      refuse(`The kubelet of ${name} uses ${own} in place of ${usual}.`, `Move it, or mount its disk at ${usual}.`);
  }
  for (const path of reading.commandDropIns.filter((each) => posix.basename(each) > SLIPWAYS_DROP_IN)) {
    const fix = `Give it a name that sorts before ${SLIPWAYS_DROP_IN}, such as 15-own.conf. That needs no restart.`;
    refuse(`${path} on ${name} sets the kubelet's command, and would keep Slipway from changing it.`, fix);
  }
}
