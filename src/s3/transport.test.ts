import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { Bucket } from './bucket.ts';

// All else is tested against a real server, in test/e2e/recover/s3.test.ts.
test('an upload may take longer than the limit on silence, as long as it moves', { timeout: 120_000 }, async () => {
  const [size, stallMs] = [48 * 2 ** 20, 3000];
  const received: unknown[] = [];
  const server = createServer(async (request, response) => {
    let length = 0;
    for await (const chunk of request) {
      length += chunk.length;
      await sleep((chunk.length / size) * 2 * stallMs);
    }
    received.push(length, request.headers['content-length']);
    response.writeHead(200, { etag: '"1"' }).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const settings = {
    endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    credentials: { accessKeyId: 'id', secretAccessKey: 'key' },
  };
  const bucket = await Bucket.open('bucket', settings, { env: { HOME: '/nonexistent' }, stallMs, attempts: 1 });
  await bucket.swap('slow', Buffer.alloc(size), undefined, new AbortController().signal);
  expect(received).toEqual([size, `${size}`]);
});
