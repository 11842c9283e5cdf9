import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseFacts } from '../../host/facts.ts';
import { tunnelPort } from '../../node/system/needs.ts';
import { parseCluster } from '../../spec/load.ts';
import { tcpPaths, udpPaths } from '../probes/paths.ts';
import type { Site, Surveyed } from '../site.ts';
import { parseSurvey } from '../survey.ts';
import { judge } from './index.ts';

type Edit = readonly [from: string | RegExp, to: string];

interface Case {
  /** Edits of the control plane's recording. */
  readonly edits?: readonly Edit[];
  readonly spec?: object;
  readonly state?: Partial<Surveyed>;
  readonly receivedMs?: number;
}

const recording = (name: string): string =>
  readFileSync(new URL(`../../../test/fixtures/hosts/${name}.txt`, import.meta.url), 'utf8');

function siteOf({ edits = [], spec: more, state, receivedMs = 1_000_410 }: Case): Site {
  const base = { provider: { ssh: {} }, controlPlane: { hosts: ['192.0.2.11'] } };
  const { spec } = parseCluster({ metadata: { name: 'test' }, spec: { ...base, ...more } });
  const machine = (name: string, role: Surveyed['role'], text: string): Surveyed => {
    const facts = parseFacts(text);
    const addresses = facts.addresses.slice(0, 1).map(({ cidr }) => cidr.replace(/\/.*/, ''));
    const survey = parseSurvey(text, 1_000_000, receivedMs);
    return { name, role, group: spec.controlPlane, addresses, facts, survey, fresh: true, claimed: false };
  };
  const edited = edits.reduce((text, [from, to]) => text.replace(from, to), recording('rocky-8'));
  const machines = [
    { ...machine('cp', 'control-plane', edited), ...state },
    machine('w', 'worker', recording('ubuntu-24.04')),
  ];
  return { spec, version: '1.34.3', tunnelPort: tunnelPort(spec), machines };
}

const verdicts = (one: Case): string[] =>
  judge(siteOf(one)).map(({ severity, code, subject }) => `${severity} ${code} ${subject.name}`);
const add = (...lines: string[]): Edit => [/$/, `${lines.join('\n')}\n`];
const CONTAINER: Edit = ['container=none', 'container=podman'];
const SAME_UUID: Edit = ['=42120a5e', '=9c3b77d0'];
const OURS = add('remains=/etc/kubernetes/pki/ca.crt', 'port=tcp 6443 users:(("kube-apiserver",pid=7,fd=3))');

test('systems as they are installed have only what Slipway mends', () => {
  expect(verdicts({})).toEqual([
    'info FORWARDING_OFF cp',
    'warning SWAP_ON cp',
    'warning SELINUX_ENFORCING cp',
    'info FIREWALL_ACTIVE cp',
    'info MODULE_NOT_LOADED cp',
    'info INOTIFY_LIMIT cp',
    'info FORWARDING_OFF w',
    'info MODULE_NOT_LOADED w',
    'info INOTIFY_LIMIT w',
  ]);
});

