import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { CAPI_CORPUS, metadataOf, writeRelease } from '../../../test/bed/capi.ts';
import { FakeGitHub } from '../../../test/bed/github.ts';
import { openSession, runCli } from '../../cli/run.ts';

const TEMPLATE = `apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: \${CLUSTER_NAME}
spec:
  region: \${REGION}
  size: \${SIZE:=small}
  replicas: [\${CONTROL_PLANE_MACHINE_COUNT}, \${WORKER_MACHINE_COUNT}]
  version: \${KUBERNETES_VERSION}
  mode: '0644'
  enabled: 'on'
`;
const TOPOLOGY = `${TEMPLATE}  topology: {classRef: {name: standard}}\n`;
const CLASS =
  '{apiVersion: cluster.x-k8s.io/v1beta2, kind: ClusterClass, metadata: {name: standard}, spec: {zone: "${ZONE}"}}';
const COMPONENTS = `{apiVersion: v1, kind: Namespace, metadata: {name: own}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: manager, namespace: own}, spec: {template: {spec: {containers: [{image: "example.com/team/manager:v1", args: ["\${LEVEL:=2}"]}]}}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: b}, subjects: [{name: m, namespace: own}, {name: group}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: w, annotations: {cert-manager.io/inject-ca-from: own/serving}}
webhooks: [{clientConfig: {service: {name: hook, namespace: own}}}]
---
{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: serving, namespace: own}, spec: {dnsNames: [hook.own.svc]}}
`;
const files = (contracts: Record<string, string>) => ({
  'metadata.yaml': metadataOf(contracts),
  'infrastructure-components.yaml': COMPONENTS,
});

const provider = (at: string, more = '') =>
  `providers: [{name: test, type: InfrastructureProvider, url: "${at}"}]\n${more}`;

const root = mkdtempSync(join(tmpdir(), 'slipway-clusterctl-'));
const github = new FakeGitHub({
  'kubernetes-sigs/cluster-api-provider-azure': {
    releases: {
      'v3.0.0-rc.1': files({ '3.0': 'v1beta2' }),
      'v2.1.0': {},
      'v2.0.0': files({ '2.0': 'v1', '1.10': 'v1beta2', '1.9': 'v1beta2' }),
      ...Object.fromEntries(Array.from({ length: 120 }, (_, patch) => [`v1.9.${patch}`, files({ '1.9': 'v1beta2' })])),
      nightly: {},
      'v1.10.2': files({ '1.10': 'v1beta2' }),
    },
    files: { 'templates/plain.yaml': TEMPLATE },
  },
  'acme/settings': { releases: { v1: { 'clusterctl.yaml': provider('/from/the/web') } } },
  'acme/private': { private: true, releases: { 'v1.0.0': files({ '1.0': 'v1beta2' }) } },
});
let home: string;
let url: string;

function configure(text: string | Buffer, folder = '.config/cluster-api'): void {
  mkdirSync(join(home, folder), { recursive: true });
  writeFileSync(join(home, folder, 'clusterctl.yaml'), text);
}

async function run(line: string, env: Record<string, string> = {}, input = '') {
  const [stdout, stderr] = [new PassThrough({ highWaterMark: 2 ** 24 }), new PassThrough()];
  const terminal = {
    stdin: Readable.from([Buffer.from(input)]),
    stdout,
    stderr,
    env: { HOME: home, SLIPWAY_GITHUB_URL: github.url, ...env },
  };
  const code = await runCli(openSession(['clusterctl', ...line.split(' ')], terminal, new AbortController().signal));
  const text = String(stdout.read() ?? '');
  return { code, text, errors: String(stderr.read() ?? '') };
}
const json = async (line: string, env?: Record<string, string>, input?: string) =>
  JSON.parse((await run(`${line} -o json`, env, input)).text);

beforeAll(async () => {
  await github.start();
  const templates = {
    'cluster-template.yaml': TEMPLATE,
    'cluster-template-topology.yaml': TOPOLOGY,
    'clusterclass-standard.yaml': CLASS,
  };
  for (const version of ['v1.9.0', 'v1.10.0'])
    url = writeRelease(root, 'infrastructure-test', version, { ...templates, 'components.yaml': COMPONENTS });
});
beforeEach(() => {
  home = mkdtempSync(join(root, 'home-'));
  github.allowance = 60;
  configure(provider(url, 'REGION: north\nKUBERNETES_VERSION: 1.30\nWORKER_MACHINE_COUNT: 4'));
});
afterAll(() => {
  github.stop();
  rmSync(root, { recursive: true });
});

