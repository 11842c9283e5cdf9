import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import { runScript } from '../../host/script.ts';
import type { Leadership } from '../../kube/leases.ts';
import { ETCD_MANIFEST, MANIFESTS, startKubelet } from '../../kubeadm/configure.ts';
import { KEEPALIVED_CONFIG } from '../../kubeadm/floating-address.ts';
import { findingOf, isTransient, messageOf, SlipwayError } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import { backUp, changedPaths, dropBackup, restoreBackup } from '../../node/backup.ts';
import { filesFor, unpinImages } from '../../node/install.ts';
import { activateFiles, stageFiles, stageImages } from '../../node/staging.ts';
import { referenceUnder } from '../../release/repository.ts';
import type { MachineRecord } from '../../state/record.ts';
import type { Roll } from '../planner/work.ts';
import { isEtcdMember } from '../roster.ts';
import type { Session } from '../session.ts';
import { isAsAdopted } from '../stamps.ts';
import { crossesEtcdMinor, imagesAt, withoutHop } from '../versions.ts';
import { configure } from './control-plane.ts';
import { commitHop } from './hops.ts';
import { imagesOn, prepare } from './nodes.ts';
import { requireSpare } from './quorum.ts';
import { awaitReturn, baselineOf, everyComponentOf, liftCordon, quiesce, releaseLeases, whileOut } from './service.ts';

/** A control plane's API server needs the etcd beside it, and all its other pods need that API server. */
function withDependents(changed: readonly string[], all: readonly string[]): string[] {
  if (changed.includes('etcd')) return [...all];
  return all.filter((name) => (changed.includes('kube-apiserver') ? name !== 'etcd' : changed.includes(name)));
}

/** One change of one machine that is in service, with its way back. */
class Rolling {
  readonly #session: Session;
  readonly #machine: MachineRecord;
  readonly #task: Task;
  readonly #from: string;
  #what: Roll;
  /** The static pods that may run on other manifests than those of the backup. */
  #restarted: string[] = [];
  #leases: Leadership[] = [];

