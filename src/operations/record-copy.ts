import { keepTimerState } from '../backup/timer-state.ts';
import { hasStamp, readStamp } from '../host/facts.ts';
import { HOME } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { quote } from '../host/quote.ts';
import { runScript } from '../host/script.ts';
import { decode, encode } from '../state/format.ts';
import { type ClusterRecord, type MachineRecord, type Pki, RECORD_FORMAT } from '../state/record.ts';
import { controlPlanesOf } from './roster.ts';

// The control planes keep a copy of the record, from which `adopt` rebuilds a lost state. It has none of the keys: those
// of the cluster are on the machines anyway, and the others must not be.

export const RECORD_COPY = `${HOME}/record.json`;
const DEADLINE_MS = 5000;

const NO_PAIR = { certificate: '', key: '' };
const NO_KEYS: Pki = {
  ca: NO_PAIR,
  etcdCa: NO_PAIR,
  frontProxyCa: NO_PAIR,
  serviceAccount: { publicKey: '', key: '' },
  admin: NO_PAIR,
  encryptionKey: '',
};

const withoutLogins = (record: ClusterRecord): ClusterRecord => ({
  ...record,
  providerMemory: Object.fromEntries(
    Object.entries(record.providerMemory).filter(([key]) => !key.startsWith('secret/')),
  ),
});

export function encodeCopy(record: ClusterRecord): string {
  const { backupKey, adopted } = record;
  return encode(RECORD_FORMAT, {
    ...withoutLogins(record),
    pki: NO_KEYS,
    backupKey: backupKey && { recipient: backupKey.recipient },
    adopted: adopted && { ...adopted, files: adopted.files.map((file) => ({ ...file, content: '' })) },
  });
}

export const decodeCopy = (text: string, cluster: string, machine: string): ClusterRecord =>
  decode(RECORD_FORMAT, text, cluster, `${machine}:${RECORD_COPY}`);

interface Reach {
  host(machine: MachineRecord): Host;
  outage(machine: MachineRecord): string | undefined;
}

/** Sends the record to the control planes in the background. Nothing waits for that, or fails with it. */
export class RecordCopies {
  readonly #reach: Reach;
  readonly #sending = new Map<string, Promise<void>>();
  readonly #sent = new Map<string, string>();
  #latest: ClusterRecord | undefined;

  constructor(reach: Reach) {
    this.#reach = reach;
  }

  /** For a record that has just been stored. */
  offer(record: ClusterRecord): void {
    this.#latest = record.phase === 'created' ? record : undefined;
    for (const machine of controlPlanesOf(record)) {
      const earlier = this.#sending.get(machine.name) ?? Promise.resolve();
      this.#sending.set(
        machine.name,
        earlier.then(() => this.#send(machine)),
      );
    }
  }

  /** A record may have been stored before the machines were seen, so the last one is offered once more. */
  async finish(): Promise<void> {
    if (this.#latest) this.offer(this.#latest);
    await Promise.all(this.#sending.values());
  }

  async #send(machine: MachineRecord): Promise<void> {
    const record = this.#latest;
    if (!record || machine.joining || machine.leaving?.final || this.#reach.outage(machine)) return;
    const copy = encodeCopy(record);
    const forTimer = keepTimerState(withoutLogins(record));
    if (this.#sent.get(machine.name) === copy + forTimer) return;
    // An older copy of the state must not overwrite what a newer one has left.
    const text = `${hasStamp('cluster', record.id)} || exit 0
newest=$(${readStamp('generation')})
[ "\${newest:-0}" -le ${record.generation} ] || exit 0
printf %s ${quote(copy)} >${RECORD_COPY}.new
mv ${RECORD_COPY}.new ${RECORD_COPY}
${forTimer}`;
    this.#sent.set(machine.name, copy + forTimer);
    try {
      const script = { purpose: "keep a copy of the cluster's record", lock: 'record', text };
      await runScript(this.#reach.host(machine), script, AbortSignal.timeout(DEADLINE_MS));
    } catch {
      // The next change of the record, or the next operation, sends it again.
    }
  }
}
