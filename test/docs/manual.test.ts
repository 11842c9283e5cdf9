import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import type { Command } from 'commander';
import { afterAll, describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { programFor } from '../../src/cli/run.ts';
import { TOOLS } from '../../src/compat/index.ts';
import { readConfig } from '../../src/server/config.ts';
import { parseSpec } from '../../src/spec/load.ts';
import { clusterSchema } from '../../src/spec/schema.ts';
import { fieldPaths } from '../../src/spec/shape.ts';
import { callsIn, captures, filesIn, PAGES } from './pages.ts';

const folder = fs.mkdtempSync(join(tmpdir(), 'slipway-manual-'));
afterAll(() => fs.rmSync(folder, { recursive: true }));

const files = ['src', 'assets', 'test', 'bench', 'scripts'].flatMap(filesIn);
const sources = files
  .filter((file) => /\.(ts|js|sh|yaml)$/.test(file) && !/^(src.*\.test\.ts$|test\/docs)/.test(file))
  .map((file) => fs.readFileSync(file, 'utf8'));
const upperCaseWords = new Set(sources.flatMap((text) => captures(text, /\b([A-Z][A-Z\d]*_[A-Z\d_]+)\b/g)));
const fields = new Set(fieldPaths(clusterSchema).map((path) => path.filter((step) => step !== 0).join('.')));

const quiet = (root: Command) => root.exitOverride().configureOutput({ writeOut() {}, writeErr() {} });
const programOf = (args: readonly string[]) => programFor(args, async () => undefined, quiet);
const flagsOf = ({ options }: Command) => ['--help', ...options.flatMap(({ short, long }) => [short, long])];
const flagsBelow = (command: Command): unknown[] => [...flagsOf(command), ...command.commands.flatMap(flagsBelow)];
const flagsIn = (text: string) => captures(text, /(?:^| )(--?[a-z][-a-z]*)(?=[ =]|$)/g);
const programs = await Promise.all(['', ...Object.keys(TOOLS)].map((word) => programOf([word])));
const allFlags = new Set(programs.flatMap(flagsBelow));

/** The pages for developers name the options of scripts and of Kubernetes too. */
const FOR_DEVELOPERS = /CONTRIBUTING|architecture|performance|testing/;
const isInSource = (flag: string) => {
  const pattern = new RegExp(`(--|['\\s])${flag.slice(2)}\\b`);
  return sources.some((text) => pattern.test(text));
};

/** Names that belong to other programs, or that the source puts together from parts. */
const UNSEEN = new Set([
  '--cloud-provider',
  '--password',
  '--patches',
  '--privileged',
  'CAP_SYS_ADMIN',
  'GITLAB_ACCESS_TOKEN',
  'HELM_REGISTRY_CONFIG',
  'REGISTRY_USERNAME',
]);

/** Running text may leave out a command's arguments, so only its words and flags are looked up. */
async function faultOfMention(mention: string): Promise<string | undefined> {
  const words = mention.split(' ').slice(1);
  let command = await programOf(words);
  const known = new Set(flagsOf(command));
  for (const word of words) {
    if (command.commands.length === 0 || !/^[a-z]/.test(word)) break;
    const next = command.commands.find((each) => [each.name(), ...each.aliases()].includes(word));
    if (!next) return `${mention}: no command ${word}`;
    command = next;
    for (const flag of flagsOf(command)) known.add(flag);
  }
  const unknown = flagsIn(mention).find((flag) => !known.has(flag));
  return unknown && `${mention}: no flag ${unknown}`;
}

/** A sample may be the `spec` alone, or a part of that or of a group. */
function completed(sample: any): object {
  if (sample.metadata) return sample;
  const spec =
    sample.spec ??
    (sample.machine && { provider: { vsphere: { server: 'vcenter.example.com' } }, controlPlane: sample }) ??
    (Array.isArray(sample) ? { addons: sample } : sample);
  return { apiVersion: 'slipway.dev/v1', kind: 'Cluster', metadata: { name: 'sample' }, spec };
}

describe.each(PAGES)('$path', ({ path, blocks, spans, links }) => {
  const samples = (...languages: string[]) =>
    blocks.filter((it) => languages.includes(it.language)).map((it) => it.text);

  test('links to files and headings that exist', () => {
    const broken = links.filter((link) => {
      const [file, anchor] = link.split('#');
      const target = file ? join(dirname(path), file) : path;
      return anchor ? !PAGES.find((page) => page.path === target)?.anchors.includes(anchor) : !fs.existsSync(target);
    });
    expect(broken).toEqual([]);
  });

  test('has commands that parse', async () => {
    const faults: (string | undefined)[] = [];
    for (const args of samples('sh', 'console').flatMap(callsIn)) {
      const parsing = (await programOf(args)).parseAsync(args, { from: 'user' });
      await parsing.catch((error) => error.exitCode === 0 || faults.push(`${args.join(' ')}: ${error.message}`));
    }
    for (const span of spans) if (span.startsWith('slipway ')) faults.push(await faultOfMention(span));
    expect(faults.filter(Boolean)).toEqual([]);
  });

  test('names flags, codes, variables, fields and files that exist', () => {
    const missing = (pattern: RegExp, exists: (name: string) => boolean) =>
      spans.flatMap((span) => captures(span, pattern)).filter((name) => !UNSEEN.has(name) && !exists(name));
    expect([
      ...missing(
        /^(--[a-z][-a-z]*)(?:[ =]|$)/g,
        (flag) => allFlags.has(flag) || (FOR_DEVELOPERS.test(path) && isInSource(flag)),
      ),
      ...missing(/^\$?([A-Z][A-Z\d]*_[A-Z\d_]+)$/g, (word) => upperCaseWords.has(word)),
      ...missing(/^(spec(?:\.\w+)+)(?::|$)/g, (field) => fields.has(field)),
      ...missing(/^((?:src|test|assets|bench|scripts|examples|docs)\/[-a-z\d./]+)$/g, fs.existsSync),
      ...missing(/^([-\w/]+\.ts)$/g, (name) => files.some((file) => `/${file}`.endsWith(`/${name}`))),
    ]).toEqual([]);
  });

  test.each(samples('yaml'))('has a valid YAML sample, number %#', async (text) => {
    const sample = parse(text);
    const file = join(folder, 'server.yaml');
    if (sample.tenants) fs.writeFileSync(file, text);
    const read = async () => (sample.tenants ? readConfig(file) : parseSpec(stringify(completed(sample)), path));
    await expect(read()).resolves.toBeDefined();
  });
});

test('the README leads to every page', () => {
  const reached = new Set(['README.md']);
  for (const path of reached)
    for (const link of PAGES.find((page) => page.path === path)?.links ?? [])
      reached.add(join(dirname(path), link.split('#')[0]!));
  expect(PAGES.map(({ path }) => path).filter((path) => !reached.has(path))).toEqual([]);
});

test('calls are found behind variables, aliases and line breaks, and a wrong one is told', async () => {
  const script = `alias k='slipway kubeone'\nk apply -m a # -x\nA=b slipway list \\\n -o json | jq\nT=$(slipway serve)`;
  expect(callsIn(script)).toEqual([['kubeone', 'apply', '-m', 'a'], ['list', '-o', 'json'], ['serve']]);
  expect(await faultOfMention('slipway certs rotate')).toContain('no command rotate');
  expect(await faultOfMention('slipway list --all')).toContain('no flag --all');
});
