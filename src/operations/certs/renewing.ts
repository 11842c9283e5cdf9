import { X509Certificate } from 'node:crypto';
import type { Task } from '../../engine/step.ts';
import { runScript } from '../../host/script.ts';
import type { Found } from '../../kubeadm/certificates.ts';
import { prepareRenewal, type Renewal } from '../../kubeadm/renewal.ts';
import { servedCertificate } from '../../kubeadm/served.ts';
import type { MachineRecord } from '../../state/record.ts';
import { within } from '../../util/deadline.ts';
import { ignoring } from '../../util/files.ts';
import { plural } from '../../util/words.ts';
import { confirmGeneration } from '../generation.ts';
import { addressOf, isEtcdMember } from '../roster.ts';
import type { Session } from '../session.ts';
import { whyNotServing } from '../steps/control-plane.ts';
import { approveServing } from '../steps/serving.ts';
import { requireSpare, requireSpareApi } from '../steps/quorum.ts';
import { apiComponentsOf, awaitRestart, bounce, type Restart, restart } from '../steps/restart.ts';
import { everyComponentOf } from '../steps/service.ts';
import { statusOfFound } from './survey.ts';

const HANDSHAKE_DEADLINE_MS = 10_000;
const ETCD_PORTS = { 'etcd-server': 2379, 'etcd-peer': 2380 };

/** The renewal of one machine's certificates. */
export class Renewing {
  readonly machine: MachineRecord;
  readonly renewable: readonly Found[];
  readonly expired: readonly string[];
  readonly #session: Session;
  #written: Renewal | undefined;
  /** Set once everything that reads the certificates has been started anew. */
  #revived: Restart | undefined;

  constructor(session: Session, machine: MachineRecord, renewable: readonly Found[]) {
    [this.#session, this.machine, this.renewable] = [session, machine, renewable];
    const statuses = renewable.map((found) => statusOfFound(machine.name, found));
    this.expired = statuses
      .filter(({ status, kind }) => status === 'expired' && kind !== 'self-signed')
      .map(({ name }) => name);
  }

  /**
   * For machines that are out of order already. It runs on all of them at once and waits for nothing, since none may be
   * able to serve without the others. Only a member of etcd that has lost its certificates and its voice is stopped.
   */
  async revive(task: Task): Promise<void> {
    const [session, machine] = [this.#session, this.machine];
    await this.#write(task);
    const cutOff =
      this.expired.some((name) => name in ETCD_PORTS) &&
      (await whyNotServing(session, { ...machine, role: 'etcd' }, task.signal)) !== undefined;
    // A new kubelet also ends the wait before a container that had crashed is tried again.
    const started = await bounce(session, machine, cutOff ? everyComponentOf(session, machine) : [], task);
    if (cutOff || machine.role !== 'control-plane') this.#revived = started;
  }

  /** The machine's turn in the roll. */
  async renew(task: Task): Promise<void> {
    const [session, machine] = [this.#session, this.machine];
    if (this.#revived) await awaitRestart(session, machine, this.#revived, task);
    else {
      await (machine.role === 'control-plane'
        ? requireSpareApi(session, machine, task)
        : confirmGeneration(session, task.signal));
      await this.#write(task);
      if (machine.role !== 'etcd') await restart(session, machine, apiComponentsOf(session, machine), task);
    }
    if (isEtcdMember(session.record, machine) && !(await this.#etcdShowsNewCertificates(task))) {
      await requireSpare(session, machine, 'mend', task);
      await restart(session, machine, everyComponentOf(session, machine), task);
    }
    // A kubelet whose serving certificate ran out has asked for one. Others' requests are for `apply` to judge.
    if (machine.role !== 'etcd')
      await approveServing(session, machine, task.signal).catch(ignoring('SERVING_CERTIFICATE_REFUSED'));
  }

  async #write(task: Task): Promise<void> {
    if (this.#written) return;
    task.progress(`writing ${plural(this.renewable.length, 'new certificate')}`);
    const renewal = await prepareRenewal(this.renewable, this.#session.record.pki);
    const script = { purpose: 'take its new certificates', lock: 'node', text: renewal.text };
    await runScript(this.#session.host(this.machine), script, task.signal);
    this.#written = renewal;
  }

  /** etcd reads its files at each handshake. Seeing that it did spares the cluster a restart of each member. */
  async #etcdShowsNewCertificates(task: Task): Promise<boolean> {
    const [session, machine] = [this.#session, this.machine];
    const signal = within(task.signal, HANDSHAKE_DEADLINE_MS);
    const shown = Object.entries(ETCD_PORTS).map(async ([name, port]) => {
      const issued = this.#written?.issued.get(name);
      if (!issued) return true;
      const target = { address: addressOf(machine), port };
      const served = await servedCertificate(session.host(machine), target, session.record.pki.etcdCa, signal).catch(
        () => undefined,
      );
      return served?.serialNumber === new X509Certificate(issued).serialNumber;
    });
    const all = (await Promise.all(shown)).every(Boolean);
    task.signal.throwIfAborted();
    return all;
  }
}
