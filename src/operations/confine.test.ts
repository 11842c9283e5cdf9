import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, expect, test, vi } from 'vitest';
import { storedAddons } from '../addons/stored.ts';
import { toolsFor } from '../addons/tools.ts';
import { createContext } from '../cli/context.ts';
import { credentialOf } from '../providers/azure/login.ts';
import { readCloud } from '../providers/openstack/clouds-file.ts';
import { clusterSchema } from '../spec/schema.ts';
import { fieldPaths } from '../spec/shape.ts';
import { allowedPath, isInside, ownVariable } from '../util/confined.ts';
import { run } from '../util/process.ts';
import { confine, type Confinement, confinementFindings, loadConfined, REMOTE_PROVIDERS } from './confine.ts';
import { referencesOf } from './redaction.ts';
import { readSecret } from './secrets.ts';

// The real one would ask this computer's metadata service.
vi.mock('@azure/identity', () => ({ DefaultAzureCredential: vi.fn() }));

const root = mkdtempSync(join(tmpdir(), 'slipway-test-'));
const folder = join(root, 'own');
mkdirSync(folder);
afterAll(() => rmSync(root, { recursive: true }));

const confinement: Confinement = {
  folders: [folder],
  providers: REMOTE_PROVIDERS,
  mirrors: ['https://mirror.example.com', 'https://store.example.com/vetted/'],
  variables: {},
};
const outer = createContext({
  env: {
    HOME: root,
    PATH: join(root, 'bin'),
    SERVER_SECRET: 'hidden',
    SSH_AUTH_SOCK: join(root, 'agent'),
    https_proxy: 'http://user:hidden@proxy.example.com',
  },
});
const envOf = (variables: Record<string, string> = {}) => confine(outer, { ...confinement, variables }).env;

function refusedIn(spec: object): string[] {
  const cluster = { metadata: { name: 'shop' }, spec: { provider: { ssh: {} }, ...spec } } as any;
  const loaded = { cluster, warnings: [], directory: folder, locate: () => ({ file: 'cluster.yaml' }) };
  return confinementFindings(loaded, confinement).map(({ message }) => message.split(' ')[0]!);
}

test('every field of the schema that names a file is held to the folders', () => {
  const fields = fieldPaths(clusterSchema).filter(
    (path) => /file$|csv$/i.test(String(path.at(-1))) || path.join().endsWith('files,0,source'),
  );
  expect(fields.length).toBeGreaterThan(50);
  for (const path of fields) {
    const withValue = (value: string) =>
      path.slice(1).reduceRight<any>((inner, key) => (typeof key === 'number' ? [inner] : { [key]: inner }), value);
    const ofField = (value: string) => refusedIn(withValue(value)).filter((field) => field.endsWith(`.${path.at(-1)}`));
    for (const value of [join(root, 'key'), '../key', 'a/../../own-too/key', '~/key'])
      expect(ofField(value), path.join('.')).toHaveLength(1);
    expect(ofField('keys/key'), path.join('.')).toHaveLength(path.at(-1) === 'configFile' ? 1 : 0);
  }
});

