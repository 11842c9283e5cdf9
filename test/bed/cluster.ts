import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { findRelease, hostArchitecture } from '../../src/release/index.ts';
import { CACHE, Cli, launch, type Result, succeeding } from './cli.ts';
import { assertSealed, TEST_PREFIX } from './seal.ts';

export const PROBE_IMAGE = async () => (await cachedRelease()).images.probe.reference;

export async function cachedRelease(version = '1.34.3') {
  const request = { source: 'packages', version, architecture: hostArchitecture(), nodeBase: true } as const;
  const release = await findRelease({ cacheDirectory: CACHE, env: process.env }, request);
  if (!release) throw new Error(`The release ${version} is not cached. Add it to test/bed/needs.ts.`);
  return release;
}

/** Prints a time that a document reports. No test asserts it. */
export const measured = (what: string, seconds: number) => console.log(`measured: ${what}: ${seconds.toFixed(1)} s`);

/** A real cluster, made and used as a user would: through the command line and kubectl. */
export class TestCluster {
  readonly name: string;
  readonly cli: Cli;
  readonly file: string;

  constructor(name: string, spec: object = {}, cli = new Cli()) {
    assertSealed();
    this.name = TEST_PREFIX + name;
    this.cli = cli;
    this.file = join(cli.directory, `${name}.yaml`);
    this.write(spec);
  }

  write(spec: object): void {
    const cluster = { apiVersion: 'slipway.dev/v1', kind: 'Cluster', metadata: { name: this.name }, spec };
    writeFileSync(this.file, stringify({ ...cluster, spec: { release: { source: 'packages' }, ...spec } }));
  }

  /** The full name of `cp-1` or `general-2`. */
  machine(short: string): string {
    return `${this.name}-${short}`;
  }

  get stateDirectory(): string {
    return join(this.cli.home, 'clusters', this.name);
  }

  get state(): any {
    return JSON.parse(readFileSync(join(this.stateDirectory, 'state.json'), 'utf8'));
  }

  apply(...flags: string[]): Promise<Result> {
    return this.cli.ok('apply', '-f', this.file, '--yes', '-o', 'json', '--timeout', '5m', ...flags);
  }

  /** The status of each check, by its name without the cluster's, and the details of those that did not pass. */
  async verify(timeout = '90s') {
    const { json, code } = await this.cli.run('verify', this.name, '-o', 'json', '--timeout', timeout);
    if (!json.checks) throw new Error(JSON.stringify(json));
    const checks = json.checks.map((check: any) => ({ ...check, name: check.name.replaceAll(`${this.name}-`, '') }));
    const bad = checks.filter(({ status }: any) => status === 'failed' || status === 'unknown');
    return {
      ok: json.ok as boolean,
      code,
      status: Object.fromEntries(checks.map(({ name, status }: any) => [name, status])) as Record<string, string>,
      problems: Object.fromEntries(bad.map(({ name, detail }: any) => [name, detail])) as Record<string, string>,
    };
  }

  /** Runs a shell script on a machine and returns its output. */
  async on(machine: string, script: string): Promise<string> {
    return (await this.cli.ok('exec', this.name, machine, '--', 'sh', '-ec', script)).stdout.trim();
  }

  async tryKubectl(args: string[], input?: object | object[]): Promise<Result> {
    const text =
      input && JSON.stringify(Array.isArray(input) ? { apiVersion: 'v1', kind: 'List', items: input } : input);
    const env = { ...this.cli.env, KUBECONFIG: join(this.stateDirectory, 'kubeconfig') };
    return launch((await cachedRelease()).tools.kubectl.path, args, env, text).done;
  }

  async kubectl(args: string[], input?: object | object[]): Promise<string> {
    return (await succeeding(this.tryKubectl(args, input))).stdout.trim();
  }

  /** Deletes the cluster if it exists, and the test's files. */
  async dispose(): Promise<void> {
    const { items } = (await this.cli.ok('list', '-o', 'json')).json;
    for (const { name } of items) await this.cli.ok('delete', name, '--yes');
    this.forget();
  }

  /** Removes the test's files, for a cluster whose machines are gone. */
  forget(): void {
    rmSync(this.cli.directory, { recursive: true, force: true });
  }
}
