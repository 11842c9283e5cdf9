import { createHash, generateKeyPairSync } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import type { Snapshot } from '../snapshot.ts';
import { Redactor } from './index.ts';
import { hidePatterns, MASK } from './patterns.ts';
import { configValues, secretValues } from './values.ts';

const RUNS = { seed: 4, numRuns: 100 };
const redactSnapshot = (snapshot: Snapshot, known: string[] = []) => new Redactor(snapshot, known).json(snapshot);
const base64 = (text: string) => Buffer.from(text).toString('base64');
const digest = (seed: unknown) => createHash('sha512').update(String(seed)).digest();
const drawn = (alphabet: string, length: number, seed: number) =>
  [...digest(seed).subarray(0, length)].map((byte) => alphabet[byte % alphabet.length]).join('');
const LOWER = 'abcdefghijklmnopqrstuvwxyz0123456789';
const MIXED = `${LOWER}ABCDEFGHIJKLMNOPQRSTUVWXYZ`;
const generated = fc
  .tuple(
    fc.constantFrom('0123456789abcdef', LOWER.slice(0, 26), LOWER, MIXED, `${MIXED}+/`, `${MIXED}!#$%&*?@`),
    fc.integer({ min: 16, max: 64 }),
    fc.integer(),
  )
  .map((choice) => drawn(...choice));

const withEnv = (env: Record<string, string>, text: string, args: string[] = []): Snapshot => ({
  api: {
    pods: [
      {
        metadata: { name: 'web-0', namespace: 'kube-system', labels: { app: 'postgres' } },
        spec: {
          containers: [{ name: 'web', args, env: Object.entries(env).map(([name, value]) => ({ name, value })) }],
        },
      },
    ],
  },
  logs: [{ namespace: 'kube-system', pod: 'web-0', container: 'web', text }],
});

describe('known values', () => {
  test('whatever a Secret holds is hidden, also encoded', () => {
    const secrets = fc.oneof(generated, fc.string({ unit: 'grapheme', minLength: 8, maxLength: 60 }));
    fc.assert(
      fc.property(secrets, fc.stringMatching(/^[g-z]{0,5}$/), (secret, user) => {
        fc.pre(!MASK.includes(secret));
        const redactor = new Redactor({}, secretValues({ data: { anything: base64(secret) } }));
        const forms = [secret, base64(secret), encodeURIComponent(secret), JSON.stringify(secret).slice(1, -1)];
        for (const form of [...forms, base64(`${user}:${secret}`)]) {
          const text = redactor.text(`got <${form}> today`);
          expect(text).not.toContain(form);
          expect(text).toMatch(/^got <.*> today$/s);
        }
      }),
      RUNS,
    );
  });

  test('a generated value in any variable is hidden there and in the log', () => {
    fc.assert(
      fc.property(generated, fc.constantFrom('GREETING', 'DB_PASSWORD'), (secret, name) => {
        const text = JSON.stringify(redactSnapshot(withEnv({ [name]: secret }, `saw ${secret} ${base64(secret)}`)));
        for (const piece of [secret.slice(0, 12), secret.slice(-12), base64(secret)]) expect(text).not.toContain(piece);
      }),
      RUNS,
    );
  });

  test('a password is learnt from a URL, a command line, a file in a Secret and a ConfigMap', () => {
    const known = [
      ...secretValues({
        data: { config: base64(JSON.stringify({ auths: { r: { auth: base64('ci:correct-horse') } } })) },
      }),
      ...configValues({ 'app.ini': 'user = bob\npassword = tangerine\n' }),
    ];
    const log = 'a battery-staple b swordfish c tangerine d ci:correct-horse';
    const snapshot = withEnv({ DB: 'postgres://app:battery-staple@db/shop' }, log, ['--password', 'swordfish']);
    const redacted = redactSnapshot(snapshot, known);
    expect(redacted.logs![0]!.text).toBe(`a ${MASK} b ${MASK} c ${MASK} d ${MASK}`);
    expect(JSON.stringify(redacted)).not.toMatch(/battery|swordfish/);
    expect(JSON.stringify(redacted)).toContain('@db/shop');
  });

  test('a part of a key is hidden, as is base64 in lines', () => {
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'secp521r1' });
    const pem = privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
    const redactor = new Redactor({}, secretValues({ data: { 'tls.key': base64(pem) } }));
    const parts = [...pem.split('\n').slice(1, -3), base64(pem).slice(100, 300), ...base64(pem).match(/.{76}/g)!];
    expect(new Set(parts.map((part) => redactor.text(part)))).toEqual(new Set([MASK]));
  });

  test('a short password leaves its variable, and the copy in an annotation goes', () => {
    const [pod] = withEnv({ PASSWORD: 'x1y' }, '').api!.pods!;
    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify(pod) };
    const snapshot = { api: { pods: [{ ...pod!, metadata: { ...pod!.metadata, annotations } }] } };
    expect(JSON.stringify(redactSnapshot(snapshot))).not.toContain('x1y');
  });

  test('20,000 values and 8 MB of logs take one pass', () => {
    const values = Array.from({ length: 20_000 }, (_, index) => digest(index).toString('base64url').slice(0, 32));
    const log = values.map((value) => `${'a request was served in 12ms. '.repeat(12)}${value}\n`).join('');
    expect(new Redactor({}, values).text(log).split(MASK)).toHaveLength(values.length + 1);
  });
});

