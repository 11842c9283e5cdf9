import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { freePort } from '../../bed/api-server.ts';
import { launch, succeeding } from '../../bed/cli.ts';
import { folderOf, InstalledCli, loadingAll, OWN_NODE, packageOf, STALE, TARBALL } from '../../bed/package.ts';

const cli = new InstalledCli(OWN_NODE);
const [project, installed] = [folderOf(OWN_NODE), packageOf(OWN_NODE)];
const linesOf = (program: string, ...args: string[]) => execFileSync(program, args).toString().trim().split('\n');
const node = (...args: string[]) => succeeding(launch(process.execPath, args, cli.env).done);
afterAll(() => fs.rmSync(cli.directory, { recursive: true, force: true }));

test('the tarball holds what the product reads, and nothing else', () => {
  const files = linesOf('tar', '-tzf', TARBALL).map((path) => path.replace('package/', ''));
  const built = files.filter((file) => file.startsWith('dist/'));
  const given = linesOf('find', 'assets', 'bin', 'docs', 'examples', 'schema', '-type', 'f');
  expect(files.toSorted()).toEqual([...built, ...given, 'LICENSE', 'README.md', 'package.json'].toSorted());
  expect(built).not.toContain(STALE);
  expect(built.filter((file) => /\.test\./.test(file) || !/\.(js|d\.ts)$/.test(file))).toEqual(['dist/LICENSES.txt']);
  const holding = (text: string) => built.filter((file) => fs.readFileSync(join(installed, file)).includes(text));
  expect([holding('sourceMappingURL'), holding(resolve('src'))]).toEqual([[], []]);
  // A single `import { z }` brings in all of zod's languages, and every command would start with them.
  expect([holding('zod/v4/locales/en.js').length, holding('zod/v4/locales/fr.js')]).toEqual([1, []]);
});

test('the command writes and checks a starter for each provider', async () => {
  expect((await cli.ok('--version')).stdout.trim()).toBe(JSON.parse(fs.readFileSync('package.json', 'utf8')).version);
  for (const provider of ['local', 'ssh', 'vsphere', 'cloud-director', 'metal', 'openstack', 'azure']) {
    const file = join(cli.directory, `${provider}.yaml`);
    await cli.ok('init', 'prod', '--provider', provider, '-f', file);
    expect((await cli.ok('validate', '-f', file, '-o', 'json')).json).toMatchObject({ ok: true, name: 'prod' });
  }
});

test('the library imports, runs and has types', async () => {
  const source = `import * as slipway from 'slipway';
    import type { Diagnosis, LoadedSpec } from 'slipway';
    import schema from 'slipway/schema.json' with { type: 'json' };
    const spec: LoadedSpec = await slipway.loadSpec(${JSON.stringify(join(installed, 'examples/local-ha.yaml'))});
    const found: Diagnosis = await slipway.doctor({ from: ${JSON.stringify(resolve('test/fixtures/formats/support-bundle-1.tar.gz'))} });
    // @ts-expect-error
    const name: number = spec.cluster.metadata.name;
    // @ts-expect-error
    void (() => slipway.apply({ spec: 'cluster.yaml' }));
    console.log(JSON.stringify([Object.keys(slipway), name, typeof found.healthy, schema.title]));`;
  const compilerOptions = { strict: true, module: 'nodenext', target: 'es2023', lib: ['es2023'], types: ['node'] };
  fs.writeFileSync(join(project, 'use.ts'), source);
  fs.writeFileSync(join(project, 'tsconfig.json'), JSON.stringify({ compilerOptions, files: ['use.ts'] }));
  await node('node_modules/typescript/bin/tsc', '--project', project);
  expect((await node(join(project, 'use.js'))).json).toEqual([
    ['apply', 'doctor', 'loadSpec', 'plan', 'verify'],
    'ha',
    'boolean',
    'Slipway cluster',
  ]);
});

test('the server has its console', async () => {
  const port = await freePort();
  const server = cli.start('serve', '--port', `${port}`);
  const text = (path: string) =>
    fetch(`http://127.0.0.1:${port}${path}`).then(
      (reply) => (reply.ok ? reply.text() : `status ${reply.status}`),
      String,
    );
  try {
    await expect.poll(() => text('/'), { timeout: 60_000 }).toContain('/console/main.js');
    expect(await text('/console/main.js')).toContain('document.createElement');
  } finally {
    server.child.kill();
    await server.done;
  }
});

test("the controller's image holds all that the package loads", async () => {
  const [archive, root] = [join(cli.directory, 'image.tar'), join(cli.directory, 'root')];
  const { digest } = (await cli.ok('manager', 'image', archive, '-o', 'json')).json;
  const blob = (name: string) => join(cli.directory, 'blobs', name.replace(':', '/'));
  execFileSync('tar', ['-xf', archive, '-C', cli.directory]);
  fs.mkdirSync(join(root, 'proc'), { recursive: true });
  const { layers } = JSON.parse(fs.readFileSync(blob(digest), 'utf8'));
  for (const layer of layers) execFileSync('tar', ['-xf', blob(layer.digest), '-C', root]);
  const inside = ['--mount', '--pid', '--fork', `--root=${root}`, '--mount-proc', process.execPath];
  const { stdout } = await succeeding(launch('unshare', [...inside, '-e', loadingAll('/opt/slipway')], cli.env).done);
  expect(Number(stdout)).toBe(fs.readdirSync(join(installed, 'dist/chunks')).length);
});
