import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ApiClient } from '../../guest/http.ts';
import { BOUNDS_VARIABLE } from '../../util/confined.ts';

// A server of the test's own stands in, so that a broken fence would ask no real metadata service.
vi.mock('../../util/metadata-address.ts', () => ({ isMetadataAddress: (host: string) => host === '127.0.0.1' }));

test('metadata addresses are told in any spelling', async () => {
  const { isMetadataAddress } = await vi.importActual<any>('../../util/metadata-address.ts');
  const hosts = ['169.254.169.254', '2852039166', '[::ffff:a9fe:a9fe]', '[fd00:ec2::254]', 'fe80::1', '168.63.129.16'];
  expect([...hosts, '10.0.0.1', '[fd00::1]', 'example.com'].filter(isMetadataAddress)).toEqual(hosts);
});

test('a confined spec reaches no such address, by number or by name', async () => {
  let asked = 0;
  const server = createServer((_, response) => response.end(String(++asked)));
  onTestFinished(() => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const ask = async (host: string, env: Record<string, string>) => {
    const client = new ApiClient({ service: 'The cloud', env });
    const url = `http://${host}:${(server.address() as AddressInfo).port}`;
    return client.send({ url, repeatable: false }, AbortSignal.timeout(30_000)).finally(() => client.close());
  };
  for (const host of ['127.0.0.1', 'localhost'])
    await expect(ask(host, { [BOUNDS_VARIABLE]: '{"folders":[],"own":[]}' })).rejects.toThrow(/metadata service/);
  expect((await ask('localhost', {})).text).toBe('1');
});
