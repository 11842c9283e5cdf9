// oxlint-disable vitest/no-standalone-expect -- Tests call these methods.
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { ChangingCluster } from '../changing.ts';
import { Cli, type Result } from '../cli.ts';
import { measured } from '../cluster.ts';
import { CloudController, type FindVm } from './cloud-controller.ts';
import type { Backing } from './index.ts';

/** For a native spec's provider: the kubelets wait for the stand-in, and no add-on needs an image from a registry. */
export const STAND_IN = { cloudController: 'external', csi: { enabled: false } } as const;
/** The same for another tool's file, with the version, system and pod network that the guest image can have. */
export const STAND_IN_FLAGS = [
  '--cloud-controller=external',
  '--no-csi',
  '--kubernetes-version=1.34.3',
  '--os-family=debian',
  '--network-plugin=builtin',
];

export interface BackedOptions {
  readonly backing: Backing;
  /** The provider's credentials, and what points it at the simulator. */
  readonly env?: NodeJS.ProcessEnv;
  /** By default, the running VM that has the Node's address. */
  readonly findVm?: FindVm;
}

/**
 * A cluster on a simulator's VMs. It is called `slipway-e2e-NAME`, so another tool's file needs that name in it, or
 * `--cluster-name`. Its base classes have `change`, `plan`, `verify`, `nodes`, `kubectl`, `expectFailure` and more.
 */
export class BackedCluster extends ChangingCluster {
  readonly backing: Backing;
  readonly #findVm: FindVm;
  #controller: CloudController | undefined;
  #flags: readonly string[] = [];

  constructor(name: string, spec: object, { backing, env, findVm }: BackedOptions) {
    super(name, spec, new Cli(env));
    this.backing = backing;
    this.#findVm =
      findVm ??
      (({ address }) =>
        backing
          .ids()
          .map((id) => backing.guest(id)!)
          .find(({ addresses }) => addresses.includes(address!)));
    this.startCloudController();
  }

  /** Makes another tool's file the cluster's. Each later `plan` and `apply` gets the flags. */
  writeForeign(text: string, flags: readonly string[] = STAND_IN_FLAGS): void {
    writeFileSync(this.file, text);
    this.#flags = flags;
  }

  override write(spec: object): void {
    super.write(spec);
    // The base constructor writes too, before the fields exist.
    if (#flags in this) this.#flags = [];
  }

  /** Puts a file beside the cluster's, such as a CA, and returns its path. */
  put(name: string, text: string): string {
    writeFileSync(join(this.cli.directory, name), text);
    return join(this.cli.directory, name);
  }

  /** `apply` of the file, for `cli.run`, `cli.start` and `expectFailure`. */
  get applyArgs(): string[] {
    return ['apply', '-f', this.file, '--yes', '--release-source=packages', '--timeout=8m', ...this.#flags];
  }

  override async apply(...flags: string[]): Promise<Result> {
    try {
      return await this.cli.ok(...this.applyArgs, '-o', 'json', ...flags);
    } catch (error) {
      console.error(`The cloud controller's stand-in: ${this.#controller?.problem ?? 'no problem'}`);
      throw error;
    }
  }

  override plan(...flags: string[]): ReturnType<ChangingCluster['plan']> {
    return super.plan(...this.#flags, ...flags);
  }

  override killApplyWhen(reached: () => boolean | Promise<boolean>): Promise<void> {
    return super.killApplyWhen(async () => reached(), this.applyArgs);
  }

  override inside(machine: string, script: string): Promise<string> {
    return this.backing.on(this.machine(machine), script).then((output) => output.trim());
  }

  /** Applies the file, or a new spec. The proof must pass, and this many Nodes must be Ready and no VM be astray. */
  async converge(what: string, expected: { nodes: number; vms?: number }, spec?: object): Promise<any> {
    const result = await this.change(what, spec);
    await this.expectSize(expected);
    return result;
  }

  /** `vms` is as many as `nodes`, unless there are etcd machines, a bastion or hosts of the user's. */
  async expectSize({ nodes, vms = nodes }: { nodes: number; vms?: number }): Promise<void> {
    const all = await this.nodes();
    const waiting = all.filter(
      ({ ready, taints }) => !ready || taints.some(({ key }: any) => /uninitialized/.test(key)),
    );
    expect(waiting).toEqual([]);
    expect({ nodes: all.length, vms: this.backing.ids().length }).toEqual({ nodes, vms });
  }

  /** Replaces a machine, by its full name or its short one. Exactly one VM must go, and one come. */
  async replace(machine: string): Promise<void> {
    const before = this.backing.ids();
    const name = this.state.state.machines.find((each: any) => this.short(each.name) === this.short(machine)).name;
    const { json, seconds } = await this.machineCommand('replace', name);
    measured(`replace ${machine}`, seconds);
    expect(json.proof.ok).toBe(true);
    const after = this.backing.ids();
    expect([after.length, after.filter((id) => !before.includes(id)).length]).toEqual([before.length, 1]);
  }

  /** Deletes the cluster. No VM may be left; compare the simulator's inventory after it. */
  async delete(...flags: string[]): Promise<Result> {
    const result = await this.cli.ok('delete', this.name, '--yes', '--timeout=5m', ...flags);
    measured('delete', result.seconds);
    await expect.poll(() => this.backing.ids(), { timeout: 30_000 }).toEqual([]);
    return result;
  }

  /** The Nodes whose taint the stand-in has cleared. */
  get initialized(): string[] {
    return [...(this.#controller?.initialized ?? [])].toSorted();
  }

  startCloudController(): void {
    this.#controller ??= new CloudController(() => this.state.state, this.#findVm);
  }

  /** As if none were installed. */
  async stopCloudController(): Promise<void> {
    await this.#controller?.stop();
    this.#controller = undefined;
  }

  /** Removes the test's files. What is left of the machines goes with the backing. */
  override async dispose(): Promise<void> {
    await this.stopCloudController();
    rmSync(this.cli.directory, { recursive: true, force: true });
  }
}
