import { homedir } from 'node:os';
import { join } from 'node:path';
import { runSteps } from '../../engine/run.ts';
import type { Step, Task } from '../../engine/step.ts';
import { editKeysFiles, holdsKey, readKeysFiles, withoutKey, withSuccessor } from '../../host/ssh/authorized-keys.ts';
import { ensureKeyFile } from '../../host/ssh/generate.ts';
import { fingerprintOf, formatPublicKey, parsePublicKey, type PublicKey } from '../../host/ssh/known-hosts.ts';
import { codeOf, isTransient, messageOf, refuseOnErrors, SlipwayError } from '../../model/error.ts';
import { clusterSubject, type Finding, machineSubject } from '../../model/finding.ts';
import { providerName, sshOf } from '../../spec/groups.ts';
import type { Cluster } from '../../spec/schema.ts';
import type { MachineRecord } from '../../state/record.ts';
import type { SshKeyRotation } from '../../state/rotations.ts';
import { mapLimit } from '../../util/concurrency.ts';
import type { Context } from '../context.ts';
import { guarded } from '../generation.ts';
import { changing } from '../lookup.ts';
import { change, inStages, machineStep, MINUTE } from '../planner/work.ts';
import type { Session } from '../session.ts';
import { begin, checking, look, markUnfinished, type Rotated, turnoverFindings } from './frame.ts';
import { type KeyChoice, Logins, withKey } from './ssh-logins.ts';

const LOGINS = { name: 'login', max: 8 };

export interface SshKeyRequest extends Partial<KeyChoice> {
  readonly name?: string;
}

export interface SshKeyRotated extends Rotated {
  readonly keyFile: string;
  readonly fingerprint: string;
  /** Where the stored spec now names the key. A file that is applied later must do the same. */
  readonly field: string;
}

/** A host, and the key that it is to lose. */
interface Target {
  readonly machine: MachineRecord;
  readonly user: string;
  readonly old: PublicKey;
}

/** The recorded key resumes a rotation, and a key is made only if none is named. */
function chooseKey({ record, name, context }: Session, { keyFile, passphrase }: SshKeyRequest): KeyChoice {
  const begun = record.rotations?.sshKey;
  if (begun?.former && keyFile !== undefined && keyFile !== begun.keyFile) {
    throw new SlipwayError(`The rotation to ${begun.keyFile} has not finished.`, {
      code: 'ROTATION_UNFINISHED',
      subject: clusterSubject(name),
      fix: `Run \`slipway rotate ssh-key ${name}\` without --key first.`,
    });
  }
  if (keyFile !== undefined) return { keyFile, passphrase };
  const stamp = new Date().toISOString().replace(/[-:]|\.\d+/g, '');
  return (
    begun ?? {
      keyFile: join((context.outerEnv ?? context.env)['HOME'] || homedir(), '.ssh', `slipway-${name}-${stamp}`),
    }
  );
}

class KeyRotation {
  readonly #session: Session;
  readonly #choice: KeyChoice;
  readonly #machines: readonly MachineRecord[];
  readonly #opened: Logins[] = [];
  readonly #current: Logins;
  /** The hosts that still take the old key after it has left their files. */
  readonly #leaks: Finding[] = [];

