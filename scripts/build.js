// Builds dist/. It is plain JavaScript, since npm also runs it to install Slipway from git.
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { build } from 'esbuild';

process.chdir(resolve(import.meta.dirname, '..'));
const manifestOf = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

/** Every command loads these. As 180 separate files they take longer than all the rest of `validate`. */
const INLINED = ['commander', 'yaml', 'zod'];

/** Of inlined CommonJS, `import()` would give only a default export, and only in the built program. */
const staticOnly = {
  name: 'static-only',
  setup: ({ onResolve }) =>
    onResolve({ filter: new RegExp(`^(${INLINED.join('|')})$`) }, ({ kind, path }) =>
      kind === 'dynamic-import' ? { errors: [{ text: `Import "${path}" at the top of the file.` }] } : undefined,
    ),
};

const common = { bundle: true, format: 'esm', write: false, logLevel: 'warning' };
const results = await Promise.all([
  build({
    ...common,
    entryPoints: ['src/cli/main.ts', 'src/index.ts'],
    outdir: 'dist',
    platform: 'node',
    target: 'node20.19',
    // A command still loads only what it uses. The chunks lie as deep as `packagePath` expects.
    splitting: true,
    chunkNames: 'chunks/[name]-[hash]',
    external: Object.keys(manifestOf('.').dependencies).filter((name) => !INLINED.includes(name)),
    plugins: [staticOnly],
    // The inlined CommonJS asks for nothing but Node's own modules.
    banner: { js: 'const require = process.getBuiltinModule;' },
  }),
  build({ ...common, entryPoints: ['src/console/main.ts'], outdir: 'dist/console', target: 'es2023' }),
]).catch(() => process.exit(1));

const licences = INLINED.map((name) => `node_modules/${name}`).map((folder) => {
  const { name, version } = manifestOf(folder);
  return `${name} ${version}\n\n${readFileSync(join(folder, 'LICENSE'), 'utf8')}`;
});
const files = new Map([
  ...results.flatMap(({ outputFiles }) => outputFiles.map(({ path, text }) => [path, text])),
  [resolve('dist/LICENSES.txt'), `These libraries are part of the files in this folder.\n\n${licences.join('\n\n')}`],
]);

// What has not changed is left alone, since a command that is running may yet load it.
mkdirSync('dist', { recursive: true });
for (const entry of readdirSync('dist', { recursive: true, withFileTypes: true })) {
  if (entry.isDirectory()) continue;
  const path = resolve(entry.parentPath, entry.name);
  if (files.get(path) === readFileSync(path, 'utf8')) files.delete(path);
  else rmSync(path);
}
for (const [path, text] of files) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}
