import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { FolderHost } from '../../test/bed/folder-host.ts';
import type { SlipwayError } from '../model/error.ts';
import type { Finding } from '../model/finding.ts';
import { readKeeper } from '../node/lease.ts';
import type { ClusterRecord } from '../state/record.ts';
import { Claim, TIMING } from './claim.ts';

const { signal } = new AbortController();
const BASE = { id: 'id', generation: 0, cluster: { metadata: { name: 'prod' } } } as ClusterRecord;
let hosts: FolderHost[];
let claims: Claim[];

/** A command that runs from a copy of the state. */
function command(copy: string, from: ClusterRecord = BASE, timing: Partial<typeof TIMING> = {}) {
  const own = { record: structuredClone(from), sees: hosts, lost: [] as SlipwayError[], warnings: [] as Finding[] };
  const claim = new Claim(
    {
      record: own.record,
      copy,
      store: `/state/${copy}`,
      operation: 'machine reboot',
      keepers: () => ({ hosts: own.sees, unseen: hosts.length - own.sees.length }),
      update: async (change) => change(),
      warn: (finding) => own.warnings.push(finding),
      lose: (reason) => own.lost.push(reason),
    },
    { ...TIMING, renewMs: 3_600_000, freshMs: -1, ...timing },
  );
  claims.push(claim);
  return Object.assign(own, { claim });
}

const outcomeOf = (work: Promise<void>) =>
  work.then(
    () => 'won',
    (error) => error.code,
  );
const leases = async () => (await Promise.all(hosts.map((host) => readKeeper(host, signal)))).map(({ lease }) => lease);

describe.runIf(process.platform === 'linux')('the lock on the control planes', () => {
  beforeEach(() => {
    [hosts, claims] = [['cp-1', 'cp-2', 'cp-3'].map((name) => new FolderHost(name, 'id')), []];
  });
  afterEach(async () => {
    await Promise.all(claims.map((claim) => claim.release()));
    for (const host of hosts) host.remove();
  });

  test('after a kill the same state goes on at once, and a copy is told who, what, since and until when', async () => {
    const killed = command('a');
    await killed.claim.hold(signal);
    for (const host of hosts) host.boot('first', 1020);
    const store = vi.fn();
    for (const copy of [command('b'), command('b', killed.record)]) {
      await expect(copy.claim.hold(signal, { store })).rejects.toMatchObject({
        code: 'CLUSTER_LOCKED',
        message: expect.stringMatching(/by .+ on .+ \(state in \/state\/a\).* machine reboot since 2.* in 40s, at 2/),
      });
    }
    expect(store).not.toHaveBeenCalled();
    const resumed = command('a', killed.record);
    await resumed.claim.hold(signal);
    await resumed.claim.release();
    expect(await leases()).toEqual([undefined, undefined, undefined]);
    await expect(command('b', killed.record).claim.hold(signal)).rejects.toMatchObject({
      code: 'STATE_STALE',
      message: expect.stringContaining('state in /state/a'),
    });
  });

  test('of racers exactly one wins, round after round', async () => {
    let record = BASE;
    for (let round = 0; round < 5; round++) {
      const racers = ['a', 'b', 'c'].map((copy) => command(copy, record));
      const outcomes = await Promise.all(
        racers.map(({ claim }) =>
          outcomeOf(claim.hold(signal).catch((error) => claim.release().then(() => Promise.reject(error)))),
        ),
      );
      expect(outcomes.toSorted()).toEqual(['CLUSTER_LOCKED', 'CLUSTER_LOCKED', 'won']);
      const winner = racers[outcomes.indexOf('won')]!;
      await winner.claim.release();
      record = winner.record;
    }
  });

  test('a lease outlives a reboot by one period, and a holder that was overtaken then is stopped', async () => {
    const slow = command('a');
    await slow.claim.hold(signal);
    for (const host of hosts) host.boot('second', 59);
    expect(await outcomeOf(command('b', slow.record).claim.hold(signal))).toBe('CLUSTER_LOCKED');
    for (const host of hosts) host.boot('second', 60);
    const next = command('b', slow.record);
    await next.claim.hold(signal);
    await next.claim.release();
    expect([await outcomeOf(slow.claim.hold(signal)), await outcomeOf(slow.claim.advance(signal))]).toEqual([
      'LOCK_LOST',
      'LOCK_LOST',
    ]);
    expect(await outcomeOf(command('a', slow.record).claim.hold(signal))).toBe('STATE_STALE');
    expect(await outcomeOf(command('b', next.record).claim.hold(signal))).toBe('won');
  });

  test('it is renewed, reaches machines that appear later, and notices a takeover by itself', async () => {
    const creating = command('a', BASE, { renewMs: 50 });
    creating.sees = [];
    await creating.claim.hold(signal);
    expect(creating.record.generation).toBe(0);
    creating.sees = hosts;
    for (const host of hosts) host.boot('first', 5000);
    const whole = { copy: 'a', leftMs: 60_000, holder: { generation: 1 } };
    await vi.waitFor(async () => expect(await leases()).toMatchObject([whole, whole, whole]), 20_000);

    expect(await outcomeOf(command('b').claim.hold(signal, { takeOver: 'idle' }))).toBe('CLUSTER_LOCKED');
    await command('b').claim.hold(signal, { takeOver: 'held' });
    await vi.waitFor(() => expect(creating.lost[0]).toMatchObject({ code: 'LOCK_LOST' }), 20_000);
  });

  test('one control plane is enough, with a warning; none is not; and another cluster is not written to', async () => {
    hosts[0]!.down = true;
    const mending = command('a');
    mending.sees = hosts.slice(2);
    await mending.claim.hold(signal);
    expect(mending.warnings).toMatchObject([{ code: 'LOCK_PARTIAL' }]);
    hosts[1]!.write('/etc/slipway/stamps/cluster', 'other');
    expect(await outcomeOf(command('b').claim.hold(signal))).toBe('CLUSTER_LOCKED');
    expect(await readKeeper(hosts[1]!, signal)).toMatchObject({ cluster: 'other', generation: 0, lease: undefined });
    hosts[2]!.down = true;
    expect(await outcomeOf(mending.claim.hold(signal))).toBe('LOCK_UNCONFIRMED');
  });

  test('a copy that used up a generation without telling the machines is stale all the same', async () => {
    const other = command('b');
    await other.claim.hold(signal);
    await other.claim.release();
    const forked = { ...BASE, generation: 2, runs: [1, 2].map((generation) => ({ generation, run: 'killed' })) };
    await expect(command('a', forked).claim.hold(signal)).rejects.toThrow('separate ways');
  });

  test('what a power cut or an older Slipway left does not block', async () => {
    hosts[0]!.write('/etc/slipway/stamps/lease', 'x $(false) 0');
    hosts[1]!.write('/etc/slipway/stamps/generation', '');
    hosts[2]!.write('/etc/slipway/stamps/generation', '3\n');
    await command('a', { ...BASE, generation: 3 }).claim.hold(signal);
    expect(hosts.map((host) => host.read('/etc/slipway/stamps/generation'))).toEqual(['4\n', '4\n', '4\n']);
  });
});
