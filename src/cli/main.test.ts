import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import type { Command } from 'commander';
import { afterAll, describe, expect, test } from 'vitest';
import { commandsPage, PAGE } from '../../scripts/generate-commands.ts';
import { runSteps } from '../engine/run.ts';
import { waitUntil } from '../engine/wait.ts';
import { SlipwayError } from '../model/error.ts';
import { findProgram } from '../util/process.ts';
import { directoriesOf } from './directories.ts';
import { createProgram, EXAMPLES } from './program.ts';
import { openSession, programFor, runCli } from './run.ts';
import { parseDuration } from './usage.ts';

const home = fs.mkdtempSync(join(tmpdir(), 'slipway-cli-'));
const env = { HOME: home, SLIPWAY_HOME: join(home, 'state') };
const MAIN = ['--import', 'tsx', fileURLToPath(new URL('main.ts', import.meta.url))];
afterAll(() => fs.rmSync(home, { recursive: true }));

function open(args: string[], { input = '', isTTY = false, signal = new AbortController().signal } = {}) {
  const stdin = Object.assign(Readable.from([Buffer.from(input)]), { isTTY });
  const [stdout, stderr] = [new PassThrough(), Object.assign(new PassThrough(), { isTTY })];
  const printed = Promise.all([text(stdout), text(stderr)]);
  const output = () => (stdout.end(), stderr.end(), printed);
  return { session: openSession(args, { stdin, stdout, stderr, env }, signal), output };
}

async function slipway(args: string[], input = '') {
  const { session, output } = open(args, { input });
  const code = await runCli(session);
  const [stdout, stderr] = await output();
  return { code, stdout, stderr };
}

test('docs/commands.md is current (npx tsx scripts/generate-commands.ts)', async () => {
  expect(fs.readFileSync(PAGE, 'utf8')).toBe(await commandsPage());
});

test('every command has help with examples, and every example parses', async () => {
  const visit = async (command: Command, path: string[]) => {
    expect(await slipway([...path, '--help'])).toMatchObject({ code: 0, stdout: expect.stringContaining('Examples:') });
    for (const example of EXAMPLES.get(command)!) {
      const args = /(?<!\/)slipway ([^>)]*)/.exec(example)![1]!.trim().split(' ');
      let ran = false;
      await (await programFor(args, async () => void (ran = true))).parseAsync(args, { from: 'user' });
      expect(ran, example).toBe(true);
    }
    for (const each of command.commands) if (each.name() !== '__complete') await visit(each, [...path, each.name()]);
  };
  await visit(
    createProgram(async () => undefined),
    [],
  );
});

test.each([
  [['aply'], 'Did you mean apply?'],
  [['create', 'cluster'], 'Did you mean apply?'],
  [['version'], 'Did you mean --version?'],
  [[], 'Name one of the commands'],
  [['release'], 'slipway release --help'],
  [['validate'], '--file'],
  [['delete'], 'NAME'],
  [['machine', 'reboot'], 'No machine was named'],
  [['machine', 'replace', 'prod', 'cp-1', '--all'], 'Both a machine and --all'],
  [['machine', 'patch', '--all', '--command', ' '], 'is empty'],
  [['apply', '--plan', 'saved', '--drop-groups'], 'cannot be used with'],
  [['list', 'extra'], 'Too many arguments'],
  [['apply', '--timeout', '90'], '90s, 5m or 1h30m'],
  [['apply', '--release-source', 'nowhere'], 'packages, upstream'],
  [['verify', '--context', 'x'], 'needs --kubeconfig'],
  [['exec', 'dev', 'cp', 'ls', '-l'], 'Put -- before'],
])('%j is a usage error, as text and as JSON', async (args, hint) => {
  expect(await slipway(args)).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(hint) });
  for (const line of [
    ['-o', 'json', ...args],
    [...args, '--output=json'],
  ]) {
    const { code, stdout, stderr } = await slipway(line);
    expect([code, JSON.parse(stdout).error.code, stderr]).toEqual([2, 'USAGE', '']);
  }
});

test('a file in the place of a name is told of -f, and a missing file is named once', async () => {
  expect((await slipway(['plan', 'absent.yaml'])).stderr).toContain('put -f before');
  expect((await slipway(['plan', '-f', 'absent.yaml'])).stderr).toContain('FILE_NOT_FOUND: absent.yaml does not');
});

test.each(['eksa', 'clusterctl', 'kubeone', 'cse'])('the help of %s has one list of examples', async (tool) => {
  expect((await slipway([tool, '--help'])).stdout.match(/^Examples:/gm)).toHaveLength(1);
});

test('init never overwrites, and what it writes validates and converts', async () => {
  const file = join(home, 'my cluster.yaml');
  expect((await slipway(['init', 'prod', '-f', file])).stdout).toContain(`apply -f '${file}'`);
  expect(await slipway(['init', '-f', file])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('FILE_EXISTS'),
  });
  expect(JSON.parse((await slipway(['validate', '-f', file, '-ojson'])).stdout)).toMatchObject({
    ok: true,
    name: 'prod',
  });
  const converted = (await slipway(['convert', '-f', file])).stdout;
  expect(await slipway(['convert', '-f', '-'], converted)).toEqual({ code: 0, stdout: converted, stderr: '' });
});

