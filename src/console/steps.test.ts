import { expect, test } from 'vitest';
import { Steps } from './steps.ts';

function fold(...events: [type: string, step: string, time: number, kind?: string][]): Steps {
  const steps = new Steps();
  for (const [type, step, time, kind = 'Machine'] of events)
    steps.add({
      type: `step-${type}`,
      step,
      title: step,
      time,
      subject: { kind, name: 'cp-1' },
      detail: 'busy',
    } as any);
  return steps;
}

test('steps that overlap take different levels, and a free level is used again', () => {
  const { lanes } = fold(['started', 'a', 0], ['started', 'b', 1], ['finished', 'a', 2], ['started', 'c', 3]);
  expect(lanes.get('cp-1')).toMatchObject([{ level: 0, end: 2 }, { level: 1 }, { level: 0, start: 3 }]);
});

test("a step that runs twice is shown twice, and one that is not a machine's is the cluster's", () => {
  const { lanes } = fold(['started', 'a', 0, 'Addon'], ['finished', 'a', 1, 'Addon'], ['started', 'a', 2, 'Addon']);
  expect([...lanes]).toMatchObject([['', [{ state: 'finished' }, { state: 'running' }]]]);
});

test('a step whose start is no longer kept is shown, and ends with its operation', () => {
  const steps = fold(['progress', 'a', 5]);
  steps.close(9);
  expect(steps.lanes.get('cp-1')).toMatchObject([{ start: 5, end: 9, state: 'cancelled', detail: 'busy' }]);
});