  constructor(session: Session, machine: MachineRecord, what: Roll, task: Task) {
    [this.#session, this.#machine, this.#what, this.#task] = [session, machine, what, task];
    this.#from = machine.version ?? session.record.version;
  }

  async run(): Promise<void> {
    const [session, machine, task] = [this.#session, this.#machine, this.#task];
    const { record } = session;
    const host = session.host(machine);
    await this.#guard();
    // Cut short by another machine's failure, this one would be left with its kubelet stopped.
    task.seeThrough?.();
    const distrust = this.#what.mending && this.#what.node;
    const { resumed } = await backUp(host, await session.settings(machine, task), { distrust }, task.signal);
    if (resumed) {
      this.#what = { ...this.#what, node: true, kubelet: true, components: machine.role !== 'worker', mending: true };
      this.#restarted = everyComponentOf(session, machine);
    }
    try {
      await this.#forward();
    } catch (error) {
      if (task.signal.aborted || isTransient(error)) throw error;
      throw await this.#back(error);
    }
    // The record goes first: until the backup is gone, the machine counts as half changed and is done again.
    if (machine.role === 'control-plane') await commitHop(session);
    await session.update(() => (machine.version = record.version));
    await this.#unpinEarlierImages();
    await dropBackup(host, task.signal);
  }

  async #unpinEarlierImages(): Promise<void> {
    const { version, cluster } = this.#session.record;
    // An adopted machine's containerd goes on using the sandbox image that its own configuration names.
    const { adopted } = (await this.#session.facts(this.#machine, this.#task.signal)).stamps;
    const referencesOf = (of: string): string[] =>
      Object.entries(imagesAt(this.#session.record, of).references)
        .filter(([name]) => !(adopted && name === 'pause'))
        .map(([name, reference]) => referenceUnder(cluster.spec.release.imageRepository, name, reference));
    const earlier = referencesOf(this.#from).filter((reference) => !referencesOf(version).includes(reference));
    if (earlier.length === 0) return;
    const script = { purpose: 'unpin its earlier images', text: unpinImages(earlier) };
    await runScript(this.#session.host(this.#machine), script, this.#task.signal);
  }

  #guard(): Promise<void> {
    return requireSpare(this.#session, this.#machine, this.#what.mending ? 'mend' : 'restart', this.#task);
  }

  async #forward(): Promise<void> {
    const [session, machine, task] = [this.#session, this.#machine, this.#task];
    const { record } = session;
    const { node, kubelet, components } = this.#what;
    const host = session.host(machine);
    const restarts = kubelet || components;
    task.progress('writing its new settings');
    const programs = node ? await stageFiles(host, filesFor(await session.settings(machine, task)), task) : [];
    if (restarts) await quiesce(session, machine, [], task);
    await activateFiles(host, programs, task.signal);
    if (node) await prepare(session, machine, task);
    // From here on a reboot would start etcd's next minor, which rewrites its data.
    if (isEtcdMember(record, machine) && crossesEtcdMinor(record)) await commitHop(session);
    // kubeadm refuses to keep a kubeconfig or a certificate that is not as its configuration would make it.
    const renew = this.#from !== record.version || isAsAdopted(await session.facts(machine, task.signal));
    if (restarts) await configure(session, machine, task, { renew });
    if (components) await this.#stopChanged();
    const since = await baselineOf(session, machine, task);
    if (restarts) await startKubelet(host, machine, task.signal);
    await awaitReturn(session, machine, { since, version: record.version }, task);
    await releaseLeases(session, this.#leases, task);
  }

  /** A kubelet that starts with no API leaves the old pods running, and it would stop them in no order. */
  async #stopChanged(): Promise<void> {
    const [session, machine, task] = [this.#session, this.#machine, this.#task];
    const all = everyComponentOf(session, machine);
    const manifestOf = (name: string): string => `${MANIFESTS}/${name}.yaml`;
    const paths = await changedPaths(session.host(machine), [...all.map(manifestOf), KEEPALIVED_CONFIG], task.signal);
    const changed = [
      // Another kubelet may take an unchanged manifest for a new pod, and start it beside the old one.
      ...all.filter((name) => this.#what.kubelet || paths.includes(manifestOf(name))),
      ...(paths.includes(KEEPALIVED_CONFIG) ? ['keepalived'] : []),
      // It may have read files that have been put back now.
      ...(this.#what.mending ? ['kube-apiserver'] : []),
    ];
    const names = withDependents([...changed, ...this.#restarted], all);
    if (names.length === 0) return;
    await this.#guard();
    this.#restarted = names;
    this.#leases = await quiesce(session, machine, names, task);
  }

  /** Puts back what the machine had, and returns the error to report. */
  async #back(cause: unknown): Promise<SlipwayError> {
    const [session, machine, task] = [this.#session, this.#machine, this.#task];
    const { record } = session;
    const host = session.host(machine);
    const { evidence = [], fix } = findingOf(cause);
    const why = messageOf(cause).replace(/\.$/, '');
    const problem = { subject: machineSubject(machine.name), cause };
    const keepsEtcd = this.#restarted.includes('etcd') && crossesEtcdMinor(record);
    task.progress(`putting its earlier state back: ${why}`);
    try {
      if (this.#restarted.length > 0) await requireSpare(session, machine, 'mend', task);
      await quiesce(session, machine, this.#restarted, task);
      const since = await baselineOf(session, machine, task);
      await restoreBackup(host, keepsEtcd ? ETCD_MANIFEST : undefined, task.signal);
      await awaitReturn(session, machine, { since, version: this.#from }, task);
      await releaseLeases(session, this.#leases, task);
    } catch (error) {
      task.signal.throwIfAborted();
      return new SlipwayError(`${machine.name} did not take the change: ${why}. Nor did it come back as it was.`, {
        ...problem,
        code: 'ROLLBACK_FAILED',
        evidence: [...evidence, { source: 'the way back', text: messageOf(error) }],
        fix: `No further machine was begun. ${fix}`,
      });
    }
    await session.update(() => Object.assign(record, withoutHop(record)));
    await dropBackup(host, task.signal);
    const upgraded = this.#from !== (record.targetVersion ?? record.version);
    const state = `${upgraded ? `Kubernetes ${this.#from}` : 'its earlier settings'}${keepsEtcd ? ", with etcd's new minor" : ''}`;
    return new SlipwayError(`${machine.name} did not take the change, and is back on ${state}: ${why}.`, {
      ...problem,
      code: 'ROLLED_BACK',
      evidence,
      fix: `No further machine was begun. Mend the cause${record.upgrade ? '' : ' or undo the edit'}, then repeat the command.`,
    });
  }
}

/** Brings a machine that is in service to the record's version and settings. */
export async function roll(session: Session, machine: MachineRecord, what: Roll, task: Task): Promise<void> {
  const host = session.host(machine);
  const settings = await session.settings(machine, task);
  // Whatever takes long comes before the drain.
  if (what.node) await stageFiles(host, filesFor(settings), task);
  if (!what.mending) await stageImages(host, await imagesOn(session, machine, settings.release), task);
  if (what.drain) await requireSpare(session, machine, what.mending ? 'mend' : 'restart', task);
  // After a lost connection it is done again without another drain, for which there may be no API just then.
  const attempt = (): Promise<undefined> => new Rolling(session, machine, what, task).run().then(() => undefined);
  await whileOut(session, machine, what, task, () => waitUntil(task, attempt, 1000));
  if (machine.role !== 'etcd') await liftCordon(session, machine, task);
}