  constructor(session: Session, choice: KeyChoice) {
    [this.#session, this.#choice] = [session, choice];
    this.#machines = session.record.machines.filter(({ host }) => host !== undefined);
    this.#current = this.#open(session.record.cluster);
  }

  async run(makesKey: boolean): Promise<Omit<SshKeyRotated, 'name' | 'durationMs'>> {
    const session = this.#session;
    const { record, context, name } = session;
    const { keyFile, passphrase } = this.#choice;
    const stored = record.rotations?.sshKey?.former;
    const { targets, jumps } = await checking(session, (task) => this.#survey(stored, task));
    // Machines that the provider made are logged in to with its `ssh` once they are adopted, and keep their keys.
    const isShared = jumps || this.#machines.length < record.machines.length;
    const cluster = stored ? record.cluster : withKey(record.cluster, this.#choice, isShared);
    const next = this.#open(cluster);
    const newKey = (): Promise<PublicKey> => next.firstKey(this.#machines[0] as MachineRecord);
    const given = makesKey ? undefined : await newKey();
    const due = targets.filter(({ old }) => !given?.blob.equals(old.blob));
    const former = stored ?? {
      cluster: record.cluster,
      keys: Object.fromEntries(due.map(({ machine, old }) => [machine.name, formatPublicKey(old)])),
    };

    const store = (): Promise<void> => {
      record.cluster = cluster;
      return markUnfinished(session, { sshKey: { keyFile, passphrase, former } });
    };
    const installs = stored ? [] : due;
    const steps = inStages([
      installs.map((target) =>
        this.#step(
          'install-key',
          'installing the new key',
          target,
          `let ${target.user} log in with ${keyFile}`,
          async (task) => this.#install(target, next, await newKey(), task),
        ),
      ),
      [{ id: 'store-key', title: 'storing the new key', subject: clusterSubject(name), run: store }],
      due.map((target) =>
        this.#step(
          'remove-key',
          'removing the old key',
          target,
          `remove ${fingerprintOf(target.old)} from the keys of ${target.user}`,
          (task) => this.#remove(target, next, former.cluster, task),
        ),
      ),
    ]);
    const changes = await begin(session, steps);
    if (makesKey) await ensureKeyFile(keyFile, `slipway-${name}`);
    if (!stored) await markUnfinished(session, { sshKey: { keyFile, passphrase } });
    await runSteps(guarded(session, steps), context);
    await markUnfinished(session, { sshKey: undefined });
    refuseOnErrors(this.#leaks);
    const shared = sshOf(cluster.spec)?.keyFile === keyFile;
    const field = shared
      ? `provider.${providerName(cluster.spec) === 'ssh' ? '' : `${providerName(cluster.spec)}.`}ssh.keyFile`
      : 'the keyFile of each host';
    return { changes, keyFile, fingerprint: fingerprintOf(await newKey()), field };
  }

  async close(): Promise<void> {
    await Promise.all(this.#opened.map((logins) => logins.close()));
  }

  #open(cluster: Cluster): Logins {
    const logins = new Logins(this.#session, cluster);
    this.#opened.push(logins);
    return logins;
  }

  async #survey(stored: SshKeyRotation['former'], task: Task): Promise<{ targets: Target[]; jumps: boolean }> {
    const { record, name } = this.#session;
    if (this.#machines.length === 0) {
      throw new SlipwayError(`"${name}" has no \`hosts\`, and only their SSH key can be rotated.`, {
        code: 'ROTATION_UNSUPPORTED',
        subject: clusterSubject(name),
        fix: 'Machines that a provider makes keep the keys that they were made with: see docs/certificates.md.',
      });
    }
    refuseOnErrors([...(await look(this.#session, task)).objections, ...turnoverFindings(record)]);
    const unmanaged: Finding[] = [];
    const logins = await mapLimit(this.#machines, LOGINS.max, async (machine) => {
      const { user, jumps, key } = await this.#current.enter(machine, task.signal);
      const old = stored ? parsePublicKey(stored.keys[machine.name] ?? '') : key;
      const files = await readKeysFiles(this.#current.host(machine), user, task.signal);
      if (!stored && !files.some(({ text }) => old && holdsKey(text, old))) {
        unmanaged.push({
          code: 'SSH_KEY_UNMANAGED',
          severity: 'error',
          subject: machineSubject(machine.name),
          message: `${machine.name} lets ${user} in with a key that is in none of its files (${files.map(({ path }) => path).join(', ') || 'there are none'}).`,
          fix: 'Rotate the key where sshd gets it from, such as a directory service, and apply the spec with the new keyFile.',
        });
      }
      return { jumps, targets: old ? [{ machine, user, old }] : [] };
    });
    refuseOnErrors(unmanaged);
    return { targets: logins.flatMap(({ targets }) => targets), jumps: logins.some(({ jumps }) => jumps) };
  }

  #step(kind: string, title: string, { machine }: Target, reason: string, run: (task: Task) => Promise<void>): Step {
    const disruption = kind === 'remove-key' ? 'access-loss' : 'none';
    const rest = {
      change: change('update', machineSubject(machine.name), reason, disruption),
      limit: LOGINS,
      timeoutMs: 2 * MINUTE,
    };
    return machineStep(kind, title, machine, (_, task) => run(task), rest);
  }

  async #install({ machine, user, old }: Target, next: Logins, key: PublicKey, { signal }: Task): Promise<void> {
    const host = this.#current.host(machine);
    const had = (await readKeysFiles(host, user, signal)).some(({ text }) => holdsKey(text, key));
    await editKeysFiles(host, user, (text) => withSuccessor(text, old, key, `slipway-${this.#session.name}`), signal);
    try {
      await next.enter(machine, signal);
    } catch (cause) {
      if (signal.aborted || isTransient(cause)) throw cause;
      if (!had) await editKeysFiles(host, user, (text) => withoutKey(text, key), signal);
      throw new SlipwayError(`The new key does not work on ${machine.name}, so every host keeps the old one.`, {
        code: 'SSH_NEW_KEY_REFUSED',
        subject: machineSubject(machine.name),
        evidence: [{ source: 'the login', text: messageOf(cause) }],
        fix: `See sshd's log there, and PubkeyAcceptedAlgorithms and RevokedKeys in its sshd_config. Then repeat the command, or name another --key.`,
        cause,
      });
    }
  }

  /** The removal goes over a connection that the new key has opened, so it cannot lock Slipway out. */
  async #remove({ machine, user, old }: Target, next: Logins, former: Cluster, { signal }: Task): Promise<void> {
    await editKeysFiles(next.host(machine), user, (text) => withoutKey(text, old), signal);
    const before = new Logins(this.#session, former);
    try {
      if (!(await before.enter(machine, signal)).key?.blob.equals(old.blob)) return;
      this.#leaks.push({
        code: 'SSH_OLD_KEY_ACCEPTED',
        severity: 'error',
        subject: machineSubject(machine.name),
        message: `${machine.name} has the new key, and still lets ${user} in with the old one (${fingerprintOf(old)}), which is in none of its files.`,
        fix: 'Remove it from where else sshd gets keys: see AuthorizedKeysCommand in its sshd_config. The stored spec has the new key.',
      });
    } catch (error) {
      // A refusal is what was wanted, and the user may have thrown the old key away already.
      if (signal.aborted || isTransient(error) || codeOf(error) === undefined) throw error;
    } finally {
      await before.close();
    }
  }
}

/** Installs a new key on every host, logs in with it, stores it in the spec, and only then removes the old one. */
export function rotateSshKey(outer: Context, request: SshKeyRequest): Promise<SshKeyRotated> {
  const started = Date.now();
  return changing(outer, request.name, 'rotate ssh-key', async (session) => {
    const makesKey = request.keyFile === undefined && !session.record.rotations?.sshKey;
    const rotation = new KeyRotation(session, chooseKey(session, request));
    try {
      return { name: session.name, ...(await rotation.run(makesKey)), durationMs: Date.now() - started };
    } finally {
      await rotation.close();
    }
  });
}
