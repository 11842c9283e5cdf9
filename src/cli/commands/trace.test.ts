import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test, vi } from 'vitest';
import { Timeline } from '../../engine/timeline.ts';
import { renderCriticalPath, traced } from './trace.ts';

const folder = fs.mkdtempSync(join(tmpdir(), 'slipway-trace-'));
afterAll(() => fs.rmSync(folder, { recursive: true }));
const session: any = { warn: vi.fn<() => void>() };
const subject = { kind: 'Machine', name: 'cp-1' };

test('a run that fails leaves its trace, over an earlier one', async () => {
  const file = join(folder, 'failed.json');
  await traced(session, file, new Timeline(), async () => undefined);
  const timeline = new Timeline();
  const work = async () => {
    timeline.record({ type: 'step-started', step: 'a', title: 'joining', subject });
    throw new Error('broken');
  };
  await expect(traced(session, file, timeline, work)).rejects.toThrow('broken');
  expect(JSON.parse(fs.readFileSync(file, 'utf8')).traceEvents).toContainEqual(
    expect.objectContaining({ ph: 'X', name: 'joining' }),
  );
});

test('a bad path is refused before any work, and another file is never overwritten', async () => {
  const spec = join(folder, 'cluster.yaml');
  fs.writeFileSync(spec, 'kind: Cluster\n');
  const work = vi.fn<() => Promise<void>>();
  const refusals = { [spec]: 'FILE_EXISTS', [folder]: 'FILE_EXISTS', [join(folder, 'no/t.json')]: 'FILE_UNWRITABLE' };
  for (const [file, code] of Object.entries(refusals))
    await expect(traced(session, file, new Timeline(), work)).rejects.toMatchObject({ code, badInput: true });
  expect(work).not.toHaveBeenCalled();
  expect(fs.readFileSync(spec, 'utf8')).toBe('kind: Cluster\n');
});

test('the summary names the longest steps in their order, and sums up the rest', () => {
  const path = [200, 9000, 3000, 100, 12_000, 4000].map((durationMs) => ({
    subject,
    title: `${durationMs}`,
    durationMs,
  }));
  expect(
    renderCriticalPath(path)
      .split('\n')
      .map((line) => line.trim()),
  ).toEqual([
    'Critical path:',
    '9s  cp-1: 9000',
    '3s  cp-1: 3000',
    '12s  cp-1: 12000',
    '4s  cp-1: 4000',
    '0.3s  2 shorter steps',
  ]);
});
