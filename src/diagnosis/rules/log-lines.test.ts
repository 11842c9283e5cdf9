import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseLog, since, tellingLine } from './log-lines.ts';

const NOW = Date.parse('2026-03-04T10:00:00Z');
const telling = (lines: string[], healthy: string[] = []) =>
  tellingLine(parseLog(lines.join('\n'), NOW), parseLog(healthy.join('\n'), NOW));

test.each([
  [
    'klog',
    [
      'E0304 09:59:01.000001       1 run.go:72] "command failed" err="open \\"/a\\": no such file"',
      'I0304 09:59:02.000001 1 a.go:1] Shutting down',
    ],
    '"command failed" err="open "/a": no such file"',
  ],
  [
    'zap',
    [
      '{"level":"fatal","msg":"discovery failed","error":"wal: crc mismatch"}',
      '{"level":"warn","msg":"failed to close"}',
    ],
    'discovery failed: wal: crc mismatch',
  ],
  ['pino', ['{"level":50,"msg":"no queue"}', '{"level":30,"msg":"bye"}'], 'no queue'],
  [
    'logfmt',
    ['time="2026-03-04T09:59:00Z" level=error msg="bad \\"x\\"" error="denied"', 'level=info msg=done'],
    'bad "x": denied',
  ],
  [
    'a journal',
    [
      '2026-03-04T09:59:00+00:00 a containerd[7]: containerd: failed to load TOML: line 3',
      "2026-03-04T09:59:00+00:00 a systemd[1]: containerd.service: Failed with result 'exit-code'.",
      '2026-03-04T09:59:00+00:00 a systemd[1]: Failed to start containerd.service.',
    ],
    'containerd: failed to load TOML: line 3',
  ],
  [
    'systemd alone',
    [
      '2026-03-04T09:59:00+00:00 a (kubelet)[9]: kubelet.service: Failed at step EXEC spawning /bin/kubelet: Permission denied',
      '2026-03-04T09:59:00+00:00 a systemd[1]: kubelet.service: Main process exited',
    ],
    'kubelet.service: Failed at step EXEC spawning /bin/kubelet: Permission denied',
  ],
  [
    'a Go panic',
    ['panic: nil map', '', 'goroutine 1 [running]:', 'main.failOnError(0x0)', '\t/src/errors.go:12 +0x1d'],
    'panic: nil map',
  ],
  [
    'Java',
    [
      'Exception in thread "main" a.StartException: no',
      '\tat a.B.c(B.java:1)',
      'Caused by: java.io.IOException: disk gone',
      '\tat a.B.d(B.java:2)',
    ],
    'Caused by: java.io.IOException: disk gone',
  ],
  [
    'nginx',
    ['2026/03/04 09:59:00 [emerg] 1#1: unknown directive "lisen"', 'exit status 1'],
    '[emerg] 1#1: unknown directive "lisen"',
  ],
  ['no trouble', ['starting', 'I0304 09:59:02.000001 1 a.go:1] serving'], undefined],
])('%s', (_, lines, expected) => {
  expect(telling(lines)).toBe(expected);
});

test('an error that healthy peers log too gives way', () => {
  const lines = ['ERROR the licence is invalid', 'ERROR cannot reach metrics at 10.0.0.7: refused'];
  expect(telling(lines)).toContain('metrics');
  expect(telling(lines, ['ERROR cannot reach metrics at 10.0.0.12: refused'])).toContain('licence');
});

test('a line without a time is as old as the one before it', () => {
  const lines = parseLog('E0304 09:00:00.000001 1 a.go:1] old\nmore\n2026-03-04T10:59:50+01:00 new\nmore of it', NOW);
  expect(since(lines, NOW - 30_000).map(({ message }) => message)).toEqual(['new', 'more of it']);
});

test('any text parses, and the telling line is one of its lines', () => {
  const pieces = fc.constantFrom(
    '{"msg":',
    '"level":',
    '}',
    'level=',
    'msg="',
    'E0399 ',
    '2026-99-99T99:99:99Z ',
    'error',
    '\n',
    'null',
  );
  fc.assert(
    fc.property(fc.array(fc.oneof(pieces, fc.string({ unit: 'binary' }))), (parts) => {
      const lines = parseLog(parts.join(''), NOW);
      expect([undefined, ...lines.map(({ message }) => message.trim())]).toContain(tellingLine(lines));
    }),
    { seed: 4, numRuns: 300 },
  );
});
