import { Writable } from 'node:stream';
import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { machineSubject } from '../../model/finding.ts';
import { renderFinding } from '../render.ts';
import { fit, styleFor, toJson } from '../text.ts';
import { Board } from './board.ts';
import { plainView } from './plain.ts';

const about = (name: string) => ({ step: name, title: 'joining', subject: machineSubject(name) });
const lines: string[] = [];
const screen = new Writable({ write: (chunk, _encoding, done) => (lines.push(String(chunk)), done()) });
const style = styleFor(screen, {});
afterEach(() => (vi.useRealTimers(), lines.splice(0)));

test('a board of 1,000 machines fits the screen, and keeps the failed one in sight', () => {
  const board = new Board();
  for (let index = 0; index < 1000; index++) {
    board.record({ type: 'step-progress', ...about(`w${index}`), detail: 'long\n'.repeat(50) }, 0);
  }
  const finding = { code: 'X', severity: 'error', subject: machineSubject('w900'), message: '', fix: '' } as const;
  board.record({ type: 'step-failed', ...about('w900'), durationMs: 1, finding }, 2000);
  const drawn = board.draw({ columns: 40, rows: 5 }, 3000, style);
  expect(drawn.slice(3)).toEqual(['✗ w900     2s  joining: failed', '  and 996 more: 996 running']);
  expect(drawn[0]).toMatch(/^. w0 {7}3s {2}joining: long long.*…$/);
  expect(Math.max(...drawn.map((line) => line.length))).toBe(40);
  expect(fit('日本語です', 6)).toBe('日本…');
});

test('a pipe is neither flooded nor left in silence', () => {
  vi.useFakeTimers();
  const view = plainView(screen, style, 'applying');
  for (let count = 0; count < 1000; count++) {
    view.show({ type: 'step-progress', ...about('w1'), detail: `${count} MB` });
    vi.advanceTimersByTime(10);
  }
  expect(lines.length).toBeLessThanOrEqual(3);
  const expectLine = (pattern: RegExp) => {
    lines.splice(0);
    vi.advanceTimersByTime(15_000);
    expect(lines[0]).toMatch(pattern);
  };
  for (let round = 0; round < 3; round++) expectLine(/^\d\d:\d\d:\d\dZ w1: joining \(\w+ so far\): 999 MB/);
  view.show({ type: 'step-finished', ...about('w1'), durationMs: 1 });
  expectLine(/still applying/);
  view.close();
});

test('no text from outside can steer a terminal, and JSON keeps its value', () => {
  const unit = fc.constantFrom('\u001b', '\u009b', '\r', '\n', '\b', '\u007f', '\u202e', 'a', '[', '\\');
  const property = fc.property(fc.string({ unit }), (text) => {
    const board = new Board();
    board.record({ type: 'step-progress', ...about(text), title: text, detail: text }, 0);
    const finding = { code: 'X', severity: 'error', subject: machineSubject(text), message: text, fix: text } as const;
    const rendered = renderFinding({ ...finding, location: { file: text }, evidence: [{ source: text, text }] }, style);
    const row = board.draw({ columns: 200, rows: 5 }, 0, style).join('');
    expect(row + (rendered + toJson(text)).replaceAll('\n  ', '')).not.toMatch(/[\p{Cc}\u202e]/u);
    expect(JSON.parse(toJson(text))).toBe(text);
  });
  fc.assert(property, { seed: 1 });
});

test('colour needs a terminal and no NO_COLOR', () => {
  const terminal = Object.assign(new Writable(), { isTTY: true });
  const styles = [
    styleFor(terminal, {}),
    styleFor(terminal, { NO_COLOR: '1' }),
    styleFor(terminal, { TERM: 'dumb' }),
    style,
  ];
  expect(styles.map((each) => each.red('x') !== 'x')).toEqual([true, false, false, false]);
});
