import { createHash, randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { describeBackup } from '../../src/backup/format.ts';
import { openPlace } from '../../src/backup/place.ts';
import { readBackup } from '../../src/backup/read.ts';
import { packBackup } from '../../src/backup/write.ts';
import { readKubeconfig } from '../../src/cli/kubeconfig/file.ts';
import { mergeKubeconfig } from '../../src/cli/kubeconfig/merge.ts';
import { readSavedPlan, writeSavedPlan } from '../../src/operations/saved-plan.ts';
import { Cache, entry, sha256Of } from '../../src/release/cache.ts';
import type { Artifact } from '../../src/release/release.ts';
import { inWorkspace, unwritable } from '../../src/release/workspace.ts';
import { Audit } from '../../src/server/audit.ts';
import { DirectoryStore } from '../../src/state/directory.ts';
import { decode } from '../../src/state/format.ts';
import { RECORD_FORMAT } from '../../src/state/record.ts';
import { sample } from '../fixtures/formats/sample.ts';

/** One way in which Slipway stores something in a folder. Each write has a number, and fills some pages of a disk. */
export interface Writer {
  write(folder: string, number: number): Promise<unknown>;
  /** The number of the last write that can be read. Throws if anything is damaged. */
  read(folder: string): Promise<number>;
}

const { signal } = new AbortController();
const task = { signal, progress: () => undefined };
const filling = () => randomBytes(7000).toString('base64');
const recordOf = (generation: number) => ({
  ...decode(RECORD_FORMAT, fs.readFileSync(sample('state-1.json'), 'utf8'), 'sample', 'sample'),
  generation,
  attachments: { file: filling() },
});
const storeIn = (folder: string) => new DirectoryStore(folder, RECORD_FORMAT);
const placeIn = (folder: string) => openPlace(folder, () => Promise.reject(new Error('It is no bucket.')));
const PART = entry<{ number: number; file: Artifact }>('part', 1);

export const WRITERS = {
  state: {
    async write(folder, number) {
      const store = storeIn(folder);
      const lock = await store.lock('sample', 'apply');
      try {
        await lock.write(recordOf(number), (await store.read('sample'))?.revision);
        lock.journal({ type: 'note', message: filling(), time: number });
      } finally {
        await lock.release();
      }
    },
    read: async (folder) => (await storeIn(folder).read('sample'))!.value.generation,
  },
  kubeconfig: {
    write(folder, number) {
      const name = `cluster-${number}`;
      const clusters = [{ name, cluster: { server: 'https://127.0.0.1:6443', 'certificate-authority-data': 'Q0E=' } }];
      const content = JSON.stringify({ clusters, users: [{ name, user: { 'client-key-data': filling() } }] });
      return mergeKubeconfig([join(folder, 'config')], { name, content }, true);
    },
    async read(folder) {
      const { users } = (await readKubeconfig(join(folder, 'config'))).document.toJS();
      if (users[0].name !== 'slipway-cluster-1') throw new Error('The first entry is lost.');
      return Number(users.at(-1).name.split('-').at(-1));
    },
  },
  backup: {
    async write(folder, number) {
      const data = randomBytes(9000);
      const bytes = Buffer.concat([data, createHash('sha256').update(data).digest()]);
      const snapshot = { path: join(process.env.TMPDIR!, 'etcd.db'), sha256: sha256Of(bytes), size: bytes.length };
      fs.writeFileSync(snapshot.path, bytes);
      const record = recordOf(number);
      const packed = packBackup({ description: describeBackup(record, new Date()), record, snapshot }, []);
      await (await placeIn(folder)).write(`sample-2026010${number}T000000Z-3f0c5a52.tar.gz`, packed, signal);
    },
    async read(folder) {
      const place = await placeIn(folder);
      const files = (await place.list(signal)).filter((name) => name.startsWith('sample-')).toSorted();
      const all = await Promise.all(files.map((file) => readBackup(place.read(file, signal), { file, keys: [] })));
      return all.at(-1)!.record.generation;
    },
  },
  cache: {
    write(folder, number) {
      const cache = new Cache(folder);
      return inWorkspace(cache, task, async (scratch) =>
        cache.save(PART, { number, file: await cache.add([Buffer.from(filling())], scratch) }, scratch),
      ).catch(unwritable(cache));
    },
    read: async (folder) => (await new Cache(folder).load(PART))!.number,
  },
  plan: {
    async write(folder, number) {
      const plan = await readSavedPlan(sample('plan-1.json'));
      await writeSavedPlan(join(folder, 'plan.json'), { ...plan, revision: `${number}`, resolved: filling() });
    },
    read: async (folder) => Number((await readSavedPlan(join(folder, 'plan.json'))).revision),
  },
  audit: {
    write: (folder, number) =>
      new Audit(join(folder, 'audit.jsonl')).record({
        tenant: 'a',
        user: `${number}`,
        address: null,
        action: filling(),
        outcome: 200,
      }),
    read: async (folder) => Number((await new Audit(join(folder, 'audit.jsonl')).recent('a'))[0]!.user),
  },
} satisfies Record<string, Writer>;
