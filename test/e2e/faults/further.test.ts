import { afterAll, expect, test } from 'vitest';
import type { Diagnosis } from '../../../src/model/cause.ts';
import { describeSubject } from '../../../src/model/finding.ts';
import { measured } from '../../bed/cluster.ts';
import { FURTHER_FAULTS } from './cases/further.ts';
import { examine, printTimes, sharedBed, SMALL } from './harness.ts';

const shared = sharedBed('faults-further', SMALL);
const results: { right: boolean; seconds: number }[] = [];

afterAll(() => {
  const right = results.filter((result) => result.right).length;
  console.log(`measured: first cause right for ${right} of ${results.length} further faults`);
  printTimes(
    'doctor on a further fault',
    results.map(({ seconds }) => seconds),
  );
});

/** It is always `doctor` itself that is judged and timed. A snapshot, if one is wanted, is collected after it. */
async function doctor(name: string): Promise<Diagnosis & { seconds: number }> {
  const { json, seconds } = await shared.bed.cli.run('doctor', shared.bed.name, '-o', 'json');
  if (process.env.SLIPWAY_TEST_SNAPSHOTS) await examine(shared.bed, name);
  if (json.error) throw new Error(JSON.stringify(json.error));
  return { ...json, seconds };
}

test('the cluster is healthy at first', async () => {
  expect(await doctor('healthy-faults-further')).toMatchObject({ healthy: true, causes: [] });
});

for (const { name, report, subject, says, inject } of FURTHER_FAULTS) {
  test(`${name} (${report}) is named`, async () => {
    await inject(shared.bed);
    const { seconds, ...diagnosis } = await doctor(name);
    const [first] = diagnosis.causes;
    const named = first ? describeSubject(first.subject) : 'nothing';
    const texts = first ? [first.summary, ...first.evidence.map(({ text }) => text)] : [];
    const right = subject.test(named) && texts.some((text) => says.test(text));
    results.push({ right, seconds });
    measured(`${name} (${named}: ${first?.summary})`, seconds);
    expect(right, `Expected ${subject} and ${says} first in ${JSON.stringify(diagnosis, undefined, 2)}`).toBe(true);
    expect(diagnosis.healthy).toBe(false);
  });
}