const hosts = ['192.0.2.11'];
const cases: [name: string, Case, added: string[]][] = [
  ['an old release', { edits: [['osVersion=8.10', 'osVersion=7.9']] }, ['error OS_UNSUPPORTED cp']],
  [
    'Alma 10',
    {
      edits: [
        ['os=rocky', 'os=almalinux'],
        ['=8.10', '=10.0'],
      ],
    },
    [],
  ],
  ['a relative of RHEL', { edits: [['os=rocky', 'os=ol']] }, ['warning OS_UNTESTED cp']],
  ['another family', { spec: { controlPlane: { hosts, os: { family: 'rocky' } } } }, ['error OS_FAMILY_MISMATCH w']],
  ['another architecture', { edits: [['machine=x86_64', 'machine=s390x']] }, ['error ARCHITECTURE_UNSUPPORTED cp']],
  ['no systemd', { edits: [['systemd=yes', '']] }, ['error SYSTEMD_MISSING cp']],
  ['nftables on 4.18', { spec: { kubernetes: { kubeProxy: { mode: 'nftables' } } } }, ['error KERNEL_TOO_OLD cp']],
  ['iptables alone', { edits: [['program=nft', '']] }, []],
  ['no packet filter', { edits: [[/program=(nft|iptables)/g, '']] }, ['error HOST_PROGRAM_MISSING cp']],
  ['no openssl', { edits: [['program=openssl', '']] }, ['warning OPENSSL_MISSING cp']],
  [
    'a small machine',
    {
      edits: [
        ['cpus=2', 'cpus=1'],
        ['=3735552', '=990000'],
      ],
    },
    ['error MEMORY_TOO_SMALL cp', 'warning CPU_TOO_FEW cp'],
  ],
  ['no memory controller', { edits: [['controller=memory', '']] }, ['error CGROUP_CONTROLLER_MISSING cp']],
  ["none of iptables' matches, as on RHEL 10", { edits: [[/module=xt_.*/, '']] }, ['error MODULE_MISSING cp']],
  [
    'none of them, and no use for them',
    {
      edits: [
        [/module=xt_.*/, ''],
        [/kernel=.*/, 'kernel=6.12.0'],
      ],
      spec: { kubernetes: { kubeProxy: { mode: 'nftables' } } },
    },
    [],
  ],
  [
    'none of them until commands.before has run',
    {
      edits: [[/module=xt_.*/, '']],
      spec: { controlPlane: { hosts, commands: { before: ['dnf -y install kernel-modules-extra'] } } },
    },
    ['warning MODULE_MISSING cp'],
  ],
  ['no vxlan module', { edits: [['module=vxlan available', '']] }, ['error MODULE_MISSING cp']],
  [
    'no vxlan module, and no need',
    { edits: [['module=vxlan available', '']], spec: { network: { mode: 'direct' } } },
    [],
  ],
  ['one firmware UUID', { edits: [SAME_UUID] }, ['error DUPLICATE_PRODUCT_UUID w']],
  ['one UUID, in a container', { edits: [SAME_UUID, CONTAINER, [/available/g, 'loaded']] }, []],
  ['one machine twice', { edits: [['4a01 ', '4a02 '], SAME_UUID] }, ['error HOST_LISTED_TWICE w']],
  ['a clock 20 minutes ahead', { edits: [[/clock=1000/g, 'clock=2200']] }, ['error CLOCK_SKEW cp']],
  ['a clock 5 s behind', { edits: [[/clock=1000/g, 'clock=995']] }, ['warning CLOCK_SKEW cp']],
  ['a slow round trip', { edits: [[/clock=1000/g, 'clock=1008']], receivedMs: 1_010_000 }, []],
  ['a disk near eviction', { edits: [[/8700000/g, '1500000']] }, ['error DISK_FULL cp']],
  ['a file system that counts no inodes', { edits: [[/18300000 18350000/g, '0 0']] }, []],
  ['a slow disk', { edits: [['fsync=200 0.31', 'fsync=30 1.5']] }, ['warning ETCD_DISK_SLOW cp']],
  [
    'inotify used up in a container',
    { edits: [CONTAINER, [/available/g, 'loaded'], ['8192 9', '8192 128']] },
    ['error INOTIFY_LIMIT cp'],
  ],
  ['k3s', { edits: [add('remains=/var/lib/rancher/k3s/agent')] }, ['error HOST_IN_OTHER_CLUSTER cp']],
  ["another's control plane", { edits: [OURS] }, ['error HOST_IN_OTHER_CLUSTER cp', 'error PORT_IN_USE cp']],
  ['our own, on a resumed create', { edits: [OURS], state: { claimed: true } }, []],
  [
    "Docker's containerd",
    {
      edits: [
        add(
          'ownContainerd=1.7.22',
          'program=dockerd',
          'runtime=disabled_plugins ["cri"]',
          'runtime=SystemdCgroup false',
        ),
      ],
    },
    [
      'warning DOCKER_PRESENT cp',
      'warning CRI_DISABLED cp',
      'warning CGROUP_DRIVER_MISMATCH cp',
      'info SANDBOX_IMAGE_REPLACED cp',
    ],
  ],
  [
    'containerd 1.4',
    { edits: [add('ownContainerd=1.4.13~ds1')], state: { claimed: true } },
    ['error CONTAINERD_TOO_OLD cp'],
  ],
  ['a resolver among the Services', { edits: [[/192.0.2.53/g, '10.100.0.2']] }, ['error CIDR_OVERLAP cp']],
  [
    'a wide route',
    { edits: [add('route=10.0.0.0/8 via 192.0.2.2 dev ens192')] },
    ['warning CIDR_OVERLAP cp', 'warning CIDR_OVERLAP cp'],
  ],
  [
    'direct routes across subnets',
    { edits: [['192.0.2.11/24', '198.51.100.11/24']], spec: { network: { mode: 'direct' } } },
    ['error DIRECT_ROUTING_IMPOSSIBLE cp', 'error DIRECT_ROUTING_IMPOSSIBLE w'],
  ],
  ['no room for the tunnel', { spec: { network: { mtu: 1451 } } }, ['error MTU_MISMATCH cp', 'error MTU_MISMATCH w']],
  [
    'a floating address elsewhere',
    { spec: { endpoint: { host: '198.51.100.9' } } },
    ['error FLOATING_ADDRESS_OFF_SUBNET cp'],
  ],
  [
    'an unknown interface',
    { spec: { endpoint: { host: '192.0.2.9', interface: 'eth0' } } },
    ['error INTERFACE_MISSING cp'],
  ],
  ['an exempt API', { edits: [add('unitProxy=yes', 'unitNoProxy=.svc,192.0.2.0/24')] }, []],
];

test.each(cases)('%s', (_, one, added) => {
  const usual = verdicts({});
  expect(verdicts(one).filter((line) => !usual.includes(line))).toEqual(added);
});

test('a prepared machine is not judged', () => {
  const state = { fresh: false, claimed: true };
  expect(verdicts({ edits: [OURS], state }).filter((line) => line.endsWith(' cp'))).toEqual([]);
});

test('probes grow with the number of workers, not with its square, and spare pairs of members', () => {
  const site = siteOf({});
  const [server, worker] = site.machines as [Surveyed, Surveyed];
  const grown = (fresh: (index: number) => boolean): Site => ({
    ...site,
    machines: Array.from({ length: 103 }, (_, index) => ({
      ...(index < 3 ? server : worker),
      addresses: [`192.0.2.${index + 1}`],
      facts: { ...worker.facts, addresses: [{ interface: 'eth0', cidr: `192.0.2.${index + 1}/24` }] },
      survey: { ...worker.survey, instance: String(index) },
      fresh: fresh(index),
    })),
  });
  expect(tcpPaths(grown(() => true))).toHaveLength(3 * 102 + 6 + 6 + 103);
  expect(udpPaths(grown(() => true))).toHaveLength(103);
  expect(tcpPaths(grown((index) => index === 50)).map(({ port }) => port)).toEqual([6443, 6443, 6443, 10250]);
});
