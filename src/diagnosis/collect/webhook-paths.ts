import { once } from 'node:events';
import { connect } from 'node:tls';
import { codeOf } from '../../model/error.ts';
import { mapLimit } from '../../util/concurrency.ts';
import type { Probe, Snapshot } from '../snapshot.ts';
import { type Backend, webhookBackends } from './backends.ts';
import { attempt } from './gaps.ts';
import type { Hop, Hops } from './hops.ts';

const HANDSHAKE_MS = 4000;
const MOST_BACKENDS = 20;
const PODS_PER_BACKEND = 3;

/** Verifies the pod's certificate as an API server would. */
async function handshake(hops: Hops, hop: Hop, { service, caBundle }: Backend): Promise<Probe> {
  const started = performance.now();
  const { error } = await attempt(HANDSHAKE_MS, hops.signal, async (signal) => {
    const stream = await hops.hostOf(hop.from).dial(hop.address, hop.port, signal);
    stream.on('error', () => undefined);
    try {
      const ca = caBundle ? Buffer.from(caBundle, 'base64') : undefined;
      const socket = connect({ socket: stream, servername: `${service.name}.${service.namespace}.svc`, ca });
      socket.on('error', () => undefined);
      await once(socket, 'secureConnect', { signal }).finally(() => socket.destroy());
    } finally {
      stream.destroy();
    }
  });
  const durationMs = Math.round(performance.now() - started);
  const probe = { ...hop, kind: 'webhook-tls', durationMs } as const;
  if (!error) return { ...probe, outcome: 'ok' };
  if (/CERT|SIGNATURE|ISSUER/.test(codeOf(error) ?? ''))
    return { ...probe, outcome: 'untrusted', detail: error.message };
  return durationMs >= HANDSHAKE_MS - 50
    ? { ...probe, outcome: 'timeout', detail: `no TLS handshake within ${HANDSHAKE_MS / 1000} s` }
    : { ...probe, outcome: 'failed', detail: error.message };
}

/** From each API server's machine to each webhook's Service and pods, and to each pod from its own node. */
export async function probeWebhooks(hops: Hops, { api = {}, machines = [] }: Snapshot): Promise<Probe[]> {
  const read = machines.filter(({ host }) => host);
  const planes = read.filter(({ role }) => role === 'control-plane').map(({ name }) => name);
  const planned = webhookBackends(api)
    .slice(0, MOST_BACKENDS)
    .flatMap((backend) => {
      const { service, webhook, clusterIP, pods } = backend;
      const about = { service: `${service.namespace}/${service.name}`, webhook };
      const toService = (clusterIP && clusterIP !== 'None' ? [clusterIP] : []).flatMap((address) =>
        planes.map((from): Hop => ({ kind: 'webhook-service', from, address, port: backend.port, ...about })),
      );
      const toPods = pods.slice(0, PODS_PER_BACKEND).flatMap(({ name, node, address, port }) =>
        [...new Set([...planes, ...read.flatMap((machine) => (machine.name === node ? [node] : []))])].map(
          (from): Hop => ({
            kind: 'webhook-pod',
            from,
            to: node,
            address,
            port,
            ...about,
            pod: `${service.namespace}/${name}`,
          }),
        ),
      );
      return [...toService, ...toPods].map((hop) => ({ hop, backend }));
    });
  const tried = await hops.connect(planned.map(({ hop }) => hop));
  const open = planned.filter(
    ({ hop }, index) => hop.kind === 'webhook-pod' && planes.includes(hop.from) && tried[index]?.outcome === 'ok',
  );
  const closed = tried.filter(({ from, to, outcome }) => from === to && outcome === 'refused');
  const [handshakes, reports] = await Promise.all([
    mapLimit(open, 32, ({ hop, backend }) => handshake(hops, hop, backend)),
    hops.round(closed.map(({ from, address }) => ({ from, words: ['pod_ports', address] }))),
  ]);
  const withPorts = (probe: Hop & Probe): Probe => {
    const found = reports(probe.from)('ports')
      .map((line) => line.split(' '))
      .find(([address]) => address === probe.address);
    return found && closed.includes(probe) ? { ...probe, listening: found.slice(1).map(Number) } : probe;
  };
  return [...tried.map(withPorts), ...handshakes];
}
