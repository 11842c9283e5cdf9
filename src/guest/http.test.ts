import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { createServer as createPlainServer, type RequestListener, type Server } from 'node:http';
import { createServer } from 'node:https';
import { type AddressInfo, connect } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { serverCertificate } from '../../test/bed/backed/certificate.ts';
import { pauseAskedBy } from '../util/retry-after.ts';
import { ApiClient, type Call, type Tls } from './http.ts';

const { ca, cert, key } = serverCertificate();
const { fingerprint, fingerprint256 } = new X509Certificate(cert);

async function listening(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return (server.address() as AddressInfo).port;
}

/** A service that gives these answers in turn, and then 200. */
async function service(...answers: RequestListener[]) {
  const seen: string[] = [];
  const server = createServer({ cert, key }, (request, response) => {
    seen.push(request.method ?? '');
    (answers.shift() ?? status(200))(request, response);
  });
  const port = await listening(server);
  const send = (call: Partial<Call> = {}, tls: Tls = { ca }, env = {}) => {
    const client = new ApiClient({ service: 'Cloud', env, tls });
    onTestFinished(() => client.close());
    return client.send({ url: `https://127.0.0.1:${port}/things?token=hush`, ...call }, AbortSignal.timeout(20_000));
  };
  return { seen, send, port };
}

const status =
  (code: number, headers = {}, body = '{}'): RequestListener =>
  (_, response) =>
    void response.writeHead(code, headers).end(body);
const drop: RequestListener = ({ socket }) => void socket.destroy();

test('a certificate passes by its authority, its thumbprint or an opt-out, and nothing is sent to any other', async () => {
  const { seen, send } = await service();
  for (const tls of [
    {},
    { thumbprint: '00'.repeat(32) },
    { ca, insecureSkipVerify: true, thumbprint: '00'.repeat(20) },
  ])
    await expect(send({}, tls)).rejects.toMatchObject({ code: 'PROVIDER_UNTRUSTED', transient: false });
  await expect(send({}, { thumbprint: 'AB:CD' })).rejects.toMatchObject({ code: 'PROVIDER_THUMBPRINT_INVALID' });
  expect(seen).toEqual([]);
  for (const tls of [
    { ca },
    { thumbprint: fingerprint },
    { thumbprint: fingerprint256.toLowerCase() },
    { insecureSkipVerify: true },
  ])
    expect((await send({}, tls)).status).toBe(200);
});

test('a thumbprint is checked behind a proxy too', async () => {
  const { seen, send, port } = await service();
  const proxy = createPlainServer().on('connect', (_, socket) => {
    const onward = connect(port, '127.0.0.1', () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
    socket
      .on('error', () => onward.destroy())
      .pipe(onward.on('error', () => socket.destroy()))
      .pipe(socket);
  });
  const [call, env] = [
    { url: 'https://cloud.invalid/' },
    { HTTPS_PROXY: `http://127.0.0.1:${await listening(proxy)}` },
  ];
  await expect(send(call, { thumbprint: '00'.repeat(20) }, env)).rejects.toMatchObject({ code: 'PROVIDER_UNTRUSTED' });
  expect(seen).toEqual([]);
  expect((await send(call, { thumbprint: fingerprint }, env)).status).toBe(200);
});

test('a call that may have taken effect is repeated only if that is harmless', async () => {
  const reading = await service(drop, status(502));
  expect([(await reading.send()).status, reading.seen.length]).toEqual([200, 3]);
  const creating = await service(status(429, { 'retry-after': '0' }), drop, status(502));
  const lost = await creating.send({ method: 'POST', json: {} }).catch((error: unknown) => error);
  expect(lost).toMatchObject({ transient: true, message: expect.not.stringContaining('hush') });
  expect([(await creating.send({ method: 'POST' })).status, creating.seen.length]).toEqual([502, 3]);
});

test('a SOAP fault and a redirect are answers, and a page in place of JSON is named', async () => {
  const { send } = await service(status(500, {}, '<soapenv:Fault>'), status(302, { location: '/login' }, '<html>'));
  expect((await send()).status).toBe(500);
  const moved = await send();
  expect(moved.status).toBe(302);
  expect(() => moved.json()).toThrow('something other than JSON');
});

test('Retry-After is seconds or a date, and never more than a minute', () => {
  const now = Date.parse('Tue, 02 Dec 2025 10:00:00 GMT');
  const headers = ['2', 'Tue, 02 Dec 2025 10:00:05 GMT', 'Tue, 02 Dec 2025 09:00:00 GMT', '86400', 'soon', undefined];
  expect(headers.map((header) => pauseAskedBy(header, now))).toEqual([2000, 5000, 0, 60_000, undefined, undefined]);
});
