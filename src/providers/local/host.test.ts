import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Engine } from './engine.ts';
import { ContainerHost } from './host.ts';

function execWith(podman: string) {
  const folder = mkdtempSync(join(tmpdir(), 'slipway-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'podman'), `#!/bin/sh\n${podman}`, { mode: 0o700 });
  const host = new ContainerHost(new Engine('podman', { PATH: folder }), { id: 'a1', name: 'cp-1', ports: new Map() });
  return host.exec(['true'], { signal: new AbortController().signal });
}

test("a session that is killed is a lost connection, and not the command's answer", async () => {
  await expect(execWith('kill -KILL $$')).rejects.toMatchObject({
    transient: true,
    message: expect.stringMatching(/cp-1 was lost/),
  });
  expect(await execWith('exit 128')).toMatchObject({ exitCode: 128 });
});