test.each<[string, object]>([
  ['spec.provider.local', { provider: {} }],
  ['spec.provider.metal', { provider: { metal: {} } }],
  ['spec.addons[0].manifest', { addons: [{ manifest: '..' }] }],
  ['spec.addons[0].chart', { addons: [{ chart: `file://${root}` }] }],
  ['spec.addons[0].repository', { addons: [{ chart: 'a', repository: `file://${root}` }] }],
  ['spec.addons[0].kustomize', { addons: [{ kustomize: 'base' }] }],
  ['spec.addons[0].valuesFiles[0]', { addons: [{ valuesFiles: ['../values.yaml'] }] }],
  [
    'spec.addons[0].template.secretParams.labels.file',
    { addons: [{ template: { secretParams: { labels: { file: '../key' } } } }] },
  ],
  ['spec.controlPlane.files[0].secret.env', { controlPlane: { files: [{ secret: { env: 'https_proxy' } }] } }],
  ['spec.controlPlane.machine.image', { controlPlane: { machine: { image: `FILE://${root}/disk` } } }],
  ['spec.workers[0].machine.mounts[0].hostPath', { workers: [{ machine: { mounts: [{ hostPath: 'data' }] } }] }],
  [
    'spec.release.mirrors.helm',
    {
      release: {
        mirrors: { helm: 'https://mirror.example.com.example.org', github: 'https://mirror.example.com/github' },
      },
    },
  ],
  ['spec.registry.mirrors[0].url', { registry: { mirrors: [{ url: 'https://registry.example.org' }] } }],
  ['spec.proxy.https', { proxy: { https: 'http://proxy.example.org' } }],
  ['spec.backups.to', { backups: { to: root } }],
  ['spec.gitops.repository', { gitops: { repository: 'ssh://git@git.example.com/fleet' } }],
  ['spec.gitops.path', { gitops: { path: 'a/../../b' } }],
])('%s is refused', (field, spec) => {
  expect(refusedIn(spec)).toEqual([field]);
});

test('a mirror that is allowed with a path does not open the rest of its server', () => {
  const refused = (path: string) => refusedIn({ release: { mirrors: { helm: `https://store.example.com${path}` } } });
  for (const path of ['/vetted', '/vetted/', '/vetted/helm']) expect(refused(path), path).toEqual([]);
  for (const path of ['', '/mine', '/vetted-too', '/vetted/../mine', '/vetted/..%2Fmine', '/vetted/..;/mine'])
    expect(refused(path), path).toEqual(['spec.release.mirrors.helm']);
});

test('paths and commands on the machines are free', () => {
  const controlPlane = {
    labels: { file: '/a' },
    kubelet: { config: { tlsCertFile: '/a' } },
    files: [{ path: '/etc/motd' }],
    commands: { before: ['id'] },
  };
  expect(
    refusedIn({
      controlPlane,
      kubernetes: { apiServer: { extraVolumes: [{ hostPath: '/a' }] } },
      addons: [{ values: { keyFile: '/a' } }],
    }),
  ).toEqual([]);
});

test('a path is inside only if its steps end there', () => {
  const steps = fc.array(fc.constantFrom('..', '.', '', 'own', 'own-too', '..own'), { maxLength: 8 });
  const property = fc.property(steps, (path) => {
    const end = path.reduce(
      (at, step) => (step === '..' ? at.slice(0, -1) : /^\.?$/.test(step) ? at : [...at, step]),
      ['own'],
    );
    expect(isInside(['/own'], `/own/${path.join('/')}`)).toBe(end[0] === 'own');
  });
  fc.assert(property, { seed: 11 });
});

test("the environment has the author's variables, which no program gets, and none of this computer's credentials", async () => {
  const env = envOf({
    PASSWORD: 'own',
    PATH: folder,
    HOME: folder,
    SLIPWAY_CONFINED: '',
    OS_CACERT: 'ca.pem',
    OS_KEY: '../key',
  });
  expect(Object.keys(env).toSorted()).toEqual([
    'HOME',
    'OS_CACERT',
    'PASSWORD',
    'PATH',
    'SLIPWAY_CONFINED',
    'https_proxy',
  ]);
  expect(env).toMatchObject({
    PATH: outer.env.PATH,
    OS_CACERT: join(folder, 'ca.pem'),
    HOME: join(outer.cacheDirectory, 'empty-home'),
  });
  expect(['PASSWORD', 'https_proxy'].map((name) => ownVariable(env, name))).toEqual(['own', undefined]);
  const { stdout } = await run(process.execPath, ['-p', 'Object.keys(process.env).join()'], { env });
  expect(stdout).toMatch(/PATH/);
  expect(stdout).not.toMatch(/PASSWORD/);
  expect(() => allowedPath(env, join(root, 'key'))).toThrow(/not one of the files/);
});

test("a stored reference cannot name one of this computer's variables either", async () => {
  await expect(readSecret({ env: 'PASSWORD' }, envOf({ PASSWORD: 'own' }))).resolves.toBe('own');
  await expect(readSecret({ env: 'https_proxy' }, envOf())).rejects.toMatchObject({ code: 'CREDENTIAL_MISSING' });
});