describe('generate cluster', () => {
  test.each(['generate', 'config'])('%s cluster prints what Kubernetes reads back unchanged', async (verb) => {
    const { text } = await run(`${verb} cluster prod -i test -n fleet --kubernetes-version v1.34.1`);
    expect(parseAllDocuments(text, { version: '1.1' }).map((document) => document.toJS())).toEqual([
      {
        apiVersion: 'cluster.x-k8s.io/v1beta2',
        kind: 'Cluster',
        metadata: { name: 'prod', namespace: 'fleet' },
        spec: { region: 'north', size: 'small', replicas: [1, 4], version: 'v1.34.1', mode: '0644', enabled: 'on' },
      },
    ]);
  });

  test('a flag beats the environment, which beats the file even when it is empty', async () => {
    const env = { REGION: '', WORKER_MACHINE_COUNT: '7', CONTROL_PLANE_MACHINE_COUNT: '5', CLUSTER_NAME: 'other' };
    const [cluster] = (await json('generate cluster prod -i test --control-plane-machine-count 3', env)).items;
    expect(cluster).toMatchObject({
      metadata: { name: 'prod', namespace: 'default' },
      spec: { region: null, replicas: [3, 7] },
    });
  });

  test("a flavor's class comes first, and the variables that either file lacks are listed together", async () => {
    const { items } = await json('generate cluster prod -i=test -f topology -n=fleet -v 5', { ZONE: 'a' });
    expect(items.map(({ kind, metadata }: any) => `${metadata.namespace}/${kind}`)).toEqual([
      'fleet/ClusterClass',
      'fleet/Cluster',
    ]);
    configure(provider(url));
    const { findings } = await json('generate cluster prod -i test -f topology');
    expect(findings.map(({ message, location }: any) => [message.split(' ')[2], location.line])).toEqual([
      ['KUBERNETES_VERSION', 9],
      ['REGION', 6],
      ['ZONE', 1],
    ]);
  });

  test('--list-variables', async () => {
    expect((await run('generate cluster prod -i test --list-variables')).text).toMatch(
      /^Required Variables:\n {2}- REGION\n\nOptional Variables:\n {2}- CLUSTER_NAME +\(defaults to prod\)[^]*- SIZE +\(defaults to "small"\)/,
    );
  });

  test('a template comes from standard input, from GitHub or from an override, and goes to a private file', async () => {
    const blob = 'https://github.com/kubernetes-sigs/cluster-api-provider-azure/blob/main/templates/plain.yaml';
    const piped = await json('generate cluster prod --from -', {}, `\uFEFF${TEMPLATE.replaceAll('\n', '\r\n')}`);
    expect(await json(`generate cluster prod --from ${blob}`)).toEqual(piped);
    writeRelease(join(home, '.config/cluster-api/overrides'), 'infrastructure-test', 'v1.10.0', {
      'cluster-template.yaml': `${TEMPLATE}  size: large`,
    });
    expect(await run(`generate cluster prod -i test --write-to ${home}/out.yaml`)).toMatchObject({ code: 0, text: '' });
    expect(readFileSync(join(home, 'out.yaml'), 'utf8')).toContain('size: large');
    expect(statSync(join(home, 'out.yaml')).mode & 0o777).toBe(0o600);
  });

  test('a fault is placed on the line of the template, whatever the values do', async () => {
    const { error } = await json(
      'generate yaml',
      { KEY: 'a\n  b\n  c' },
      'apiVersion: v1\ndata: ${KEY}\nkind: Secret\nmetadata: {name: a/b}',
    );
    expect(error.location).toEqual({ file: '<stdin>', line: 4 });
  });

  test.each([
    ['generate cluster Prod -i test', 'USAGE'],
    ['generate cluster prod -i test --from x.yaml', 'USAGE'],
    ['generate cluster prod -i test --control-plane-machine-count 0', 'USAGE'],
    ['generate cluster prod -i test --kubernetes-version 1.34', 'USAGE'],
    ['generate cluster prod -i test:../v1.9.0', 'USAGE'],
    ['generate cluster prod -i test -f ../x', 'USAGE'],
    ['generate cluster prod -i test -f absent', 'PROVIDER_FILE_NOT_FOUND'],
    ['generate cluster prod -i vshpere', 'PROVIDER_UNKNOWN'],
    ['generate cluster prod', 'KUBECONFIG_INVALID'],
    ['delete --all -i test', 'USAGE'],
    ['init --core -', 'USAGE'],
    ['move', 'USAGE'],
  ])('%s is refused', async (line, code) => {
    const result = await run(`${line} -o json`);
    expect([result.code, JSON.parse(result.text).error.code]).toEqual([2, code]);
  });

  test.skipIf(!existsSync(CAPI_CORPUS))("every provider's template in the corpus is filled in", async () => {
    for (const file of readdirSync(CAPI_CORPUS).filter((name) => name.endsWith('.yaml'))) {
      const line = `generate cluster prod -n fleet --from ${resolve(CAPI_CORPUS, file)}`;
      const { required } = await json(`${line} --list-variables`);
      const result = await json(line, Object.fromEntries(required.map((name: string) => [name, 'x1'])));
      expect(
        result.items?.find(({ kind }: any) => kind === 'Cluster')?.metadata.namespace,
        `${file}: ${result.error?.message}`,
      ).toBe('fleet');
    }
  });
});

