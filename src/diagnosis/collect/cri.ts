import type { RuntimeContainer, RuntimeState } from '../snapshot.ts';

type Value = bigint | Buffer;

/** One protobuf message, read without its schema. A damaged one yields the fields before the damage. */
class Message {
  readonly #fields: (readonly [number, Value])[] = [];

  constructor(bytes: Buffer) {
    let at = 0;
    const varint = (): bigint => {
      let value = 0n;
      for (let shift = 0n; at < bytes.length && shift < 70n; shift += 7n) {
        const byte = bytes[at++] ?? 0;
        value |= BigInt(byte & 127) << shift;
        if (byte < 128) break;
      }
      return value;
    };
    while (at < bytes.length) {
      const tag = Number(BigInt.asUintN(31, varint()));
      if ((tag & 7) === 0) this.#fields.push([tag >> 3, varint()]);
      else if ((tag & 7) === 2) {
        const length = Number(varint());
        this.#fields.push([tag >> 3, bytes.subarray(at, (at += length))]);
      } else break;
    }
  }

  messages(field: number): Message[] {
    return this.#all(field).flatMap((value) => (typeof value === 'bigint' ? [] : [new Message(value)]));
  }

  text(field: number): string {
    return this.#all(field)[0]?.toString() ?? '';
  }

  number(field: number): number {
    const [value] = this.#all(field);
    return typeof value === 'bigint' ? Number(BigInt.asIntN(64, value)) : 0;
  }

  #all(field: number): Value[] {
    return this.#fields.flatMap(([number, value]) => (number === field ? [value] : []));
  }
}

/** `printed` is, in base64, what `curl -i` made of a gRPC call. Neither is set when curl could not make such a call. */
function replyOf(printed: string | undefined): { message?: Message; error?: string } {
  const bytes = Buffer.from(printed ?? '', 'base64');
  const text = bytes.toString('latin1');
  const unreached = /^curl: \((7|28|52|55|56)\) (.*)/.exec(text)?.[2];
  if (unreached) return { error: `/run/containerd/containerd.sock: ${unreached}` };
  if (!text.startsWith('HTTP/2')) return {};
  const start = text.indexOf('\r\n\r\n') + 4;
  const refusal = /^grpc-message: (.+)/m.exec(text.slice(0, start))?.[1];
  if (refusal) return { error: refusal.trim() };
  if (bytes[start] !== 0 || bytes.length < start + 5) return {};
  return { message: new Message(bytes.subarray(start + 5, start + 5 + bytes.readUInt32BE(start + 1))) };
}

export function criStatus(
  status?: string,
  version?: string,
): Pick<RuntimeState, 'criError' | 'conditions' | 'version'> {
  const { message, error } = replyOf(status);
  const conditions = message
    ?.messages(1)[0]
    ?.messages(1)
    .map((each) => ({ type: each.text(1), status: each.number(2) === 1, message: each.text(4) || undefined }));
  return { criError: error, conditions, version: replyOf(version).message?.text(3) };
}

const STATES = ['created', 'running', 'exited'] as const;

export function criContainers(printed: string | undefined): RuntimeContainer[] | undefined {
  return replyOf(printed)
    .message?.messages(1)
    .map((container) => {
      const labels = new Map(container.messages(8).map((entry) => [entry.text(1), entry.text(2)]));
      const [metadata] = container.messages(3);
      return {
        name: metadata?.text(1) ?? '',
        pod: labels.get('io.kubernetes.pod.name'),
        namespace: labels.get('io.kubernetes.pod.namespace'),
        state: STATES[container.number(6)] ?? 'unknown',
        attempt: metadata?.number(2),
        createdAt: new Date(container.number(7) / 1e6).toISOString(),
      };
    });
}
