import type { Report } from '../../checks/probes/prober.ts';
import { yamlOf } from '../lenient-yaml.ts';
import type { HostState, MachineState } from '../snapshot.ts';

type Table = Record<string, string>;

function flatten(value: unknown, prefix: string): [string, string][] {
  if (value === undefined || value === null) return [];
  if (typeof value !== 'object') return [[prefix, String(value)]];
  if (Array.isArray(value))
    return [[prefix, value.map((item) => (typeof item === 'object' ? JSON.stringify(item) : item)).join(',')]];
  return Object.entries(value).flatMap(([key, inner]) => flatten(inner, prefix ? `${prefix}.${key}` : key));
}

export const flatYaml = (text: string): Table => Object.fromEntries(flatten(yamlOf(text), ''));

/** For TOML as containerd prints it: one key to a line. Tables lose their quotes. */
export function flatToml(lines: readonly string[]): Table {
  const entries: [string, string][] = [];
  let table = '';
  for (const line of lines) {
    const header = /^\s*\[+(.*?)\]+\s*$/.exec(line)?.[1];
    const [, key, value = ''] = /^\s*(\S+) = (.*)$/.exec(line) ?? [];
    if (header !== undefined) table = `${header}.`;
    else if (key) entries.push([(table + key).replace(/["']/g, ''), value.replace(/^["'](.*)["']$/, '$1')]);
  }
  return Object.fromEntries(entries);
}

export function flagsOf(words: readonly unknown[]): Table {
  const flags = words.map((word) => /^--([^=]+)(?:=(.*))?$/s.exec(String(word)));
  return Object.fromEntries(flags.flatMap((flag) => (flag ? [[flag[1], flag[2] ?? 'true']] : [])));
}

function staticPodSettings(text: string): [string, string][] {
  const pod = yamlOf(text) as { spec?: { containers?: Record<string, unknown>[] } } | undefined;
  const { name, image, command, args, resources } = pod?.spec?.containers?.[0] ?? {};
  if (typeof name !== 'string') return [];
  return flatten({ image, resources, flag: flagsOf([command, args].flat()) }, name);
}

/** These differ between healthy machines. */
const OWN = /^sysctl\..*(nf_conntrack_(count|max)|file-max|pid_max)$|^etcd\.flag\.initial-cluster/;

/** What should agree between machines of one role. */
export function settingsOf(report: Report, host: HostState, { name, address }: MachineState): Table {
  const link = host.links?.find(({ addresses }) => addresses.some((own) => own.startsWith(`${address}/`)));
  const hosts = report('file:/etc/hosts').filter((line) => /^\s*[^#\s]/.test(line) && !/localhost|ip6-/.test(line));
  const all = [
    ...flatten(
      {
        sysctl: host.sysctls,
        kubelet: { config: host.kubelet?.config, flag: host.kubelet?.flags, server: host.kubelet?.server },
        containerd: flatToml(report('containerd')),
        registry: Object.fromEntries(
          report('registry').map((path) => [path.split('/').at(-2), report(`registry:${path}`).join(' ')]),
        ),
        proxy: host.proxy,
        program: host.programs,
        module: host.modules,
        limit: Object.fromEntries(['kubelet', 'containerd'].map((unit) => [unit, host.units?.[unit]?.limits])),
        link: { mtu: link?.mtu },
        cni: { config: host.cniConfigs?.[0]?.file, types: host.cniConfigs?.[0]?.types, plugins: host.cniPlugins },
        resolver: { nameservers: host.resolver?.nameservers },
        route: {
          default: host.routes?.find((route) => route.startsWith('default'))?.replace(/ (proto|src|metric) .*/, ''),
          rules: report('routingRule').map((rule) => rule.replace(/\s+/g, ' ').trim()),
        },
        firewall: { tables: report('nftTable').toSorted() },
        hosts: {
          entries: hosts
            .filter((line) => !line.includes(host.hostname ?? name))
            .map((line) => line.replace(/\s+/g, ' ')),
        },
      },
      '',
    ),
    ...Object.values(host.manifests ?? {}).flatMap(staticPodSettings),
  ];
  const general = (value: string): string =>
    value.replace(/[\w.-]+/g, (word) => (word === name ? '<name>' : word === address ? '<address>' : word));
  return Object.fromEntries(all.filter(([key]) => !OWN.test(key)).map(([key, value]) => [key, general(value)]));
}
