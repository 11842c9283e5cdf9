import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ensureAge, findAge } from './age.ts';

test("a mirror's age is refused unless it has the digest that Slipway carries", async () => {
  const asked: unknown[] = [];
  const server = createServer(({ url }, response) => (asked.push(url), response.end('another program')));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const context = { cacheDirectory: mkdtempSync(join(tmpdir(), 'slipway-age-')), env: {} };
  onTestFinished(() => {
    server.close();
    rmSync(context.cacheDirectory, { recursive: true });
  });
  const mirrors = { github: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
  const request = { source: 'upstream', version: '1.34.3', architecture: 'arm64', nodeBase: false, mirrors } as const;
  const task = { signal: new AbortController().signal, progress: () => undefined };
  await expect(ensureAge(context, request, task)).rejects.toMatchObject({
    code: 'AGE_UNAVAILABLE',
    cause: { code: 'CHECKSUM_MISMATCH' },
  });
  expect(asked).toEqual(['/FiloSottile/age/releases/download/v1.2.1/age-v1.2.1-linux-arm64.tar.gz']);
  expect(await findAge(context, request)).toBeUndefined();
});
