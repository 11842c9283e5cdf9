import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Operations } from '../../src/manager/settings.ts';
import { refuseOnErrors } from '../../src/model/error.ts';
import type { MachineStatus } from '../../src/model/results.ts';
import type { Context } from '../../src/operations/context.ts';
import { desiredRecord, type Request } from '../../src/operations/desired.ts';
import { kubeconfigOf } from '../../src/operations/kubeconfig.ts';
import { readCluster, withLock } from '../../src/operations/lookup.ts';
import { reviseRoster } from '../../src/operations/revise.ts';

const DAY_MS = 86_400_000;

/**
 * Operations for the controller on machines that are entries in a map. The spec, the keys, the roster, the lock and
 * the stored state are the engine's own. In place of all that it does to a provider, a host or a cluster there is a wait.
 */
export class SimulatedMachines implements Operations {
  /** By machine. One that is not here is ready. */
  readonly states = new Map<string, MachineStatus['state']>();
  /** By cluster: how long its certificates last. By default a year. */
  readonly daysLeft = new Map<string, number>();
  /** Clusters whose machines never answer. */
  readonly stuck = new Set<string>();
  readonly #machineMs: number;

  constructor(machineMs: number) {
    this.#machineMs = machineMs;
  }

  apply(context: Context, request: Request = {}): Promise<void> {
    return this.#converge(context, request, []);
  }

  machine: Operations['machine'] = (context, { name, machines }) =>
    this.#converge(context, { name }, [machines].flat());

  renewCertificates: Operations['renewCertificates'] = async (_, name = '') => this.daysLeft.delete(name);

  deleteCluster: Operations['deleteCluster'] = (context, name) =>
    withLock(context, name, 'delete', (_, lock) => lock.remove());

  status: Operations['status'] = async (context, name = '') => {
    const { version, machines: recorded } = (await readCluster(context, name)).value;
    await this.#answer(context, name, this.#machineMs / 10);
    const machines = recorded.map((each) => ({ ...each, address: null, state: this.states.get(each.name) ?? 'ready' }));
    const healthy = machines.every(({ state }) => state === 'ready');
    return { name, healthy, version, provider: 'simulated', machines, findings: [] };
  };

  checkCertificates: Operations['checkCertificates'] = async (_, name = '', days = 30) => {
    const daysLeft = this.daysLeft.get(name) ?? 365;
    const notAfter = new Date(Date.now() + daysLeft * DAY_MS).toISOString();
    const about = { machine: null, name: 'admin', path: null, subject: null, kind: 'certificate' } as const;
    const certificate = { ...about, notAfter, daysLeft, status: daysLeft < days ? 'expiring' : 'valid' } as const;
    return { name, ok: daysLeft >= days, certificates: [certificate], findings: [] };
  };

  async #answer({ signal }: Context, cluster: string, ms: number): Promise<void> {
    if (this.stuck.has(cluster) && !signal.aborted) await once(signal, 'abort');
    await sleep(ms, undefined, { signal });
  }

  #converge(outer: Context, request: Request, condemned: readonly string[]): Promise<void> {
    const name = request.spec?.cluster.metadata.name ?? request.name!;
    return withLock(outer, name, 'apply', async (context, lock) => {
      const stored = await context.store.read(name);
      const { record, findings } = await desiredRecord(context, request, stored?.value);
      refuseOnErrors(findings);
      for (const machine of record.machines)
        if (condemned.includes(machine.name) || this.states.get(machine.name) === 'missing')
          machine.condemned = 'named';
      record.machines = reviseRoster(record).filter(({ leaving }) => !leaving);
      let revision = await lock.write(record, stored?.revision);
      for (const machine of record.machines.filter(({ identity }) => !identity)) {
        const step = { step: machine.name, title: 'making it', subject: { kind: 'Machine', name: machine.name } };
        context.emit({ type: 'step-started', ...step });
        await this.#answer(context, name, this.#machineMs);
        Object.assign(machine, { identity: machine.name, joining: undefined, proven: true });
        revision = await lock.write(record, revision);
        context.emit({ type: 'step-finished', durationMs: this.#machineMs, ...step });
      }
      record.phase = 'created';
      record.infrastructure = { endpoint: { host: `${name}.invalid`, port: 6443 }, routesPodTraffic: false };
      await lock.write(record, revision);
      await lock.publish('kubeconfig', kubeconfigOf(record));
    });
  }
}
