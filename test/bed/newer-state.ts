import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { Command } from 'commander';
import { expect } from 'vitest';
import { createProgram } from '../../src/cli/program.ts';
import { openSession, runCli } from '../../src/cli/run.ts';
import type { Format } from '../../src/state/format.ts';
import { RECORD_FORMAT } from '../../src/state/record.ts';
import type { Store } from '../../src/state/store.ts';
import { sample } from '../fixtures/formats/sample.ts';

/** The format of a later Slipway. */
export const NEWER: Format<unknown> = { version: RECORD_FORMAT.version + 1, parse: (value) => value };

/** Stores the cluster `sample` as a later Slipway would. But for its version, this one could use it. */
export async function storeNewerState(store: Store<unknown>): Promise<void> {
  const { state } = JSON.parse(readFileSync(sample('state-1.json'), 'utf8'));
  const lock = await store.lock('sample', 'apply');
  await lock.write({ ...state, cluster: { metadata: { name: 'sample' } }, machines: [] }, undefined);
  await lock.release();
}

const WITHOUT_STATE = /^(init|validate|convert|completion|__complete|release|state new-key|manager image)\b/;
/** They run the operations of the others. Of the other tools' words, a few are tried. */
const FRONT_ENDS = /^(serve|manager run|eksa|clusterctl|kubeone|cse)$/;

/** `DIR` stands for a folder of the test. */
const COMMANDS = ['plan', 'apply', 'stop', 'start', 'status', 'verify', 'kubeconfig', 'doctor', 'adopt', 'delete']
  .concat('certs check', 'certs renew', 'rotate ssh-key', 'rotate credentials', 'rotate encryption-key')
  .concat('state unlock', 'manager install', 'cse cluster info', 'cse cluster delete', 'eksa delete cluster')
  .map((command) => `${command} sample`)
  .concat(
    ...['plan', 'apply', 'adopt'].map((command) => `${command} -f DIR/cluster.yaml`),
    ...['reboot', 'replace', 'patch'].map((action) => `machine ${action} sample --all`),
    'apply',
    'install DIR/manifest.yaml sample',
    'kubeconfig sample --merge DIR/merged',
    'exec sample cp-1 -- true',
    'support-bundle sample --out DIR/bundle.tar.gz',
    'backup sample --to DIR/backups',
    `restore sample --from ${sample('backup-1.tar.gz.age')} --key ${sample('backup-1.key')}`,
    'move sample --here',
    'state move sample --to DIR/elsewhere',
  );

const leavesOf = (command: Command, path: string[] = []): string[] =>
  command.commands.length > 0
    ? command.commands.flatMap((each) => leavesOf(each, [...path, each.name()]))
    : [path.join(' ')];

async function slipway(args: string[], env: NodeJS.ProcessEnv) {
  const output = new PassThrough();
  const terminal = { stdin: Readable.from([]), stdout: output, stderr: output, env };
  const printed = text(output);
  const code = await runCli(openSession(args, terminal, new AbortController().signal));
  output.end();
  return { code, printed: await printed };
}

/** Runs every command on `sample`, with no program on the PATH. `contents` gives all that the store holds of it. */
export async function expectAllToRefuse(
  env: NodeJS.ProcessEnv & { HOME: string },
  contents: () => unknown,
  { except = /^$/ } = {},
): Promise<void> {
  const untried = leavesOf(createProgram(async () => undefined)).filter(
    (leaf) => !WITHOUT_STATE.test(leaf) && !FRONT_ENDS.test(leaf) && !COMMANDS.some((line) => line.startsWith(leaf)),
  );
  expect(untried).toEqual(['list']);
  writeFileSync(join(env.HOME, 'cluster.yaml'), 'metadata: {name: sample}');
  writeFileSync(join(env.HOME, 'manifest.yaml'), '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}');
  const before = await contents();
  const refusal = `has format ${NEWER.version}, and this Slipway reads format ${RECORD_FORMAT.version}`;
  for (const line of COMMANDS.filter((each) => !except.test(each))) {
    const args = line.split(' ').map((word) => word.replace(/^DIR/, env.HOME));
    const result = await slipway(args, { ...env, PATH: env.HOME });
    expect.soft(result, line).toEqual({ code: 1, printed: expect.stringContaining(refusal) });
  }
  const { printed } = await slipway(['list'], env);
  expect([printed.includes(refusal), printed]).toEqual([true, expect.stringMatching(/sample .*unreadable/)]);
  expect(await contents()).toEqual(before);
}
