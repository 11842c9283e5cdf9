import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { createServer } from 'node:https';
import { type AddressInfo, connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Duplex, PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { selfSigned } from '../../test/fixtures/webhook/certificate.ts';
import { KubeClient } from './client.ts';
import type { Connection } from './connection.ts';
import { EtcdClient } from './etcd.ts';
import { connectionFromKubeconfig } from './foreign.ts';
import { Http } from './http.ts';

const identity = selfSigned('127.0.0.1');
const { signal } = new AbortController();
type Handler = (
  url: URL,
  request: IncomingMessage,
  body: string,
) => [number, unknown, Record<string, string>?] | undefined;

async function serve(handle: Handler) {
  const server = createServer(identity, async (request, response) => {
    const reply = handle(new URL(request.url ?? '', 'https://127.0.0.1'), request, await text(request));
    if (reply)
      response.writeHead(reply[0], reply[2]).end(typeof reply[1] === 'string' ? reply[1] : JSON.stringify(reply[1]));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const { port } = server.address() as AddressInfo;
  const connection = { url: `https://127.0.0.1:${port}`, ca: identity.cert };
  return { server, port, connection, client: open(connection) };
}

function open(connection: Connection): KubeClient {
  const client = new KubeClient(connection);
  onTestFinished(() => client.close());
  return client;
}

describe('KubeClient', () => {
  test('follows pages and keeps the query', async () => {
    const { client } = await serve(({ searchParams }) => [
      200,
      searchParams.get('continue') === 'a+b'
        ? { items: [searchParams.get('labelSelector')] }
        : { items: ['first'], metadata: { continue: 'a+b' } },
    ]);
    expect(await client.list('/pods?labelSelector=app', signal)).toEqual(['first', 'app']);
  });

  test('lists in one piece when its pages have expired', async () => {
    const { client } = await serve(({ searchParams }) => {
      if (searchParams.has('continue')) return [410, { kind: 'Status', reason: 'Expired' }];
      const paged = searchParams.has('limit');
      return [200, paged ? { items: ['gone'], metadata: { continue: 'a' } } : { items: [searchParams.get('q')] }];
    });
    expect(await client.list('/pods?q=whole', signal)).toEqual(['whole']);
  });

  test('sends a throttled request again after the pause that was asked for', async () => {
    const times: number[] = [];
    const { client } = await serve((_url, _request, body) =>
      times.push(performance.now()) === 1 ? [429, 'Too many requests', { 'retry-after': '1' }] : [201, body],
    );
    expect(await client.create('/pods', { a: 1 }, signal)).toEqual({ a: 1 });
    expect(times[1]! - times[0]!).toBeGreaterThan(900);
  });

  test.each([
    ['0', false, 11],
    ['0', true, 1],
    ['3600', false, 1],
  ])('gives up on throttling with Retry-After %s (once: %s) after %i requests', async (pause, single, expected) => {
    let count = 0;
    const { client } = await serve(() => [429, `request ${++count}`, { 'retry-after': pause }]);
    await expect(client.create('/pods', {}, signal, { once: single })).rejects.toMatchObject({
      transient: true,
      message: `request ${expected}`,
    });
  });

  test("takes only the API server's 404 for absence", async () => {
    const { client } = await serve(({ pathname }) => [404, pathname === '/api' ? { kind: 'Status' } : '<html>']);
    expect(await client.find('/api', signal)).toBeUndefined();
    await client.delete('/api', signal);
    await expect(client.find('/proxy', signal)).rejects.toMatchObject({ status: 404 });
  });

  test.each([
    [403, false],
    [409, false],
    [429, true],
    [503, true],
  ])('HTTP %i is transient: %s', async (status, transient) => {
    const { client } = await serve(() => [status, { kind: 'Status', message: 'why' }]);
    await expect(client.get('/', signal)).rejects.toMatchObject({ status, transient, message: 'why' });
  });

  test('refuses a wrong CA or name for good, and a closed port for now', async () => {
    const { connection, server } = await serve(() => [200, {}]);
    for (const change of [{ ca: selfSigned('127.0.0.1').cert }, { serverName: 'other.test' }]) {
      const request = open({ ...connection, ...change }).get('/', signal);
      await expect(request).rejects.toMatchObject({ code: 'API_TLS', transient: false });
    }
    server.close();
    await expect(open(connection).get('/', signal)).rejects.toMatchObject({ code: 'API_UNREACHABLE', transient: true });
  });

  test('gives up on a silent server, at the deadline or when told to', async () => {
    const { connection, client } = await serve(() => undefined);
    const request = new Http(connection).text({ method: 'GET', path: '/', timeoutMs: 50 }, signal);
    await expect(request).rejects.toMatchObject({ transient: true });
    await expect(client.get('/', AbortSignal.timeout(50))).rejects.toMatchObject({ name: 'TimeoutError' });
  });

  test('verifies TLS over a plain stream, and keeps that stream', async () => {
    const { connection, port } = await serve(() => [200, { ok: true }]);
    let dials = 0;
    const dial = async (): Promise<Duplex> => {
      dials++;
      const [writable, readable] = [new PassThrough(), new PassThrough()];
      writable.pipe(connect(port, '127.0.0.1').on('error', () => undefined)).pipe(readable);
      return Duplex.from({ writable, readable });
    };
    const client = open({ ...connection, dial });
    expect([await client.get('/', signal), await client.get('/', signal), dials]).toEqual([
      { ok: true },
      { ok: true },
      1,
    ]);
    const misnamed = open({ ...connection, url: 'https://other.test', dial });
    await expect(misnamed.get('/', signal)).rejects.toMatchObject({ code: 'API_TLS' });
  });

  test('applies every field, and looks again for a kind that was not there', async () => {
    const resources = [{ name: 'widgets/status', kind: 'Widget', namespaced: true }];
    const { client } = await serve((url, request, body) => [
      200,
      request.method === 'GET' ? { resources } : [url.pathname + url.search, JSON.parse(body)],
    ]);
    const widget = { apiVersion: 'a.test/v1', kind: 'Widget', metadata: { name: 'a/b' }, spec: { from: [1] } };
    await expect(client.apply(widget, signal)).rejects.toMatchObject({ code: 'KIND_UNKNOWN' });
    resources.push({ name: 'widgets', kind: 'Widget', namespaced: true });
    expect(await client.apply(widget, signal, { dryRun: true, namespace: 'n' })).toEqual([
      '/apis/a.test/v1/namespaces/n/widgets/a%2Fb?fieldManager=slipway&force=true&dryRun=All',
      widget,
    ]);
  });

  test('exec returns both streams and the exit code, and fails if the stream ends first', async () => {
    const { client, server } = await serve(() => undefined);
    new WebSocketServer({ server }).on('connection', (socket, request) => {
      const words = new URL(request.url ?? '', 'https://127.0.0.1').searchParams.getAll('command');
      const status = JSON.stringify({ status: 'Failure', details: { causes: [{ reason: 'ExitCode', message: '3' }] } });
      for (const frame of [`\x01${words.join('|')}`, '\x02oops']) socket.send(Buffer.from(frame));
      if (words[0] !== 'cut') socket.send(Buffer.from(`\x03${status}`));
      socket.close();
    });
    const output = await client.exec('n', 'p', ['a b', '&c'], signal);
    expect(output).toEqual({ exitCode: 3, stdout: 'a b|&c', stderr: 'oops' });
    await expect(client.exec('n', 'p', ['cut'], signal)).rejects.toThrow('ended before');
  });
});

test('an etcd member without a leader is not healthy', async () => {
  const status = { header: { member_id: '18446744073709551615', cluster_id: '2' }, version: '3.5.16' };
  const { connection } = await serve(({ pathname }) =>
    pathname.endsWith('/status') ? [200, status] : [503, { message: 'etcdserver: no leader' }],
  );
  const etcd = new EtcdClient(connection);
  expect(await etcd.status(signal)).toMatchObject({ memberId: '18446744073709551615', leader: undefined });
  await expect(etcd.read(signal)).rejects.toMatchObject({ transient: true });
  etcd.close();
});

describe('connectionFromKubeconfig', () => {
  function save(content: string | Buffer): string {
    const directory = mkdtempSync(join(tmpdir(), 'slipway-kubeconfig-'));
    onTestFinished(() => rmSync(directory, { recursive: true }));
    writeFileSync(join(directory, 'ca.crt'), identity.cert);
    writeFileSync(join(directory, 'config'), content);
    return join(directory, 'config');
  }
  const kubeconfig = (server: string, user: object): string =>
    [
      `clusters: [{name: c, cluster: {server: "${server}", certificate-authority: ca.crt}}]`,
      `users: [{name: u, user: ${JSON.stringify(user)}}]`,
      'contexts: [{name: one, context: {cluster: c, user: u}}]',
      'current-context: one',
    ].join('\r\n');
  const plugin = { command: process.execPath, args: ['-p', `'{"status": {"token": "secret"}}'`] };

  test.each([{ token: 'secret' }, { exec: plugin }])('reads UTF-16 with CRLF and a relative CA: %#', async (user) => {
    const { connection } = await serve((_, request) => [200, request.headers.authorization]);
    const file = save(Buffer.from(`\uFEFF${kubeconfig(connection.url, user)}`, 'utf16le'));
    expect(await open(await connectionFromKubeconfig(file)).text('/', signal)).toBe('Bearer secret');
  });

  test.each([
    ['', undefined, 'no current context'],
    ['token: "secret\nusers: [', undefined, 'not valid YAML'],
    [kubeconfig('https://127.0.0.1', {}), 'two', 'no context "two"'],
    [kubeconfig('http://127.0.0.1', {}), undefined, 'not an https:// URL'],
    [kubeconfig('https://127.0.0.1', { 'client-key': 'absent.key' }), undefined, 'absent.key'],
  ])('explains a bad file: %#', async (content, context, message) => {
    const error = await connectionFromKubeconfig(save(content), context).catch((thrown: unknown) => thrown);
    expect(error).toMatchObject({ badInput: true, message: expect.stringContaining(message) });
    expect(String(error)).not.toContain('secret');
  });
});
