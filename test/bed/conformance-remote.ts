import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { findingOf, SlipwayError } from '../../src/model/error.ts';
import { isError } from '../../src/model/finding.ts';
import { atRandom, FaultyProxy, firstOfEachKind, type Rule } from './backed/faulty-proxy.ts';
import { type Backing, startBacking } from './backed/index.ts';
import { commonCases, subjects } from './conformance.ts';
import { type Subject, task } from './conformance-subject.ts';

/** A provider's service, or its simulator. Give it pages of one or two items. */
export interface Remote {
  /**
   * The `spec` of a cluster with one control plane, and a first group of workers that has room for two. Up to three
   * clusters exist at once: a function gets 0, 1 or 2, for what they cannot share, such as an endpoint's address.
   */
  readonly spec: object | ((index: number) => object);
  /** With PATH and an empty HOME, all that the provider sees. */
  readonly env: NodeJS.ProcessEnv;
  /** Variables that spoil the login. */
  readonly wrongLogin: Readonly<Record<string, string>>;
  /** One line for each thing that exists, whoever made it. Sessions and tasks are none, nor is what `delete` may keep. */
  inventory(): readonly string[] | Promise<readonly string[]>;
  /** Leave it out only if the service has no sessions. */
  expireSessions?(): unknown;
  /** Set if the service cannot mark a machine as a cluster's, so that only the cluster's state knows of it. */
  readonly unmarked?: boolean;
  stop(): unknown;
}

export type StartRemote = (backing: Backing, front: FaultyProxy['front']) => Promise<Remote>;

const SEEDS = (process.env.SLIPWAY_TEST_SEEDS ?? '1,2').split(',').map(Number);

