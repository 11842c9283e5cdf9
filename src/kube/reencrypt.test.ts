import { expect, test } from 'vitest';
import { HttpError } from './client.ts';
import { reencryptSecrets } from './reencrypt.ts';

const NEW = 'k8s:enc:secretbox:v1:key-2:';
const task = { signal: new AbortController().signal, progress: () => undefined };
const secretKey = (name: string) => `/registry/secrets/default/${name}`;

/** etcd's ranges, and an API server that stores what it is asked to patch unless `answer` says otherwise. */
function world(entries: [string, string][], answer: (name: string) => number | string = () => NEW) {
  const [data, patched] = [new Map(entries), [] as string[]];
  const call = async (_: string, { key, range_end: end, limit }: any): Promise<any> => {
    const all = [...data]
      .filter(([each]) => each >= atob(key) && each < atob(end))
      .toSorted(([a], [b]) => (a < b ? -1 : 1));
    return {
      kvs: all.slice(0, limit).map(([each, value]) => ({ key: btoa(each), value: btoa(value) })),
      ...(all.length > limit && { more: true }),
    };
  };
  const patch = async (path: string): Promise<any> => {
    const name = decodeURIComponent(path.split('/').at(-1)!);
    const result = answer(name);
    patched.push(name);
    if (result === 404) data.delete(secretKey(name));
    if (typeof result === 'number')
      throw new HttpError('denied by policy', result, {}, { code: 'API_REFUSED', fix: '' });
    data.set(secretKey(name), `${result}\xff`);
  };
  return {
    data,
    patched,
    run: () => reencryptSecrets({ patch }, { etcd: { call }, root: '/registry/', prefix: NEW }, task),
  };
}

test('only Secrets under another key or in the clear are rewritten, over several pages', async () => {
  const kinds = [NEW, 'k8s:enc:secretbox:v1:key-21:', 'k8s\0'];
  const secrets = Array.from({ length: 150 }, (_, index): [string, string] => [
    secretKey(`s${index}`),
    `${kinds[index % 3]}x`,
  ]);
  const { data, patched, run } = world([
    ...secrets,
    ['/registry/secrets.example.com/a/b', 'x'],
    ['/registry/secretstores/a/b', 'x'],
  ]);
  expect([await run(), patched.length, new Set(patched).size]).toEqual([150, 100, 100]);
  expect([...data.values()].filter((value) => !value.startsWith(NEW))).toEqual(['x', 'x']);
});

test('one that is deleted meanwhile, or meets a conflict, does not stop it', async () => {
  let conflicts = 1;
  const { run } = world(
    [
      [secretKey('gone'), 'old'],
      [secretKey('busy'), 'old'],
    ],
    (name) => (name === 'gone' ? 404 : conflicts-- > 0 ? 409 : NEW),
  );
  expect(await run()).toBe(1);
});

test.each([
  ['a webhook refuses', 403, 'denied by policy'],
  ['a server writes with the old key', 'old', 'under another key'],
])('a Secret that %s is named', async (_, result, text) => {
  const { run } = world(
    [
      [secretKey('a'), 'old'],
      [secretKey('b'), 'old'],
    ],
    (name) => (name === 'a' ? result : NEW),
  );
  await expect(run()).rejects.toMatchObject({
    finding: {
      code: 'SECRETS_NOT_REWRITTEN',
      evidence: [{ source: 'Secret default/a', text: expect.stringContaining(text) }],
    },
  });
});
