import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { TestCluster } from '../bed/cluster.ts';
import { nodesOf, podmanLines } from './podman.ts';
import { assertProven } from './soak.ts';
import type { User } from './user.ts';

/** All that belongs in the cluster's folder while no command runs. */
const STATE_FILES =
  /^(state\.json|kubeconfig|journal(\.1)?\.jsonl|backup(-\w+)?\.key|etcd-before-.*\.db|before-restore-\d+\.json|support-bundle-.*\.tar\.gz)$/;

/** The cluster that the operations work on, and what it should be and hold by now. */
export class LivingCluster {
  readonly cluster: TestCluster;
  readonly backups: string;
  readonly #user: User;
  readonly shape = { version: '1.33.4', controlPlanes: 1, workers: 1, eventHours: 1 };
  #kept: string[] = [];

  constructor(cluster: TestCluster, user: User) {
    this.cluster = cluster;
    this.backups = join(cluster.cli.directory, 'backups');
    this.#user = user;
  }

  edit(change: Partial<LivingCluster['shape']>): void {
    const { version, controlPlanes, workers, eventHours } = Object.assign(this.shape, change);
    this.cluster.write({
      kubernetes: { version, apiServer: { extraArgs: { 'event-ttl': `${eventHours}h` } } },
      controlPlane: { count: controlPlanes },
      workers: [{ name: 'general', count: workers }],
    });
  }

  async create(): Promise<void> {
    this.edit({});
    this.#kept = [];
    const created = await this.#user.run('apply', '-f', this.cluster.file, '--yes');
    assertProven(created);
    // The time may include building the node image.
    this.#user.creationSeconds = Math.min(created.seconds, 30);
  }

  /** A Secret, so that the key that encrypts it has to survive too. */
  async writeKept(name: string): Promise<void> {
    await this.#kubectl(['create', 'secret', 'generic', name, `--from-literal=text=${name}`]);
    this.#kept.push(name);
  }

  /** What a restore has to take away. */
  async writeDoomed(): Promise<void> {
    await this.#kubectl(['create', 'secret', 'generic', 'doomed', '--from-literal=text=doomed']);
  }

  servedSerials(): Promise<string[]> {
    return this.#onControlPlanes(
      "curl -sS -o /dev/null -w '%{certs}' --cacert /etc/kubernetes/pki/ca.crt --resolve kubernetes:6443:127.0.0.1 https://kubernetes:6443/livez | grep -m1 '^Serial'",
    );
  }

  /** Asks Slipway, the engine, the API and the machines, which must all agree with the file. */
  async assertSettled(): Promise<void> {
    const { cluster, shape } = this;
    const items = async (kind: string) => JSON.parse(await this.#kubectl(['get', kind, '-o', 'json'])).items as any[];
    const { changes } = (await this.#user.run('plan', '-f', cluster.file)).json;
    assert.deepEqual(changes, []);

    const machines = await nodesOf(cluster.name);
    const inGroup = (group: string) => machines.filter((name) => name.startsWith(cluster.machine(group))).length;
    assert.deepEqual([inGroup('cp-'), inGroup('general-')], [shape.controlPlanes, shape.workers]);
    const nodes = (await items('nodes')).map(({ metadata, spec, status }) => ({
      name: metadata.name,
      version: /\d+\.\d+\.\d+/.exec(status.nodeInfo.kubeletVersion)?.[0],
      cordoned: spec.unschedulable === true,
    }));
    assert.deepEqual(
      nodes,
      machines.map((name) => ({ name, version: shape.version, cordoned: false })),
    );
    assert.deepEqual(
      await this.#onControlPlanes("ps -ww -C kube-apiserver -o args= | grep -o 'event-ttl=[^ ]*'"),
      Array(shape.controlPlanes).fill(`event-ttl=${shape.eventHours}h`),
    );
    assert.deepEqual((await items('secrets')).map(({ data }) => atob(data.text)).toSorted(), this.#kept.toSorted());
    assert.deepEqual(
      readdirSync(cluster.stateDirectory).filter((file) => !STATE_FILES.test(file)),
      [],
    );
  }

  async #onControlPlanes(script: string): Promise<string[]> {
    const planes = (await nodesOf(this.cluster.name)).filter((name) => name.startsWith(this.cluster.machine('cp-')));
    return (await Promise.all(planes.map((name) => podmanLines('exec', name, 'sh', '-ec', script)))).flat();
  }

  /** Without a cache, which would lie in the home folder and count as a leak. */
  #kubectl(args: string[]): Promise<string> {
    return this.cluster.kubectl([...args, '--cache-dir=/dev/null']);
  }
}
