// Slipway's HTTP client without TLS and streams, for tests that make many runs or have a clock of their own.
import { KubeClient } from '../../src/kube/client.ts';
import { Http, type HttpRequest } from '../../src/kube/http.ts';
import type { Simulator } from './simulator.ts';

/** Sends every request of this process straight to the simulator, until the returned function is called. */
export function bypassTls(simulator: Pick<Simulator, 'request'>): () => void {
  const { text, stream } = Http.prototype;
  const { exec } = KubeClient.prototype;

  Http.prototype.text = async function (call: HttpRequest, signal: AbortSignal) {
    const { hostname, port } = new URL(this.urlOf(''));
    const body = call.body === undefined ? undefined : JSON.parse(JSON.stringify(call.body));
    const reply = await simulator.request(hostname, Number(port), { ...call, body }, signal).catch((error: unknown) => {
      throw signal.aborted ? signal.reason : this.failure(error);
    });
    if (reply.status !== 200) throw this.refusal(call, reply);
    return reply.text;
  };
  Http.prototype.stream = async function* (call, signal) {
    yield Buffer.from(await this.text(call, signal));
  };
  KubeClient.prototype.exec = function (namespace, pod, command, signal) {
    const query = new URLSearchParams(command.map((word): [string, string] => ['command', word]));
    return this.get(`/api/v1/namespaces/${namespace}/pods/${pod}/exec?${query}`, signal);
  };

  return () => {
    Object.assign(Http.prototype, { text, stream });
    Object.assign(KubeClient.prototype, { exec });
  };
}
