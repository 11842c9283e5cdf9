// Fails if a package is declared and not used, or used and not declared, or if the lock file names a registry.
import { readdirSync, readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { join } from 'node:path';
import ts from 'typescript';

const read = (path: string) => JSON.parse(readFileSync(path, 'utf8'));
const { dependencies, devDependencies, scripts } = read('package.json');
const { packages } = read('package-lock.json');

/** Not imported. They are named so that fastify and vitest get versions of them that run on Node 20. */
const PINNED = ['light-my-request', 'vite'];

const importsOf = (file: string) =>
  ts
    .preProcessFile(readFileSync(file, 'utf8'))
    .importedFiles.filter(({ fileName }) => !fileName.startsWith('.') && !isBuiltin(fileName))
    .map(({ fileName }) => ({ file, name: /^(@[^/]+\/)?[^/]+/.exec(fileName)![0] }));

const imports = ['src', 'test', 'bench', 'scripts', 'bin']
  .flatMap((folder) => readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((name) => join(folder, name)))
  .filter((file) => /\.[cm]?[jt]s$/.test(file))
  .flatMap(importsOf);
const ships = (file: string) => /^(src|bin)\//.test(file) && !file.endsWith('.test.ts');
const commands = new Set(Object.values(scripts).join(' ').split(' '));

const isUsed = (name: string): boolean =>
  imports.some((each) => each.name === name) ||
  Object.keys(packages[`node_modules/${name}`]?.bin ?? {}).some((command) => commands.has(command)) ||
  (name.startsWith('@types/') && (name === '@types/node' || isUsed(name.slice('@types/'.length))));

const problems = [
  ...imports
    .filter(({ file, name }) => !(name in dependencies) && (ships(file) || !(name in devDependencies)))
    .map(({ file, name }) => `${file} imports ${name}, which is not among the dependencies.`),
  ...Object.keys(dependencies)
    .filter((name) => !PINNED.includes(name))
    .filter((name) => !imports.some((each) => each.name === name && ships(each.file)))
    .map((name) => `The dependency ${name} is not imported by the product.`),
  ...Object.keys(devDependencies)
    .filter((name) => !isUsed(name) && !PINNED.includes(name))
    .map((name) => `The development dependency ${name} is not used.`),
  ...Object.keys(packages)
    .filter((path) => packages[path].resolved)
    .map((path) => `package-lock.json says where ${path} was downloaded. Write it with the project's .npmrc.`),
];
for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
