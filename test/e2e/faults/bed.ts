import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';
import { vi } from 'vitest';
import { launch, succeeding } from '../../bed/cli.ts';
import { PROBE_IMAGE, TestCluster } from '../../bed/cluster.ts';

export const podman = async (args: string[], input?: string) =>
  (await succeeding(launch('podman', ['--cgroup-manager=cgroupfs', ...args], process.env, input).done)).stdout.trim();

/** Retries until `look` neither throws nor returns something falsy. */
export const until = (what: string, look: () => Promise<unknown>, timeout = 60_000) =>
  vi.waitFor(
    async () => {
      if (!(await look())) throw new Error(`Still waiting for ${what}.`);
    },
    { timeout, interval: 500 },
  );

const isTrue = (object: any, type: string) =>
  object.status?.conditions?.some((condition: any) => condition.type === type && condition.status === 'True');

/** A cluster to do damage to. Each helper that changes something also notes how to change it back. */
export class Bed extends TestCluster {
  readonly #undo: (() => unknown)[] = [];

  /** Notes what undoes a step. They run last first. */
  later(undo: () => unknown): void {
    this.#undo.push(undo);
  }

  /** Undoes everything, and returns once all Nodes and pods are Ready. */
  async mend(): Promise<void> {
    for (const undo of this.#undo.splice(0).toReversed()) await undo();
    await vi.waitFor(
      async () => {
        const unwell = (await this.get('nodes,pods', '-A')).items.filter(
          (object: any) =>
            !isTrue(object, 'Ready') ||
            object.metadata.deletionTimestamp ||
            object.spec.taints?.some(({ key }: any) => key.startsWith('node.')),
        );
        if (unwell.length > 0)
          throw new Error(`Not mended: ${unwell.map(({ metadata }: any) => metadata.name).join(', ')}`);
      },
      { timeout: 90_000, interval: 500 },
    );
  }

  override on(machine: string, script: string): Promise<string> {
    return podman(['exec', '--interactive', this.machine(machine), 'sh', '-es'], script);
  }

  /** Runs a script on a machine now, and another when the fault is undone. */
  change(machine: string, script: string, undo: string): Promise<string> {
    this.later(() => this.on(machine, undo));
    return this.on(machine, script);
  }

  /** Changes a file in place with `script`, which finds its path in $file. `then` runs after that, and after the undoing. */
  edit(machine: string, path: string, script: string, then = ''): Promise<string> {
    const saved = `/var/tmp/saved${path.replaceAll('/', '-')}`;
    return this.change(
      machine,
      `file=${path}; cp $file ${saved}\n${script}\n${then}`,
      `cat ${saved} >${path}\n${then}`,
    );
  }

  drop(machine: string, hook: string, match: string): Promise<string> {
    const chain = `add chain inet site c { type filter hook ${hook} priority -10; }`;
    return this.change(
      machine,
      `nft 'add table inet site; ${chain}; add rule inet site c ${match} drop'`,
      'nft delete table inet site',
    );
  }

  async get(...args: string[]): Promise<any> {
    return JSON.parse(await this.kubectl(['get', ...args, '-o', 'json']));
  }

  /** Applies objects, and deletes them when the fault is undone. Namespaces stay, since they are slow to go. */
  async create(objects: object[]): Promise<void> {
    const fleeting = objects.filter(({ kind }: any) => kind !== 'Namespace').toReversed();
    this.later(() => this.kubectl(['delete', '--ignore-not-found', '--wait=false', '-f', '-'], fleeting));
    await this.kubectl(['apply', '--server-side', '-f', '-'], objects);
  }

  /** The Deployment default/app. */
  async app(machine?: string, container: object = {}, replicas = 1): Promise<object> {
    const labels = { app: 'app' };
    const containers = [{ name: 'app', image: await PROBE_IMAGE(), command: ['sleep', '3600'], ...container }];
    const spec = { nodeName: machine && this.machine(machine), terminationGracePeriodSeconds: 0, containers };
    return {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: 'app', namespace: 'default' },
      spec: { replicas, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    };
  }

  /** Waits until `kubectl get` prints the pattern. */
  shows(pattern: RegExp, ...args: string[]): Promise<void> {
    return until(`${pattern} in ${args.join(' ')}`, async () => pattern.test(await this.kubectl(['get', ...args])));
  }

  address(machine: string): string {
    return this.state.state.machines.find(({ name }: any) => name === this.machine(machine)).addresses[0];
  }

  /** Where the nodes reach the test's own process. */
  get gateway(): string {
    return this.address('cp-1').replace(/\d+$/, '1');
  }

  /** Serves on the gateway until the fault is undone. Returns `address:port`. */
  async serve(server: Server): Promise<string> {
    await once(server.listen(0, this.gateway), 'listening');
    this.later(() => server.close());
    return `${this.gateway}:${(server.address() as AddressInfo).port}`;
  }
}
