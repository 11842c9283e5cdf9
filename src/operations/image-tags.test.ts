import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { listingOf, writeArchive } from '../release/archive/export.ts';
import { openArchive } from '../release/archive/format.ts';
import { checkUsable, importArchive } from '../release/archive/import.ts';
import { Cache } from '../release/cache.ts';
import { entriesOf } from '../release/entries.ts';
import { describeRelease, ensureRelease, findRelease, hostArchitecture } from '../release/index.ts';
import { withTags } from '../release/other-tags.ts';
import type { ReleaseSource } from '../release/release.ts';
import { parseSpec } from '../spec/load.ts';
import { minorOf } from '../spec/versions.ts';
import type { ClusterRecord } from '../state/record.ts';
import { desiredRecord } from './desired.ts';
import { describeHop, hopsOf, imagesAt } from './versions.ts';

const table = vi.hoisted(() => ({ earlier: true }));
vi.mock('../spec/versions.ts', async (original) => {
  const real = await original<typeof import('../spec/versions.ts')>();
  const versionsOf = (version: string) => {
    const [row, patch] = [real.versionsOf(version), `1.${real.minorOf(version)}.1`];
    const earlier = { etcdTag: '3.5.9-0', corednsTag: 'v1.10.0', pauseTag: '3.7' };
    return row && table.earlier ? { ...row, ...earlier, patch: { upstream: patch, packages: patch } } : row;
  };
  return { ...real, versionsOf };
});
beforeEach(() => void (table.earlier = true));

const task = { signal: new AbortController().signal, progress: () => undefined };
const architecture = hostArchitecture();
const requestOf = (source: ReleaseSource, version: string) => ({ source, version, architecture, nodeBase: true });

async function computer() {
  const cacheDirectory = await mkdtemp(join(tmpdir(), 'slipway-tables-'));
  onTestFinished(() => rm(cacheDirectory, { recursive: true }));
  return { cacheDirectory, env: {} };
}
type Computer = Awaited<ReturnType<typeof computer>>;

/** An archive with the names and recipes of the table in force. Each file holds its own name. */
async function archiveOf(source: ReleaseSource, version: string): Promise<string> {
  const [from, request] = [await computer(), requestOf(source, version)];
  const cache = new Cache(from.cacheDirectory);
  const blob = (text: string) => cache.add([Buffer.from(text)], from.cacheDirectory);
  const save = (entry: { name: string; recipe: string }, it: object) => cache.save(entry, it, from.cacheDirectory);
  const { references, ...names } = describeRelease(source, version);
  const images: Record<string, object> = {};
  for (const [name, reference] of Object.entries(references))
    images[name] = { ...(await blob(reference)), reference, digest: `sha256:${'0'.repeat(64)}` };
  const { contents, tools, nodeBase } = entriesOf(request);
  await save(contents, { source, version, architecture, ...names, files: [], images, optionalImages: {} });
  await save(tools, { kubectl: await blob('kubectl'), helm: await blob('helm') });
  await save(nodeBase, { kind: 'rootfs', archive: await blob('root') });
  const file = join(from.cacheDirectory, 'release.tar');
  const selection = { ...request, architectures: [architecture], images: [], downloads: [] };
  await writeArchive(file, await listingOf(from, selection), task);
  return file;
}

async function take(into: Computer, file: string): Promise<void> {
  const archive = await openArchive(file);
  checkUsable(file, archive.listing);
  await importArchive(into, file, archive, task);
}

async function applied(on: Computer, source: ReleaseSource, version: string, stored?: ClusterRecord) {
  const spec = { provider: { local: {} }, kubernetes: { version }, release: { source } };
  const text = JSON.stringify({ apiVersion: 'slipway.dev/v1', kind: 'Cluster', metadata: { name: 'dev' }, spec });
  const { record, findings } = await desiredRecord(on as any, { spec: parseSpec(text, 'cluster.yaml') }, stored);
  expect(findings).toEqual([]);
  return { ...record, phase: 'created' } as const;
}