describe('evidence survives', () => {
  test.each(
    Object.entries({
      IP_AUTODETECTION_METHOD: 'interface=eth0',
      IFACE: 'enp0s31f6',
      CALICO_IPV4POOL_CIDR: '192.168.0.0/16',
      CLUSTER_TYPE: 'k8s,bgp',
      KUBERNETES_SERVICE_HOST: '10.96.0.1',
      NO_PROXY: 'localhost,127.0.0.1,.svc,.cluster.local,fd00::/8',
      HTTPS_PROXY: 'http://proxy.corp.example:3128',
      TOKEN_FILE: '/var/run/secrets/tokens/api',
      AUTH_ENABLED: 'true',
      RELATED_IMAGE: `registry.example.com/team/agent:v1.2.3@sha256:${digest(1).toString('hex').slice(0, 64)}`,
      JAVA_OPTS: '-Xmx512m -XX:+UseG1GC',
      GOMEMLIMIT: '512MiB',
    }),
  )('%s=%s', (name, value) => {
    const snapshot = withEnv({ [name]: value }, `using ${value}`);
    expect(redactSnapshot(snapshot)).toEqual(snapshot);
  });

  test.each([
    'Unable to auto-detect an IPv4 address using interface regexes [eth0]: no valid host interfaces found',
    'failed to fetch token: connection refused',
    'MountVolume.SetUp failed for volume "tls" : secret "webhook-tls" not found',
    'failed to authorize: failed to fetch anonymous token: unexpected status: 401 Unauthorized',
    'pull access denied: authorization failed: no basic auth credentials',
    '--enable-bootstrap-token-auth=true --client-cert-auth=true --authorization-mode=Node,RBAC',
    '--kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key',
    'invalid bearer token, service account token has expired',
  ])('%s', (line) => expect(hidePatterns(line)).toBe(line));

  test('a Secret that holds a name does not rename things', () => {
    const snapshot = withEnv({}, 'pod kube-system/web-0');
    expect(redactSnapshot(snapshot, ['kube-system', 'postgres'])).toEqual(snapshot);
  });
});

describe('patterns', () => {
  const pem = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
  const body = pem.split('\n')[1]!;
  const jwt = ['{"alg":"RS256"}', '{"sub":"me"}', 'signature'].map((part) => Buffer.from(part).toString('base64url'));

  test.each([
    ['a key', pem, body],
    ['a key in JSON', JSON.stringify({ pem }), body],
    ['a key that is cut short', pem.slice(0, -20), body],
    ['a key in base64', `data ${base64(pem)}`, base64(pem).slice(40, 80)],
    ['a JWT', `sent ${jwt.join('.')}`, jwt[1]!],
    ['a bootstrap token', 'join with abcdef.0123456789abcdef now', '0123456789abcdef'],
    ['a URL', 'dial https://bob:p@ss-word@db:5432/x', 'ss-word'],
    ['a header', 'Authorization: Basic Ym9iOmh1bnRlcg==', 'Ym9i'],
    ['an assignment', 'db_password=hunter2 retries=3', 'hunter2'],
    ['JSON', '{"apiKey": "two words"}', 'words'],
    ['YAML', 'password: hunter2\n', 'hunter2'],
    ['a flag', 'login --password hunter2', 'hunter2'],
  ])('%s', (_what, text, secret) => {
    expect(text).toContain(secret);
    expect(hidePatterns(text)).not.toContain(secret);
    expect(hidePatterns(hidePatterns(text))).toBe(hidePatterns(text));
  });

  test.each(['password=', 'eyJ', '://a:', '-----BEGIN PRIVATE KEY-----', 'token="', 'bearer ', '--a-', 'a'])(
    'a megabyte of %j ends',
    (unit) => expect(hidePatterns(`${unit.repeat(2 ** 20 / unit.length)}\n\n. end`)).toMatch(/\. end$/),
  );
});

describe('secrets outside variables', () => {
  const secret = drawn(MIXED, 20, 1);
  const manifest = `spec:\n  containers:\n  - env:\n    - name: AWS_SECRET_ACCESS_KEY\n      value: ${secret}`;
  test.each([
    ['a static pod, with the API down', { machines: [{ name: 'a', host: { manifests: { 'a.yaml': manifest } } }] }],
    [
      'a CNI file',
      { machines: [{ name: 'a', host: { cniConfigs: [{ file: 'a', text: `{"etcd_key": "${secret}"}` }] } }] },
    ],
    ['a login in a journal', { machines: [{ name: 'a', host: { journals: { a: `curl -u bob:${secret} x` } } }] }],
    ['a long option', withEnv({}, secret, ['--requirepass', secret])],
    ['a short option', withEnv({}, secret, ['-a', secret, 'ping'])],
    ['a joined option', withEnv({}, secret, ['sh', '-c', `mysql -p${secret} shop`])],
  ])('one in %s is hidden', (_where, snapshot) => {
    expect(JSON.stringify(redactSnapshot(snapshot))).not.toContain(secret);
  });
});
