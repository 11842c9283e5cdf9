import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { gunzipSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { Header, type HeaderData } from 'tar';
import { afterAll, describe, expect, test } from 'vitest';
import type { Snapshot } from '../snapshot.ts';
import { LIMITS, type Limits } from './layout.ts';
import { readBundle } from './read.ts';
import { bundleBytes } from './write.ts';

const home = fs.mkdtempSync(join(tmpdir(), 'slipway-bundle-'));
afterAll(() => fs.rmSync(home, { recursive: true }));
const { signal } = new AbortController();
let made = 0;

function saved(bytes: Uint8Array | string): string {
  const file = join(home, `${made++}.tar.gz`);
  fs.writeFileSync(file, bytes);
  return file;
}
const read = (file: string, limits: Partial<Limits> = {}) => readBundle(file, signal, { ...LIMITS, ...limits });
const diagnosis = { healthy: true, causes: [], unchecked: [] };
const written = (snapshot: Snapshot, limits: Partial<Limits> = {}) =>
  buffer(bundleBytes('b', { snapshot, diagnosis }, { ...LIMITS, ...limits }));

function unpacked(bytes: Buffer): string {
  const folder = fs.mkdtempSync(join(home, 'folder-'));
  execFileSync('tar', ['-xzf', saved(bytes), '-C', folder]);
  return folder;
}

function tar(members: Record<string, string | Buffer | object>, odd: HeaderData[] = []): Buffer {
  const member = (data: HeaderData, body: Buffer = Buffer.alloc(0)) => {
    const block = Buffer.alloc(512);
    new Header({ type: 'File', mode: 0o644, size: body.length, ...data }).encode(block);
    return [block, body, Buffer.alloc(-body.length & 511)];
  };
  const files = Object.entries(members).flatMap(([path, body]) =>
    member(
      { path },
      Buffer.isBuffer(body) ? body : Buffer.from(typeof body === 'string' ? body : JSON.stringify(body)),
    ),
  );
  return Buffer.concat([...files, ...odd.flatMap((data) => member(data)), Buffer.alloc(1024)]);
}

const pod = (namespace: string, name: string) => ({
  metadata: { namespace, name },
  spec: { nodeName: 'n1', containers: [{ name: 'main' }] },
});
const log = { namespace: 'web', pod: 'shop', container: 'main' };
const SAMPLE: Snapshot = {
  time: '2026-01-05T10:00:00.000Z',
  origin: 'slipway',
  cluster: { name: 'prod' },
  api: {
    version: 'v1.34.3',
    nodes: [{ metadata: { name: 'n1' } }],
    pods: [pod('db', 'pg'), pod('web', 'shop')],
    jobs: [],
  },
  logs: [
    { ...log, text: 'started\n' },
    { ...log, previous: true, text: 'panic: é\n' },
    { ...log, container: 'side', text: '', error: 'no route' },
  ],
  machines: [
    { name: 'n1', host: { journals: { kubelet: 'up\n' }, logs: [{ ...log, text: 'on disk\n' }] } },
    { name: 'n2' },
  ],
  probes: [{ kind: 'tcp', from: 'n1', to: 'n2', outcome: 'timeout' }],
  gaps: [{ what: 'machine/n2', reason: 'gone' }],
};

describe("Slipway's bundle", () => {
  test("has troubleshoot.sh's layout, and reads back as an archive, a plain tar, a folder or repacked", async () => {
    const bytes = await written(SAMPLE);
    const folder = unpacked(bytes);
    const text = (path: string) => fs.readFileSync(join(folder, 'b', path), 'utf8');
    expect(fs.readdirSync(folder)).toEqual(['b']);
    expect(text('version.yaml')).toContain('kind: SupportBundle');
    expect(JSON.parse(text('cluster-info/cluster_version.json')).info).toMatchObject({ major: '1', minor: '34' });
    expect(JSON.parse(text('cluster-resources/pods/web.json'))).toMatchObject({
      kind: 'PodList',
      items: [{ kind: 'Pod' }],
    });
    expect(text('cluster-resources/pods/logs/web/shop/main-previous.log')).toBe('panic: é\n');
    const repacked = saved(execFileSync('tar', ['-cz', '-C', folder, '.']));
    for (const source of [saved(bytes), saved(gunzipSync(bytes)), folder, join(folder, 'b'), repacked]) {
      expect(await read(source)).toEqual(SAMPLE);
    }
  });

  test('format 1 stays readable', async () => {
    const file = fileURLToPath(new URL('../../../test/fixtures/formats/support-bundle-1.tar.gz', import.meta.url));
    expect(await read(file)).toEqual(SAMPLE);
  });

  test('any names and any text come back', async () => {
    const name = fc.oneof(
      fc.constantFrom('..', '.', '', 'a', 'A', '../x', 'n'.repeat(253)),
      fc.string({ unit: 'grapheme' }),
    );
    const logs = fc.array(
      fc.record({ namespace: name, pod: name, container: name, text: fc.string({ unit: 'binary' }) }),
    );
    const property = fc.asyncProperty(logs, async (all) => {
      const snapshot = { logs: all.map((each) => ({ ...each })) };
      expect(await read(saved(await written(snapshot)))).toEqual(snapshot);
    });
    await fc.assert(property, { seed: 4, numRuns: 60 });
  });

  test('long logs lose their beginnings to fit, and objects that do not fit are an error', async () => {
    const logs = ['short\n', `${'old line\n'.repeat(500)}the end\n`].map((text) => ({ ...log, text }));
    const kept = (await read(saved(await written({ logs }, { allLogsBytes: 30 })))).logs!;
    expect(kept.map(({ text }) => text)).toEqual(['short\n', 'old line\nthe end\n']);
    await expect(written(SAMPLE, { keptBytes: 1000 })).rejects.toMatchObject({ code: 'BUNDLE_TOO_LARGE' });
  });

  test('a missing file or a newer format is refused', async () => {
    const folder = join(unpacked(await written(SAMPLE)), 'b');
    fs.rmSync(join(folder, 'cluster-resources/pods/web.json'));
    await expect(read(folder)).rejects.toThrow('"cluster-resources/pods/web.json" is missing');
    fs.writeFileSync(join(folder, 'slipway/snapshot.json'), '{"formatVersion": 2}');
    await expect(read(folder)).rejects.toMatchObject({ code: 'BUNDLE_TOO_NEW' });
  });
});

describe("another tool's bundle", () => {
  const heartbeat = {
    type: 'Ready',
    status: 'True',
    lastHeartbeatTime: '2026-01-05T10:00:00Z',
    lastTransitionTime: null,
  };
  const node = {
    metadata: { name: 'n1', deletionTimestamp: '2027-01-01T00:00:00Z' },
    status: { conditions: [heartbeat] },
  };

  test('of troubleshoot.sh: lists, bare arrays, links, errors and a broken file', async () => {
    const members = {
      'b/cluster-info/cluster_version.json': { string: 'v1.24.4' },
      'b/cluster-resources/nodes.json': `\uFEFF${JSON.stringify([node])}`,
      'b/cluster-resources/._nodes.json': 'macOS',
      'b/cluster-resources/namespaces.json': { kind: 'Namespace', metadata: { name: 'web' } },
      'b/cluster-resources/pods/web.json': { kind: 'PodList', items: [pod('web', 'shop')] },
      'b/cluster-resources/pods/db.json': { items: [{ metadata: { name: 'no-spec' } }] },
      'b/cluster-resources/resource-quotas/web.json': { kind: 'ResourceQuotaList', items: null },
      'b/cluster-resources/events/web.json': '{"items": [',
      'b/cluster-resources/services-errors.json': { web: 'services is forbidden' },
      'b/cluster-resources/pods/logs/web/shop/main-previous.log': `${'noise\n'.repeat(50_000)}panic\n`,
    };
    const linkpath = '../../cluster-resources/pods/logs/web/shop/main-previous.log';
    const file = saved(gzipSync(tar(members, [{ path: 'b/all/shop/main.log', type: 'SymbolicLink', linkpath }])));
    const { time, api, logs, gaps } = await read(file, { logBytes: 14 });
    expect(time).toBe('2026-01-05T10:00:00.000Z');
    expect(api).toMatchObject({
      version: 'v1.24.4',
      pods: [pod('web', 'shop')],
      resourceQuotas: [],
      namespaces: [{}],
      nodes: [{}],
    });
    expect(logs).toEqual([{ ...log, node: 'n1', previous: true, text: 'noise\npanic\n' }]);
    expect(gaps!.filter(({ minor }) => !minor).map(({ what, kind }) => `${what} ${kind}`)).toEqual([
      'api/events failed',
      'api/pods failed',
      'api/services forbidden',
    ]);
  });

  test("of EKS Anywhere: logs by namespace, and hosts' logs in tars of their own", async () => {
    const syslog = 'Dec 31 23:59:58 n1 kubelet[7]: failed to run\nJan  5 09:00:00 n1 cron[1]: tick\n';
    const members = {
      'b/cluster-resources/nodes.json': { items: [node] },
      'b/cluster-resources/pods/db.json': { items: [pod('db', 'shop')] },
      'b/cluster-resources/pods/web.json': { items: [pod('web', 'shop')] },
      'b/logs/db/shop.log': 'of db\n',
      'b/logs/web/shop/main.log': 'of web\n',
      'b/hostLogs/syslog/n1/archive.tar': tar({ syslog }),
      'b/hostLogs/syslog/n2/archive.tar': '',
      'b/hostLogs/cloud-init-output/n1/archive.tar': tar({ 'cloud-init-output.log': 'done\n' }),
    };
    const { logs, machines } = await read(saved(gzipSync(tar(members))));
    expect(logs!.map(({ namespace, container, text }) => [namespace, container, text])).toEqual([
      ['db', 'main', 'of db\n'],
      ['web', 'main', 'of web\n'],
    ]);
    expect(machines![0]!.host).toEqual({
      journals: { kubelet: '2025-12-31T23:59:58.000Z n1 kubelet[7]: failed to run\n' },
      cloudInit: { output: 'done\n' },
    });
  });

  test('with hidden addresses has none, rather than one that all nodes share', async () => {
    const nodes = [{ ...node, status: { addresses: [{ type: 'InternalIP', address: '***HIDDEN***' }] } }];
    const { api } = await read(saved(tar({ 'b/cluster-resources/nodes.json': nodes })));
    expect(api!.nodes![0]!.status).toEqual({ addresses: [] });
  });

  test.each(['gnu', 'pax'])('with long paths in the %s form', async (format) => {
    const [folder, name] = [fs.mkdtempSync(join(home, 'long-')), 'p'.repeat(200)];
    const files = { 'pods/web.json': JSON.stringify([pod('web', name)]), [`pods/logs/web/${name}/main.log`]: 'found' };
    for (const [path, text] of Object.entries(files)) {
      fs.mkdirSync(dirname(join(folder, 'cluster-resources', path)), { recursive: true });
      fs.writeFileSync(join(folder, 'cluster-resources', path), text);
    }
    const { logs } = await read(saved(execFileSync('tar', ['-cz', `--format=${format}`, '-C', folder, '.'])));
    expect(logs).toMatchObject([{ pod: name, text: 'found' }]);
  });
});

describe('is refused', () => {
  const good = { 'b/cluster-resources/nodes.json': '[]' };
  const refusal = (code: string) => ({ code, badInput: true });

  test('when cut short at any point', async () => {
    const bytes = await written(SAMPLE);
    const plain = gunzipSync(bytes);
    const cuts = fc.oneof(
      fc.integer({ min: 2, max: bytes.length - 1 }).map((length) => bytes.subarray(0, length)),
      fc.integer({ min: 512, max: plain.length - 513 }).map((length) => gzipSync(plain.subarray(0, length))),
    );
    const property = fc.asyncProperty(cuts, async (cut) => {
      await expect(read(saved(cut))).rejects.toMatchObject(refusal('BUNDLE_TRUNCATED'));
    });
    await fc.assert(property, { seed: 4, numRuns: 100, examples: [[bytes.subarray(0, -1)]] });
  });

  test('when its checksum is wrong', async () => {
    const bytes = await written(SAMPLE);
    bytes[bytes.length - 6]! ^= 1;
    await expect(read(saved(bytes))).rejects.toMatchObject(refusal('BUNDLE_DAMAGED'));
  });

  test.each<HeaderData>([
    { path: '../x' },
    { path: 'b/../../x' },
    { path: '/x' },
    { path: 'b\\..\\..\\x' },
    { path: 'b/x', type: 'SymbolicLink', linkpath: '../../x' },
    { path: 'b/x', type: 'SymbolicLink', linkpath: '/x' },
    { path: 'b/x', type: 'Link', linkpath: '../x' },
  ])('with %j', async (member) => {
    await expect(read(saved(gzipSync(tar(good, [member]))))).rejects.toMatchObject(refusal('BUNDLE_UNSAFE_PATH'));
  });

  test('as a folder with a link that leaves it', async () => {
    const folder = unpacked(gzipSync(tar(good)));
    fs.symlinkSync(saved('[]'), join(folder, 'b/cluster-resources/pvs.json'));
    await expect(read(folder)).rejects.toMatchObject(refusal('BUNDLE_UNSAFE_PATH'));
  });

  test.each([
    ['nothing', ''],
    ['text', 'kind: Cluster\n'.repeat(99)],
    ['zipped text', gzipSync('hello')],
    ['another archive', tar({ 'a/README': 'x' })],
    ['two bundles', tar({ ...good, 'c/cluster-resources/nodes.json': '[]' })],
  ])('when it is %s', async (_what, bytes) => {
    await expect(read(saved(bytes))).rejects.toMatchObject(refusal('NOT_A_BUNDLE'));
  });

  test.each(['archiveBytes', 'unpackedBytes', 'files', 'fileBytes', 'keptBytes'])(
    'past its limit of %s',
    async (limit) => {
      const file = saved(gzipSync(tar({ ...good, 'b/other': '' })));
      await expect(read(file, { [limit]: 1 })).rejects.toMatchObject(refusal('BUNDLE_TOO_LARGE'));
    },
  );

  test('on a declared size alone, and on padding without end', async () => {
    const declared = saved(gzipSync(tar(good, [{ path: 'b/huge', size: 3 * 2 ** 30 }])));
    await expect(read(declared)).rejects.toThrow('unpacked, it is past the limit of 2048 MiB');
    const padded = saved(gzipSync(Buffer.concat([tar(good), Buffer.alloc(2 ** 22)])));
    await expect(read(padded, { unpackedBytes: 2 ** 20 })).rejects.toMatchObject(refusal('BUNDLE_TOO_LARGE'));
  });
});