async function releaseOf(on: Computer, { releaseSource, version, imageTags }: ClusterRecord) {
  const request = requestOf(releaseSource, version);
  return withTags(on, request, await ensureRelease(on, request, task), imageTags![version]!, task);
}

const referencesIn = ({ images }: Awaited<ReturnType<typeof releaseOf>>) =>
  Object.fromEntries(Object.entries(images).map(([name, { reference }]) => [name, reference]));

test.each(['upstream', 'packages'] as const)("an earlier table's archive of %s makes a cluster", async (source) => {
  const [file, then, on] = [await archiveOf(source, '1.33.1'), describeRelease(source, '1.33.1'), await computer()];
  table.earlier = false;
  expect(describeRelease(source, '1.33.1')).not.toEqual(then);
  await take(on, file);
  const record = await applied(on, source, '1.33');
  expect([record.version, imagesAt(record, record.version)]).toEqual(['1.33.1', then]);
  expect(referencesIn(await releaseOf(on, record))).toEqual(then.references);
  // Only `release build` asks for today's.
  expect(await findRelease(on, { ...requestOf(source, '1.33.1'), current: true })).toBeUndefined();
});

test("a cluster keeps its images when today's release takes the place of its own", async () => {
  const on = await computer();
  await take(on, await archiveOf('upstream', '1.33.1'));
  const record = await applied(on, 'upstream', '1.33');
  const before = await releaseOf(on, record);
  table.earlier = false;
  await take(on, await archiveOf('upstream', '1.33.1'));
  expect(await applied(on, 'upstream', '1.33', record)).toEqual(record);
  expect({ ...(await releaseOf(on, record)), id: before.id }).toEqual(before);
  expect(imagesAt(await applied(on, 'upstream', '1.33'), '1.33.1')).toEqual(describeRelease('upstream', '1.33.1'));
});

test("on another computer, today's images of packages stand in under the cluster's names", async () => {
  const record = await applied(await computer(), 'packages', '1.33');
  const then = describeRelease('packages', '1.33.1');
  table.earlier = false;
  const on = await computer();
  await take(on, await archiveOf('packages', '1.33.1'));
  expect(await applied(on, 'packages', '1.33', record)).toEqual(record);
  const release = await releaseOf(on, record);
  expect(referencesIn(release)).toEqual(then.references);
  expect(release.images.pause.archivedAs).toBe(describeRelease('packages', '1.33.1').references.pause);

  const withEtcd = (etcd: string) => releaseOf(on, { ...record, imageTags: { '1.33.1': { etcd } } });
  expect(await withEtcd('3.5.9-0')).toMatchObject({ etcdTag: '3.5.9-0' });
  for (const tag of ['3.4.30-0', '3.5.99-0'])
    await expect(withEtcd(tag)).rejects.toMatchObject({ code: 'RELEASE_IMAGE_UNAVAILABLE' });
});

test("an upgrade goes by the imported patches, and starts from the cluster's own etcd", async () => {
  const on = await computer();
  const record = await applied(on, 'upstream', '1.31');
  const files = [await archiveOf('upstream', '1.32.1'), await archiveOf('upstream', '1.33.1')];
  table.earlier = false;
  const hops = async (version: string) => hopsOf(await applied(on, 'upstream', version, record));
  expect((await hops('1.33')).map(describeHop)).not.toContain('1.32.1');
  for (const file of files) await take(on, file);
  expect((await hops('1.33')).map(describeHop)).toEqual(['1.32.1', '1.33.1']);
  expect((await hops('1.34')).map(({ version, etcdTag }) => etcdTag ?? minorOf(version))).toEqual([
    32,
    33,
    '3.5.32-0',
    34,
  ]);
});

test('a release with an older minor of etcd does not take the cluster back to it', async () => {
  const on = await computer();
  const file = await archiveOf('upstream', '1.35.1');
  table.earlier = false;
  const record = await applied(on, 'upstream', '1.34');
  await take(on, file);
  const { etcdTag } = imagesAt(record, record.version);
  expect(hopsOf(await applied(on, 'upstream', '1.35', record))).toEqual([{ version: '1.35.1', etcdTag }]);
});
