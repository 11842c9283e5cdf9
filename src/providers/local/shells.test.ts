import { type ChildProcess, spawn } from 'node:child_process';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { Shells } from './shells.ts';

const { signal } = new AbortController();

function shellsOf(...args: string[]) {
  const opened: ChildProcess[] = [];
  const shells = new Shells(() => {
    const child = spawn('sh', args);
    opened.push(child);
    return child;
  });
  onTestFinished(() => opened.forEach((child) => child.kill('SIGKILL')));
  return { shells, opened, script: (text: string, until = signal) => shells.run(['sh', '-s'], text, until) };
}

test('any input and any argument come back as they were, all through one shell', async () => {
  const { shells, opened } = shellsOf();
  const pieces = fc.constantFrom("'", '"', '\\', '\n', '\r', '$(x)', '`', '%s', '-n', ' ', 'é', '\u0081', '😀', 'a');
  const text = fc.string({ unit: pieces });
  const echoes = async (input: string, argument: string, exitCode: number) => {
    expect(
      await shells.run(['sh', '-c', `cat; printf %s "$1" >&2; exit ${exitCode}`, 'sh', argument], input, signal),
    ).toEqual({
      exitCode,
      stdout: input,
      stderr: argument,
    });
  };
  await fc.assert(fc.asyncProperty(text, text, fc.nat(255), echoes), { seed: 12, numRuns: 40 });
  await echoes('long line '.repeat(200_000), '', 0);
  expect(opened).toHaveLength(1);
});

test('commands run side by side, and a builtin cannot end the shell', async () => {
  const { shells, script, opened } = shellsOf();
  const results = await Promise.all([script('echo a'), script('echo b')]);
  expect(results.map(({ stdout }) => stdout)).toEqual(['a\n', 'b\n']);
  expect(await shells.run(['exit'], '', signal)).toMatchObject({ exitCode: 127 });
  expect(opened).toHaveLength(2);
});

test('what a command leaves running holds nothing up, and reaches no later result', async () => {
  const { script } = shellsOf();
  expect(await script('(while sleep 0.05; do echo stray; echo stray >&2; done) &')).toMatchObject({ exitCode: 0 });
  expect(await script('sleep 0.3; echo own')).toEqual({ exitCode: 0, stdout: 'own\n', stderr: '' });
});

test.each(['SIGKILL', 'SIGSTOP'] as const)('an idle shell that got %s is not given a command', async (fault) => {
  const { script, opened } = shellsOf();
  await script('true');
  opened[0]!.kill(fault);
  expect(await script('echo again')).toMatchObject({ exitCode: 0, stdout: 'again\n' });
  expect(opened).toHaveLength(2);
});

test("an engine's refusal is the result, and a shell that ends early never counts as a success", async () => {
  const refusal = await shellsOf('-c', 'echo no container >&2; exit 125').script('true');
  expect(refusal).toEqual({ exitCode: 125, stdout: '', stderr: 'no container\n' });
  expect((await shellsOf('-c', 'exit 0').script('true')).exitCode).not.toBe(0);
});

test('an abort ends the wait, and its shell is not used again', async () => {
  const { script } = shellsOf();
  await expect(script('sleep 2; echo late', AbortSignal.timeout(50))).rejects.toThrow(/timeout|timed out/);
  expect((await script('echo next')).stdout).toBe('next\n');
});
