import assert from 'node:assert/strict';
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Cli, type Result } from '../bed/cli.ts';
import { TestCluster } from '../bed/cluster.ts';
import { sweep } from '../bed/seal.ts';
import type { Dice } from './dice.ts';
import type { Fault } from './faults.ts';
import { blindSpots, type Inventory, inventory, leaksSince } from './leaks.ts';
import { Tally } from './tally.ts';
import { User } from './user.ts';

export function assertProven(result: Result | undefined): void {
  const { ok, checks } = result?.json.proof ?? result?.json ?? {};
  assert(ok === true && checks.length > 0, `It ended without a proof: ${result?.stdout}`);
}

/** What both halves share: one cluster's name and home, the counts, the search for leaks and the evidence. */
export class Soak {
  readonly cluster = new TestCluster('soak', {}, new Cli());
  readonly tally = new Tally('rounds', 'operations', 'faults that landed', 'reruns', 'leaks', 'failures');
  readonly user = new User(this.cluster, this.tally);
  readonly #home = this.cluster.cli.directory;
  readonly #keepGoing: boolean;
  #before: Inventory = {};
  evidence: string | undefined;

  constructor(keepGoing: boolean) {
    this.#keepGoing = keepGoing;
  }

  async begin(): Promise<void> {
    const { cli } = this.cluster;
    cli.env.TMPDIR = join(this.#home, 'tmp');
    for (const folder of [cli.env.TMPDIR, join(cli.home, 'clusters')]) mkdirSync(folder, { recursive: true });
    this.#before = await inventory(this.#home);
  }

  get isOver(): boolean {
    return this.user.stopped || (!this.#keepGoing && this.tally.of('failures') > 0);
  }

  /** Runs a round or an operation and prints its line. After a failure the evidence is kept and the cluster is gone. */
  async attempt(title: string, work: () => Promise<void>): Promise<boolean> {
    const { user } = this;
    const started = performance.now();
    Object.assign(user, { story: [], transcript: [], landed: [] });
    const error: Error | undefined = await work().then(
      () => undefined,
      (thrown) => thrown,
    );
    const seconds = ((performance.now() - started) / 1000).toFixed(0);
    const verdict = error ? (user.stopped ? 'STOPPED' : 'FAILED') : 'ok';
    const line = [`${title}: ${verdict} in ${seconds} s`, ...user.story].join('; ');
    console.log(line);
    if (!error) return true;
    this.tally.add('failures', title);
    console.log(`${error.message.slice(0, 3000)}\nEvidence: ${await this.#keep(title, `${line}\n${error.stack}`)}`);
    sweep();
    rmSync(this.cluster.stateDirectory, { recursive: true, force: true });
    await this.begin();
    return false;
  }

  /** To be called while a cluster runs. */
  async assertLeaksWouldShow(): Promise<void> {
    const blind = blindSpots(this.#before, await inventory(this.#home));
    assert(blind.length === 0, `The search for leaks sees no ${blind.join(', ')} of a running cluster.`);
  }

  async deleteCluster(fault: Fault | undefined, dice: Dice): Promise<void> {
    const attack = { fault, dice, length: 0.1, alreadyDone: 'CLUSTER_NOT_FOUND' };
    const deleted = await this.user.runUnder(attack, 'delete', this.cluster.name, '--yes');
    // The key of its backups is kept on purpose, and the command says so.
    if (deleted?.json.backupKeyFile) {
      rmSync(deleted.json.backupKeyFile);
      rmdirSync(this.cluster.stateDirectory);
    }
    const leaks = await leaksSince(this.#before, this.#home);
    for (const leak of leaks) this.tally.add('leaks', leak.split(' ')[0]!);
    assert(leaks.length === 0, `Left behind:\n${leaks.join('\n')}`);
  }

  async #keep(title: string, error: string): Promise<string> {
    const { cli, name, stateDirectory } = this.cluster;
    this.evidence ??= mkdtempSync(join(tmpdir(), 'slipway-soak-'));
    const folder = join(this.evidence, title.replaceAll(/\W+/g, '-'));
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, 'commands.log'), [...this.user.transcript, error].join('\n'));
    if (!existsSync(stateDirectory) || this.user.stopped) return folder;
    cpSync(stateDirectory, join(folder, 'state'), { recursive: true });
    await cli.run('support-bundle', name, '--out', join(folder, 'bundle.tar.gz'), '--timeout', '1m');
    return folder;
  }
}
