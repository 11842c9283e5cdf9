import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { toolsFor } from './tools.ts';

vi.mock('../release/index.ts', () => ({
  listReleases: async () => [],
  ensureRelease: () => Promise.reject(new Error('the release is fetched')),
}));

async function argsWith(version: string, verb: string): Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), 'slipway-tools-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const script = `#!/bin/sh\nif [ "$1" = version ]; then echo ${version}; else echo "$@"; fi\n`;
  writeFileSync(join(folder, 'helm'), script, { mode: 0o755 });
  const release = { source: 'upstream', version: '1.34.3', architecture: 'amd64', nodeBase: false } as const;
  const task = { signal: new AbortController().signal, progress: () => undefined };
  const tools = toolsFor({ cacheDirectory: folder, env: { PATH: folder } }, release);
  return (await tools.run('helm', [verb], folder, task)).stdout.trim();
}

test.each([
  ['v3.17.0+g301108e', 'upgrade', 'upgrade'],
  ['v4.2.0+g3e5ed4b', 'upgrade', 'upgrade --server-side=false'],
  ['v4.2.0+g3e5ed4b', 'uninstall', 'uninstall'],
])('helm %s on the PATH is run for %s', async (version, verb, args) => {
  expect(await argsWith(version, verb)).toBe(args);
});

test('a helm on the PATH that lacks our flags is passed over', async () => {
  await expect(argsWith('v3.16.4+g7877b45', 'upgrade')).rejects.toThrow('the release is fetched');
});