describe('the configuration', () => {
  test('is read in UTF-16 and from the old folder, with variables in its URLs', async () => {
    rmSync(join(home, '.config'), { recursive: true });
    configure(Buffer.from(`\uFEFF${provider(`file://\${BASE}${url.slice(root.length)}`)}`, 'utf16le'), '.cluster-api');
    expect((await json('generate provider -i test --describe', { BASE: root })).version).toBe('v1.10.0');
  });

  test('is read from a URL', async () => {
    const { items } = await json(
      `config repositories --config ${github.url}/acme/settings/releases/download/v1/clusterctl.yaml`,
    );
    expect(items).toContainEqual({ name: 'test', type: 'InfrastructureProvider', url: '/from/the/web' });
  });

  test('has all its faults named by line', async () => {
    configure(
      'providers:\n- {name: a, type: Infrastructure, url: /x}\n- {name: b, type: IPAMProvider}\ncert-manager: {timeout: 10}\nimages: []',
    );
    expect((await json('config repositories')).findings.map(({ location }: any) => location.line)).toEqual([
      2, 3, 4, 5,
    ]);
  });

  test('rewrites images, and a target namespace reaches every reference', async () => {
    configure(
      provider(
        url,
        'images: {all: {repository: mirror.example.com:5000/k8s/, tag: x}, infrastructure-test/manager: {tag: 1.10}}',
      ),
    );
    const { items } = await json('generate provider -i test -n other');
    expect(items.slice(0, 2).map(({ kind }: any) => kind)).toEqual(['Namespace', 'Certificate']);
    expect(items[2].spec.template.spec.containers).toEqual([
      { image: 'mirror.example.com:5000/k8s/manager:1.10', args: ['2'] },
    ]);
    expect(JSON.stringify(items)).not.toMatch(/\bown\b/);
    expect(items[3]).toMatchObject({ subjects: [{ namespace: 'other' }, { name: 'group' }] });
    expect(items[3].metadata).toEqual({
      name: 'b',
      labels: { 'clusterctl.cluster.x-k8s.io': '', 'cluster.x-k8s.io/provider': 'infrastructure-test' },
    });
  });
});

test('init list-images needs no cluster, and includes the images of cert-manager', async () => {
  const certManager = writeRelease(root, 'cert-manager', 'v1.2.0', {
    'components.yaml': COMPONENTS.replace('team/manager', 'certs'),
  });
  const core = writeRelease(root, 'cluster-api', 'v1.0.0', { 'components.yaml': COMPONENTS });
  configure(
    `providers: [{name: cluster-api, type: CoreProvider, url: "${core}"}]\ncert-manager: {url: "${certManager}", version: v1.2.0}`,
  );
  expect((await run('init list-images -b - -c -')).text).toBe('example.com/certs:v1\nexample.com/team/manager:v1\n');
});

describe('GitHub', () => {
  const described = (choice: string, env?: Record<string, string>) =>
    json(`generate provider --describe -i ${choice}`, env);

  test('latest is the newest release with the contract, on whichever page', async () => {
    expect((await described('azure')).version).toBe('v1.10.2');
  });

  test('the rate limit is named, and neither a version nor a token meets it', async () => {
    github.allowance = 0;
    expect((await described('azure')).error).toMatchObject({
      code: 'GITHUB_RATE_LIMIT',
      message: expect.stringContaining('30 more min'),
    });
    expect((await described('azure:v1.9.3')).version).toBe('v1.9.3');
    expect((await described('azure', { GITHUB_TOKEN: FakeGitHub.TOKEN })).version).toBe('v1.10.2');
  });

  test('a private repository needs the token, which does not follow the redirect', async () => {
    const at = 'https://github.com/acme/private/releases/latest/infrastructure-components.yaml';
    configure(provider(at));
    expect((await described('test')).error.code).toBe('PROVIDER_REPOSITORY');
    const refused = await described('test', { GITHUB_TOKEN: 'expired-token' });
    expect([refused.error.code, JSON.stringify(refused).includes('expired-token')]).toEqual([
      'GITHUB_TOKEN_REFUSED',
      false,
    ]);
    configure(provider(at, `github-token: ${FakeGitHub.TOKEN}`));
    expect((await described('test')).images).toEqual(['example.com/team/manager:v1']);
  });
});
