import type { Output } from '../util/process.ts';
import { type Http, parseJson, REQUEST_TIMEOUT_MS } from './http.ts';

interface ExecStatus {
  readonly status?: string;
  readonly message?: string;
  readonly details?: { readonly causes?: readonly { reason?: string; message?: string }[] };
}

/** Runs a command through the `exec` subresource. A non-zero exit is a result, not an error. */
export async function execInPod(
  http: Http,
  podPath: string,
  command: readonly string[],
  signal: AbortSignal,
): Promise<Output> {
  const { WebSocket } = await import('ws');
  const query = new URLSearchParams({ stdout: 'true', stderr: 'true' });
  for (const word of command) query.append('command', word);
  const call = { method: 'GET', path: `${podPath}/exec` };
  const headers = await http.headers();
  signal.throwIfAborted();
  const socket = new WebSocket(http.urlOf(`${call.path}?${query}`), 'v4.channel.k8s.io', {
    agent: http.agent,
    headers,
    perMessageDeflate: false,
  });
  const done = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const output = new Promise<Output>((resolve, reject) => {
    // A frame's first byte is its channel: 1 stdout, 2 stderr, 3 the final status.
    const channels: Buffer[][] = [[], [], [], []];
    const read = (channel: number): string => Buffer.concat(channels[channel] ?? []).toString();
    timer = setTimeout(() => reject(http.failure(new Error('exec did not start in time'))), REQUEST_TIMEOUT_MS);
    signal.addEventListener('abort', () => reject(signal.reason), { signal: done.signal });
    socket.on('open', () => clearTimeout(timer));
    socket.on('error', (error) => reject(http.failure(error)));
    socket.on('unexpected-response', (_, response) => {
      let text = '';
      response.setEncoding('utf8').on('data', (chunk: string) => (text += chunk));
      response.on('error', (error) => reject(http.failure(error)));
      response.on('end', () => reject(http.refusal(call, { status: response.statusCode ?? 0, text })));
    });
    socket.on('message', (frame: Buffer) => {
      channels[frame[0] ?? 0]?.push(frame.subarray(1));
      const status = frame[0] === 3 ? (parseJson(read(3)) as ExecStatus | undefined) : undefined;
      if (!status) return;
      const exitCode =
        status.status === 'Success' ? '0' : status.details?.causes?.find((c) => c.reason === 'ExitCode')?.message;
      if (exitCode === undefined) reject(http.refusal(call, { status: 500, text: read(3) }));
      else resolve({ exitCode: Number(exitCode), stdout: read(1), stderr: read(2) });
    });
    socket.on('close', () => reject(http.failure(new Error('the exec stream ended before the command did'))));
  });
  return output.finally(() => {
    clearTimeout(timer);
    done.abort();
    socket.terminate();
  });
}