test('a bad spec gets every problem, and endless input is cut off', async () => {
  const bad = 'metadata: {name: a}\nspec:\n  wrokers: []\n  "net\\e[2Jwork": {}\n';
  const { code, stderr } = await slipway(['validate', '-f', '-'], bad);
  expect([code, stderr.match(/<stdin>:\d/g), stderr.includes('\u001b')]).toEqual([
    2,
    ['<stdin>:3', '<stdin>:4'],
    false,
  ]);
  expect(JSON.parse((await slipway(['validate', '-f', '-', '-o', 'json'], bad)).stdout).findings).toHaveLength(2);
  expect((await slipway(['validate', '-f', '-'], '#'.repeat(2e6))).stderr).toContain('FILE_TOO_LARGE');
});

test('durations and directories', () => {
  expect(['90s', '5m', '1h30m', '1.5s', '250ms'].map(parseDuration)).toEqual([90e3, 300e3, 5400e3, 1500, 250]);
  for (const bad of ['', '0s', '-1s', '5', '1d', '9999h']) expect(() => parseDuration(bad)).toThrow('--timeout');
  expect(directoriesOf({ HOME: '/h', XDG_STATE_HOME: 'relative', XDG_CACHE_HOME: '/c' })).toEqual({
    home: '/h/.local/state/slipway',
    cache: '/c/slipway',
  });
});

describe('an operation', () => {
  const confirm = (options: Parameters<typeof open>[1], yes = false) =>
    open([], options).session.operate({ doing: 'asking', yes }, (context) => context.confirm('Delete?', []));

  test('gets consent from --yes or from a yes on a terminal, and from nothing else', async () => {
    expect(await confirm({}, true)).toBe(true);
    const answers = ['y\n', ' YES \n', '\n', 'yeah\n', ''].map((input) => confirm({ input, isTTY: true }));
    expect(await Promise.all(answers)).toEqual([true, true, false, false, false]);
    await expect(confirm({ input: 'y\n' })).rejects.toMatchObject({
      badInput: true,
      message: expect.stringContaining('--yes'),
    });
  });

  test.each([
    ['TIMEOUT', 1],
    ['INTERRUPTED', 130],
  ])('that ends with %s says what it waited for', async (code, exitCode) => {
    const interrupt = new AbortController();
    const { session, output } = open([], { signal: interrupt.signal });
    const missing = async () => {
      if (code === 'INTERRUPTED') setImmediate(() => interrupt.abort(new SlipwayError('Stop.', { code, fix: '' })));
      return 'etcd has no leader';
    };
    const step = { id: 'a', title: 'joining', subject: { kind: 'Machine', name: 'cp-1' } };
    await session
      .operate({ doing: 'applying', timeout: code === 'TIMEOUT' ? 50 : undefined }, (context) =>
        runSteps([{ ...step, run: (task) => waitUntil(task, missing) }], context),
      )
      .catch((error) => session.fail(error));
    expect((await output())[1]).toMatch(new RegExp(`error ${code}.*\n  Machine cp-1, joining: etcd has no leader`));
    expect(session.exitCode).toBe(exitCode);
  });
});

describe('the process', () => {
  test('is quiet when its reader has gone', async () => {
    const child = spawn(process.execPath, [...MAIN, '--help'], { env });
    child.stdout.destroy();
    expect(await Promise.all([text(child.stderr), once(child, 'exit')])).toEqual(['', [0, null]]);
  });

  test('exits with 130 when interrupted', async () => {
    const child = spawn(process.execPath, [...MAIN, 'validate', '-f', '-', '-o', 'json'], { env });
    // More than a pipe holds, so the write ends only once the command is reading.
    await new Promise((done) => child.stdin.write('#'.repeat(900_000), done));
    child.kill('SIGINT');
    const [stdout, [code]] = await Promise.all([text(child.stdout), once(child, 'exit')]);
    expect([code, JSON.parse(stdout).error.code]).toEqual([130, 'INTERRUPTED']);
  });

  const inShell = (shell: string, script: string) => {
    const bin = join(home, 'bin');
    fs.mkdirSync(bin, { recursive: true });
    const command = [process.execPath, ...MAIN].map((word) => `'${word}'`).join(' ');
    fs.writeFileSync(join(bin, 'slipway'), `#!/bin/sh\nexec ${command} "$@"\n`, { mode: 0o755 });
    fs.mkdirSync(join(env.SLIPWAY_HOME, 'clusters/prod'), { recursive: true });
    fs.writeFileSync(join(env.SLIPWAY_HOME, 'clusters/prod/state.json'), '{}');
    const result = spawnSync(shell, ['-c', script], { env: { ...env, PATH: `${bin}:${process.env['PATH']}` } });
    return result.stdout.toString().trim().split('\n');
  };

  test('completes in bash', () => {
    const script = `eval "$(slipway completion bash)"
      try() { COMP_WORDS=(slipway "$@"); COMP_CWORD=$#; _slipway; echo "\${COMPREPLY[*]}"; }
      try st; try -o json delete ''; try release b; try apply --re; try apply --release-source = u`;
    expect(inShell('bash', script)).toEqual([
      'stop start status state',
      'prod',
      'build',
      '--release-source',
      'upstream',
    ]);
  });

  test.runIf(findProgram('fish', process.env))('completes in fish', () => {
    expect(inShell('fish', `slipway completion fish | source; complete -C 'slipway delete '`)).toEqual(['prod']);
  });
});
