import { readFileSync } from 'node:fs';
import { parse, stringify } from 'yaml';
import { describeCluster } from '../../src/adopt/describe.ts';
import { parseFacts } from '../../src/host/facts.ts';

// Machines as `adopt` reads them. The fixtures are what each kubeadm's offline phases wrote for a node `cp` at
// 192.0.2.11, with the pod range 10.42.0.0/16 and nothing else set.

const ETCD = { '1.29.4': '3.5.12', '1.34.3': '3.6.5' };
type Version = keyof typeof ETCD;

export class FakeMachine {
  readonly name: string;
  readonly role: string;
  readonly entry: { address: string };
  readonly identity: string;
  readonly addresses: string[];
  readonly reading: any;
  readonly node: any;

  constructor(name: string, role: string, number: number, version: Version = '1.34.3') {
    const address = `192.0.2.${number}`;
    const fixture = readFileSync(new URL(`../fixtures/kubeadm/${version}.json`, import.meta.url), 'utf8');
    const has = (file: string) =>
      file === 'kubelet-config' ||
      (file === 'etcd' ? role !== 'worker' : role === 'control-plane' && (file !== 'apiserver.crt' || name === 'cp'));
    const files = Object.entries<string>(JSON.parse(fixture.replaceAll('192.0.2.11', address))).filter(([file]) =>
      has(file),
    );
    [this.name, this.role, this.entry, this.identity, this.addresses] = [name, role, { address }, name, [address]];
    const facts = parseFacts(`hostname=${name}\ncgroupFs=cgroup2fs`);
    this.reading = {
      facts,
      files: new Map(files),
      manifests: [],
      commandDropIns: [],
      hasCtr: true,
      runtimeSettings: [],
    };
    this.kubeletFlags();
    if (role === 'etcd') return;
    const status = { addresses: [{ type: 'InternalIP', address }], nodeInfo: { kubeletVersion: `v${version}` } };
    const taints = role === 'worker' ? [] : [{ key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' }];
    this.node = {
      metadata: { name, labels: { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux' } },
      spec: { taints },
      status,
    };
  }

  kubeletFlags(...words: string[]): this {
    const usual = ['/usr/bin/kubelet', '--config=/var/lib/kubelet/config.yaml', '--pod-infra-container-image=pause'];
    this.reading.files.set('kubelet-command', [...usual, ...words, ''].join('\0'));
    return this;
  }

  edit(file: string, change: (document: any) => unknown): this {
    const document = parse(this.reading.files.get(file));
    change(document);
    this.reading.files.set(file, stringify(document));
    return this;
  }

  flags(component: string, ...words: string[]): this {
    return this.edit(component, ({ spec }) => spec.containers[0].command.push(...words));
  }

  mount(component: string, path: string, mountPath: string, readOnly: boolean): this {
    return this.edit(component, ({ spec }) => {
      const name = `own-${spec.volumes.length}`;
      spec.volumes.push({ name, hostPath: { path } });
      spec.containers[0].volumeMounts.push({ name, mountPath, readOnly });
    });
  }
}

export const plane = (version?: Version) => new FakeMachine('cp', 'control-plane', 11, version);
export const worker = (number: number) => new FakeMachine(`node-${number}`, 'worker', 20 + number);

export function described(machines: FakeMachine[], more: object = {}, wishes: object = {}) {
  const version: Version = machines[0]?.node.status.nodeInfo.kubeletVersion.slice(1);
  const found: any = {
    machines,
    version: `v${version}`,
    kubeadm: {},
    kubeProxy: { mode: '' },
    etcdVersion: ETCD[version],
    ...more,
  };
  const provider = { ssh: { hostKeyPolicy: 'accept-new' } } as const;
  const { description, findings } = describeCluster(found, {
    name: 'kubernetes',
    source: 'upstream',
    provider,
    ...wishes,
  });
  const said = (severity: string) =>
    findings
      .filter((each) => each.severity === severity)
      .map(({ message }) => message)
      .join('\n');
  return { ...description!, spec: description?.cluster.spec as any, errors: said('error'), warnings: said('warning') };
}
