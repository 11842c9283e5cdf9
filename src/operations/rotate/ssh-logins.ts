import type { Host } from '../../host/host.ts';
import { about } from '../../host/ssh/failure.ts';
import { SshHosts } from '../../host/ssh/hosts.ts';
import type { PublicKey } from '../../host/ssh/known-hosts.ts';
import { keysRefused } from '../../host/ssh/login.ts';
import { runScript } from '../../host/script.ts';
import { groupsOf, sshOf } from '../../spec/groups.ts';
import type { Cluster, HostEntry, SshSettings } from '../../spec/schema.ts';
import type { MachineRecord } from '../../state/record.ts';
import { entryOf } from '../roster.ts';
import { readCredential } from '../secrets.ts';
import type { Session } from '../session.ts';

export type KeyChoice = Required<Pick<SshSettings, 'keyFile'>> & Pick<SshSettings, 'passphrase'>;

/**
 * The spec with another key for all its hosts. Where the provider's key `isShared` with others that keep it, such
 * as jump hosts, each host is given the key instead.
 */
export function withKey(cluster: Cluster, { keyFile, passphrase }: KeyChoice, isShared: boolean): Cluster {
  const next = structuredClone(cluster);
  const entries = groupsOf(next.spec).flatMap(({ group }) => group.hosts ?? []);
  const shared = isShared ? undefined : sshOf(next.spec);
  for (const settings of [...entries, ...(shared ? [shared] : [])]) {
    delete settings.keyFile;
    delete settings.passphrase;
  }
  for (const settings of shared ? [shared] : entries)
    Object.assign(settings, { keyFile }, passphrase && { passphrase });
  return next;
}

/** Fresh connections to the hosts, as one version of the spec makes them. */
export class Logins {
  readonly #cluster: Cluster;
  readonly #ssh: SshHosts;

  constructor(session: Session, cluster: Cluster) {
    const { env } = session.context;
    this.#cluster = cluster;
    this.#ssh = new SshHosts({
      settings: sshOf(cluster.spec) ?? {},
      env,
      recall: (key) => session.record.providerMemory[key],
      remember: (key, value) => session.update(({ providerMemory }) => (providerMemory[key] = value)),
      secret: (reference) => readCredential(reference, env),
    });
  }

  host(machine: MachineRecord): Host {
    return this.#ssh.host(machine.name, this.#entry(machine));
  }

  /** Logs in and runs a command as root. `key` is the one that the host took; there is none if it asked for none. */
  async enter(machine: MachineRecord, signal: AbortSignal): Promise<{ user: string; jumps: boolean; key?: PublicKey }> {
    await runScript(this.host(machine), { purpose: 'run a command', text: 'true' }, signal);
    const { hop, taken } = await this.#ssh.loginTo(this.#entry(machine));
    return { user: hop.user, jumps: hop.via !== undefined, key: taken };
  }

  /** The public half of the key that a login would offer first. Throws if no key can be read. */
  async firstKey(machine: MachineRecord): Promise<PublicKey> {
    const entry = this.#entry(machine);
    try {
      const { hop, ...keys } = await this.#ssh.loginTo(entry);
      if (keys.offers[0]) return keys.offers[0].key;
      throw keysRefused(hop, keys, 0);
    } catch (error) {
      throw about(machine.name, entry.address, error);
    }
  }

  close(): Promise<void> {
    return this.#ssh.close();
  }

  #entry(machine: MachineRecord): HostEntry {
    const entry = entryOf(this.#cluster, machine);
    if (!entry) throw new TypeError(`${machine.name} has no entry under hosts.`);
    return entry;
  }
}
