import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { CACHE, Cli, launch, type Running } from './cli.ts';

const ROOT = join(CACHE, 'test-package');
export const TARBALL = join(ROOT, 'slipway.tgz');
const REPOSITORY = join(ROOT, 'repository');
/** Put into dist/ before packing, as an earlier build might have. */
export const STALE = 'dist/chunks/stale.js';

export interface Installation {
  readonly from: 'tarball' | 'git';
  readonly node: number;
  readonly global: boolean;
}

export const OWN_NODE: Installation = { from: 'tarball', node: parseInt(process.versions.node), global: false };
/** Each source meets each Node.js, and each of the four is installed both into a project and globally. */
export const INSTALLATIONS: Installation[] = [
  { from: 'tarball', node: 20, global: false },
  { from: 'tarball', node: 24, global: true },
  { from: 'git', node: 20, global: true },
  { from: 'git', node: 24, global: false },
];

export const folderOf = ({ from, node, global }: Installation) =>
  join(ROOT, `${from} ${node} ${global ? 'global' : 'project'}`);
export const packageOf = (way: Installation) => join(folderOf(way), way.global ? 'lib' : '', 'node_modules/slipway');

export const nodeOf = ({ node }: Installation) =>
  node === OWN_NODE.node ? process.execPath : join(CACHE, `test-node-${node}`, 'bin/node');
const pathOf = (way: Installation) => dirname(nodeOf(way)) + delimiter + process.env.PATH;

/** Without the settings that `npm run` hands down, and without the checkout's tools. */
function run(cwd: string, [program, ...args]: string[], path = process.env.PATH!): string {
  const outer = Object.entries(process.env).filter(([name]) => !/^npm_(?!config_(registry|cache)$)/.test(name));
  const PATH = path.split(delimiter).filter((folder) => !folder.includes('node_modules'));
  const env = { ...Object.fromEntries(outer), PATH: PATH.join(delimiter) };
  return execFileSync(program!, args, { cwd, env, encoding: 'utf8', stdio: 'pipe', maxBuffer: 2 ** 26 });
}

function pack(): void {
  fs.mkdirSync(dirname(STALE), { recursive: true });
  fs.writeFileSync(STALE, '');
  const name = run('.', ['npm', 'pack', '--silent', '--pack-destination', ROOT]).trim();
  fs.renameSync(join(ROOT, name), TARBALL);
}

/** A repository of the files as they are now, committed or not. */
function commit(): void {
  const files = run('.', ['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard']).split('\0');
  for (const file of files) if (file && fs.existsSync(file)) fs.cpSync(file, join(REPOSITORY, file));
  const git = ['git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgsign=false'];
  for (const args of [['init'], ['add', '--all'], ['commit', '--message=test']]) run(REPOSITORY, [...git, ...args]);
}

function install(way: Installation): void {
  if (!fs.existsSync(nodeOf(way))) {
    const place = ['--root-prefix', join(ROOT, 'mamba'), '--prefix', join(nodeOf(way), '../..')];
    const wanted = ['--override-channels', '--channel', 'conda-forge', `nodejs=${way.node}`];
    run(ROOT, ['micromamba', 'create', '--yes', ...place, ...wanted]);
  }
  const folder = folderOf(way);
  console.error(`Installing into ${folder}`);
  fs.mkdirSync(folder);
  if (!way.global) fs.writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  const source = way.from === 'git' ? `git+${pathToFileURL(REPOSITORY)}` : TARBALL;
  const flags = ['--no-audit', '--no-fund', '--engine-strict', ...(way.global ? ['--global', '--prefix', folder] : [])];
  run(folder, ['npm', 'install', ...flags, source], pathOf(way));
}

let isPacked = false;

/** Installs the checkout as a user would, outside it. Nothing of an earlier run is used. */
export function preparePackage(ways: readonly Installation[]): void {
  if (!isPacked) {
    fs.rmSync(ROOT, { recursive: true, force: true });
    fs.mkdirSync(ROOT, { recursive: true });
    pack();
    isPacked = true;
  }
  if (ways.some(({ from }) => from === 'git') && !fs.existsSync(REPOSITORY)) commit();
  for (const way of ways) if (!fs.existsSync(folderOf(way))) install(way);
}

/** The `slipway` that npm has linked, started as a shell would start it. */
export class InstalledCli extends Cli {
  readonly #way: Installation;

  constructor(way: Installation) {
    super({ PATH: pathOf(way) });
    this.#way = way;
  }

  override start(...args: string[]): Running {
    const bin = join(folderOf(this.#way), this.#way.global ? 'bin' : 'node_modules/.bin', 'slipway');
    return launch(bin, args, this.env);
  }
}

/** A script that loads every part of the package in `folder`, and with them the libraries, and prints their number. */
export const loadingAll = (folder: string) => `(async () => {
  const chunks = ${JSON.stringify(`${folder}/dist/chunks/`)};
  const names = require('node:fs').readdirSync(chunks);
  for (const name of names) await import(require('node:url').pathToFileURL(chunks + name));
  const { dependencies } = require(chunks + '../../package.json');
  for (const name of Object.keys(dependencies)) require('node:module').createRequire(chunks)(name);
  console.log(names.length);
})()`;
