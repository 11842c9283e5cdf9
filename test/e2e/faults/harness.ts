import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeEach, expect, test } from 'vitest';
import { readBundle } from '../../../src/diagnosis/bundle/read.ts';
import { diagnose } from '../../../src/diagnosis/rules/index.ts';
import type { Diagnosis } from '../../../src/model/cause.ts';
import { measured } from '../../bed/cluster.ts';
import { TEST_PREFIX } from '../../bed/seal.ts';
import { Bed } from './bed.ts';
import { mismatch } from './expected.ts';

/** To add one: write it in cases/, and its first cause under the same name in expected.ts. */
export interface Fault {
  readonly name: string;
  /** Does the damage through the bed's helpers, which note how to undo it, and returns once the symptom shows. */
  inject(bed: Bed): Promise<unknown>;
  /** It cannot be undone, so the next case gets a new cluster. */
  readonly final?: boolean;
}

const SNAPSHOTS = process.env.SLIPWAY_TEST_SNAPSHOTS;

/** Nodes inherit the name servers and host names of the computer that runs them, which a saved snapshot must not tell. */
function anonymous(json: string): string {
  const servers = readFileSync('/etc/resolv.conf', 'utf8').match(/(?<=^nameserver\s+)(?!127\.)\S+/gm) ?? [];
  const bare = json.replace(/"hosts\.entries":"[^"]*"/g, '"hosts.entries":""');
  return servers.reduce((text, server) => text.replaceAll(server, '192.0.2.53'), bare);
}

/**
 * Runs `doctor`. If SLIPWAY_TEST_SNAPSHOTS names a folder, `support-bundle` stands in for it, which collects and judges
 * in the same way, and the redacted snapshot is saved there under `name`.
 */
export async function examine(bed: Bed, name: string, target = [bed.name]): Promise<Diagnosis & { seconds: number }> {
  if (!SNAPSHOTS) {
    const { json, code, seconds } = await bed.cli.run('doctor', ...target, '-o', 'json');
    if (json.error || code !== (json.healthy ? 0 : 1)) throw new Error(`Exit code ${code}: ${JSON.stringify(json)}`);
    return { ...json, seconds };
  }
  const path = join(bed.cli.directory, `${name}.tar.gz`);
  const { seconds } = await bed.cli.ok('support-bundle', ...target, '--out', path, '-o', 'json');
  mkdirSync(SNAPSHOTS, { recursive: true });
  const snapshot = await readBundle(path, AbortSignal.timeout(30_000));
  writeFileSync(join(SNAPSHOTS, `${name}.json.gz`), gzipSync(anonymous(JSON.stringify(snapshot))));
  return { ...diagnose(snapshot), seconds };
}

/** One cluster for all the tests of a `describe`. It is mended after each, and made anew if that fails. */
export function sharedBed(name: string, spec: object): { readonly bed: Bed; discard(): Promise<void> } {
  let bed: Bed | undefined;
  const discard = async () => {
    const old = bed;
    bed = undefined;
    await old?.dispose();
  };
  beforeEach(async () => {
    await bed?.mend().catch((error) => {
      console.log(`The cluster is made anew: ${error.message}`);
      return discard();
    });
    if (bed) return;
    bed = new Bed(name, spec);
    measured(`creating ${name}`, (await bed.apply()).seconds);
  });
  afterAll(discard);
  return {
    get bed() {
      return bed!;
    },
    discard,
  };
}

export function printTimes(what: string, seconds: number[]): void {
  const sorted = seconds.toSorted((a, b) => a - b);
  if (sorted.length === 0) return;
  measured(`${what}, median of ${sorted.length}`, sorted[sorted.length >> 1]!);
  measured(`${what}, worst`, sorted.at(-1)!);
}

/** Returns a function that makes a test of each fault, and prints the score of them all when the file ends. */
export function scoredFaults() {
  const results: { right: boolean; seconds: number }[] = [];
  afterAll(() => {
    console.log(
      `measured: first cause right for ${results.filter(({ right }) => right).length} of ${results.length} faults`,
    );
    printTimes(
      'doctor on a broken cluster',
      results.map(({ seconds }) => seconds),
    );
  });
  return (shared: ReturnType<typeof sharedBed>, faults: readonly Fault[]) => {
    test('the cluster is healthy at first', async () => {
      const { seconds: _, ...diagnosis } = await examine(
        shared.bed,
        `healthy-${shared.bed.name.replace(TEST_PREFIX, '')}`,
      );
      expect(diagnosis).toEqual({ healthy: true, causes: [], unchecked: [] });
    });
    for (const { name, inject, final } of faults) {
      test(`${name} is named`, async ({ onTestFinished }) => {
        if (final) onTestFinished(shared.discard, 120_000);
        await inject(shared.bed);
        const { healthy, causes, seconds } = await examine(shared.bed, name);
        const wrong = mismatch(name, causes[0]);
        results.push({ right: !wrong, seconds });
        measured(`${name} (${causes.map(({ code }) => code).join(', ')})`, seconds);
        expect(wrong).toBeUndefined();
        expect(healthy).toBe(false);
      });
    }
  };
}

/** The tunnel is used so that its port can be blocked. */
export const SMALL = { workers: [{ name: 'general', count: 2 }], network: { mode: 'vxlan' } };
export const HIGHLY_AVAILABLE = {
  controlPlane: { count: 3 },
  workers: [{ name: 'general', count: 1 }],
  kubernetes: { etcd: { extraArgs: { 'quota-backend-bytes': String(16 * 2 ** 20) } } },
};