/** What a provider with a remote API must do. Its VMs are light ones, and all its calls must go through `front`. */
export function remoteConformance(name: string, start: StartRemote, options: { dhcp?: boolean } = {}): void {
  describe(`provider ${name}`, () => {
    const proxy = new FaultyProxy();
    let [backing, remote, home] = [] as unknown as [Backing, Remote, string];
    let before: string[];
    const inventory = async (): Promise<string[]> => [...(await remote.inventory())].toSorted();
    const env = () => ({ PATH: process.env.PATH, HOME: home, ...remote.env });
    const clusters = subjects((index) => ({
      spec: typeof remote.spec === 'function' ? remote.spec(index) : remote.spec,
      env: env(),
    }));

    beforeAll(async () => {
      home = mkdtempSync(join(tmpdir(), 'slipway-test-'));
      backing = await startBacking('light', options);
      remote = await start(backing, proxy.front);
      before = await inventory();
    });
    afterEach(async () => {
      proxy.rule = undefined;
      await clusters.removeAll();
      proxy.calls.length = 0;
      await expectAsBefore();
    });
    afterAll(async () => {
      await proxy.stop();
      await remote?.stop();
      await backing?.stop();
      rmSync(home, { recursive: true, force: true });
    });

    async function expectAsBefore(): Promise<void> {
      expect(await inventory()).toEqual(before);
      const running = () => backing.ids().filter((id) => backing.guest(id)?.running);
      await expect.poll(running, { timeout: 10_000 }).toEqual([]);
    }

    /** How many things exist with one cluster of three machines. */
    let usual: number | undefined;
    /** Creates and deletes three machines under the rule, which must end in just as many things as without one. */
    async function expectUnharmed(rule: Rule): Promise<void> {
      const alpha = (): Subject => clusters.add('alpha').withWorkers(2);
      if (usual === undefined) {
        await alpha().create();
        usual = (await inventory()).length;
        await clusters.removeAll();
      }
      const subject = alpha();
      proxy.rule = rule;
      const { machines, infrastructure } = await subject.create();
      expect(await inventory()).toHaveLength(usual);
      subject.record({ machines });
      await subject.close();
      expect(await subject.observe()).toEqual({ machines, infrastructure, namesakes: [] });
      await subject.delete();
      proxy.rule = undefined;
      expect(proxy.faults.length).toBeGreaterThan(0);
      await expectAsBefore();
    }

    commonCases(clusters.add);

    test('checking and observing change nothing', async () => {
      const provider = await clusters.add('alpha').withWorkers(2).open();
      expect((await provider.check(task().signal)).filter(isError)).toEqual([]);
      await provider.observe(task().signal);
      expect(proxy.calls.length).toBeGreaterThan(0);
      expect(await inventory()).toEqual(before);
    });

    test('all pages of machines are seen, and removing one leaves the others', async () => {
      const alpha = clusters.add('alpha').withWorkers(2);
      const { machines } = await alpha.create();
      usual = (await inventory()).length;
      alpha.record({ machines });
      await alpha.close();
      expect(new Set(machines.flatMap(({ identity, addresses }) => [identity, addresses[0]])).size).toBe(6);
      const provider = await alpha.open();
      expect((await alpha.observe(provider)).machines).toEqual(machines);
      await provider.removeMachine(machines[1]!, task());
      alpha.requests.splice(1, 1);
      expect((await alpha.observe()).machines).toEqual([machines[0], machines[2]]);
    });

    test("delete finds everything by the cluster's id alone, and nothing else", async ({ skip }) => {
      skip(Boolean(remote.unmarked), 'only the state knows whose a machine is');
      const beta = clusters.add('beta');
      await beta.create();
      await beta.close();
      const theirs = await inventory();
      const alpha = clusters.add('alpha').withWorkers(1);
      await alpha.create();
      expect((await inventory()).length).toBeGreaterThan(theirs.length);
      await alpha.close();
      alpha.memory.clear();
      alpha.requests.splice(1);
      await (await alpha.open()).removeInfrastructure(task());
      expect(await inventory()).toEqual(theirs);
    });

    test('an expired session is renewed with no error', async ({ skip }) => {
      skip(!remote.expireSessions, 'the service has no sessions');
      const alpha = clusters.add('alpha');
      const provider = await alpha.open();
      const { machine } = await alpha.create(provider);
      await remote.expireSessions!();
      expect((await alpha.observe(provider)).machines).toEqual([machine]);
      await remote.expireSessions!();
      await provider.removeMachine(machine, task());
      await remote.expireSessions!();
      await provider.removeInfrastructure(task());
      await expectAsBefore();
    });

    test('an outage is an error that a retry may cure, and never an empty inventory', async () => {
      const alpha = clusters.add('alpha');
      const provider = await alpha.open();
      const { machine } = await alpha.create(provider);
      alpha.record({ machines: [machine] });
      proxy.rule = () => 'unavailable';
      const error = await provider.removeMachine(machine, task()).catch((thrown: unknown) => thrown);
      expect(error).toBeInstanceOf(SlipwayError);
      expect(error).toMatchObject({ transient: true });
      const seen = await alpha.observe().then(
        ({ machines }) => machines.length === 1,
        (thrown: unknown) => thrown instanceof SlipwayError && thrown.transient,
      );
      expect(seen).toBe(true);
      proxy.rule = undefined;
      expect((await alpha.observe(provider)).machines).toEqual([machine]);
    });

    test('a wrong login is a finding and a final error, which do not repeat the secret', async () => {
      const alpha = clusters.add('alpha');
      const provider = await alpha.open({ ...env(), ...remote.wrongLogin });
      const findings = (await provider.check(task().signal)).filter(isError);
      expect(findings).not.toEqual([]);
      const error = await provider
        .ensureInfrastructure(task())
        .then(() => provider.ensureMachine(alpha.requests[0]!, task()))
        .catch((thrown: unknown) => thrown);
      expect(error).toBeInstanceOf(SlipwayError);
      expect(error).toMatchObject({ transient: false });
      const said = JSON.stringify([findings, findingOf(error)]);
      for (const secret of Object.values(remote.wrongLogin)) expect(said).not.toContain(secret);
    });

    test('a lost reply to each kind of call makes no duplicate', () => expectUnharmed(firstOfEachKind('drop-after')));

    test('throttling of each kind of call is waited out', () => expectUnharmed(firstOfEachKind('throttle')));

    test.for(SEEDS)('a fifth of all calls may be throttled, failed or unanswered (seed %i)', (seed) =>
      expectUnharmed(atRandom(0.2, seed)),
    );
  });
}