test('what only looks like a reference is not read for redaction', () => {
  const [own, other] = [{ file: join(folder, 'password') }, { file: join(root, 'key') }];
  const spec = {
    proxy: { password: own },
    controlPlane: { labels: other },
    addons: [{ values: other, secretValues: { '/a': { file: 'package.json' } } }],
  } as any;
  expect(referencesOf(spec, envOf())).toEqual([own]);
  expect(referencesOf(spec, outer.env)).toHaveLength(4);
});

test("Helm reads a confined chart's schema neither to render nor to install it", async () => {
  mkdirSync(join(root, 'bin'));
  writeFileSync(join(root, 'bin/helm'), '#!/bin/sh\necho "$@"\n', { mode: 0o755 });
  const release = { source: 'upstream', version: '1.34.3', architecture: 'amd64', nodeBase: false } as const;
  const task = { signal: new AbortController().signal } as any;
  const argsOf = async (env: typeof outer.env, verb: string) =>
    (await toolsFor({ ...outer, env }, release).run('helm', [verb], root, task)).stdout.trim();
  for (const verb of ['template', 'upgrade']) {
    expect(await argsOf(envOf(), verb)).toBe(`${verb} --skip-schema-validation`);
    expect(await argsOf(outer.env, verb)).toBe(verb);
  }
});

test("a stored add-on's name cannot be a flag", () => {
  const isTaken = (name: string) =>
    storedAddons.safeParse({ wanted: [], installed: [{ name, dependsOn: [], objects: [], former: [] }] }).success;
  expect(['web', '--debug'].map(isTaken)).toEqual([true, false]);
});

test("Azure's ambient identity is not lent", async () => {
  const open = (env: object) => credentialOf({ env } as any, { spec: {}, cloud: {} } as any, {} as any);
  await expect(open({})).resolves.toBeDefined();
  await expect(open(envOf())).rejects.toMatchObject({ code: 'CREDENTIAL_MISSING' });
});

test("OpenStack's files are looked for only in the folders", async () => {
  mkdirSync(join(root, 'openstack'));
  writeFileSync(join(root, 'openstack/secure.yaml'), 'clouds: {site: {auth: {password: hidden}}}');
  writeFileSync(join(folder, 'clouds.yaml'), 'clouds: {site: {auth: {username: own}}}');
  const read = (env: object) => readCloud('site', join(folder, 'clouds.yaml'), { ...env, XDG_CONFIG_HOME: root });
  expect(await read({})).toEqual({ username: 'own', password: 'hidden' });
  expect(await read(envOf())).toEqual({ username: 'own' });
});

test("another tool's file has no further file read from outside", async () => {
  const load = (values: string, folders: string[]) => {
    const bytes = JSON.stringify({
      apiVersion: 'kubeone.k8c.io/v1beta2',
      kind: 'KubeOneCluster',
      name: 'shop',
      versions: { kubernetes: '1.34.3' },
      cloudProvider: { none: {} },
      controlPlane: { hosts: [{ publicAddress: '192.0.2.1', privateAddress: '192.0.2.1', sshUsername: 'root' }] },
      helmReleases: [
        {
          releaseName: 'app',
          chart: 'app',
          repoURL: 'https://charts.example.com',
          namespace: 'app',
          values: [{ valuesFile: values }, { inline: { a: 1 } }, { valuesFile: values }],
        },
      ],
    });
    return loadConfined({ file: join(folder, 'kubeone.yaml'), bytes }, { ...confinement, folders });
  };
  writeFileSync(join(root, 'values.yaml'), 'colour: hidden');
  await expect(load('../values.yaml', [root])).resolves.toMatchObject({ format: 'kubeone' });
  const refusal = await load('../values.yaml', [folder]).then(
    () => undefined,
    (error) => error,
  );
  expect(refusal).toMatchObject({ badInput: true });
  expect(JSON.stringify(refusal)).not.toContain('hidden');
});
