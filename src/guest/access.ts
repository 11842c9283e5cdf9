import type { Host } from '../host/host.ts';
import { about } from '../host/ssh/failure.ts';
import { SshHosts } from '../host/ssh/hosts.ts';
import type { Login } from '../host/ssh/route.ts';
import { findingOf, SlipwayError } from '../model/error.ts';
import { clusterSubject, type Finding, machineSubject } from '../model/finding.ts';
import type { Address, ProviderContext } from '../providers/provider.ts';
import { sshOf } from '../spec/groups.ts';
import { familyOf, isAddress } from '../util/cidr.ts';
import { abortable } from '../util/deadline.ts';
import type { Instance } from './driver.ts';
import type { Ledger } from './ledger.ts';
import { GUEST_USER } from './user-data.ts';

/** Neither loopback nor link-local, which is what a machine has when DHCP has failed it. */
export const isUsable = (address: string): boolean =>
  isAddress(address) && !/^(127\.|169\.254\.|0\.0\.0\.0$|fe80:|::1?$)/i.test(address);

/** The way to each machine that the provider makes. */
export class Access {
  /** The address that the control planes pass around, which is no machine's own. */
  floating: string | undefined;
  bastion: Instance | undefined;
  readonly #context: ProviderContext;
  readonly #ledger: Ledger;
  readonly #ssh: SshHosts;
  readonly #hosts = new Map<string, { readonly host: Host; readonly login: Login }>();

  constructor(context: ProviderContext, ledger: Ledger) {
    const { cluster, env, recall, remember, secret } = context;
    this.#context = context;
    this.#ledger = ledger;
    this.#ssh = new SshHosts({ settings: sshOf(cluster.spec) ?? {}, env, recall, remember, secret });
  }

  /** Those of the cluster's first IP family come first. */
  addressesOf({ addresses }: Instance): string[] {
    const family = familyOf(this.#context.cluster.spec.network.pods[0] ?? '');
    const rank = (address: string): number => Number(familyOf(address) !== family);
    return addresses.filter((each) => isUsable(each) && each !== this.floating).toSorted((a, b) => rank(a) - rank(b));
  }

  /** Where SSH dials. A guest agent may be slow to report the address that the machine has always had. */
  doorOf(instance: Instance): Address | undefined {
    const { addresses: [known] = [], entry } = this.#ledger.guest(instance) ?? {};
    if (entry) return { host: entry.address, port: entry.port ?? sshOf(this.#context.cluster.spec)?.port ?? 22 };
    const reported = this.addressesOf(instance);
    const host = known && (reported.length === 0 || reported.includes(known)) ? known : reported[0];
    return instance.ssh ?? (host ? { host, port: 22 } : undefined);
  }

  /** Connects when it is first used, and only to a machine that shows this host key: by default, the one on record. */
  host(instance: Instance, hostKey?: string): Host {
    const login = this.#loginTo(instance, hostKey);
    const key = JSON.stringify([instance.name, login]);
    const host = this.#hosts.get(key)?.host ?? this.#ssh.host(instance.name, login);
    this.#hosts.set(key, { host, login });
    return host;
  }

  async hangUp(name: string): Promise<void> {
    for (const { host, login } of this.#hosts.values()) if (host.name === name) await this.#ssh.hangUp(login);
  }

  /** Whether the user's jump hosts let Slipway in, which is known before a machine is made behind them. */
  check(signal: AbortSignal): Promise<Finding[]> {
    const subject = clusterSubject(this.#context.cluster.metadata.name);
    return abortable(this.#ssh.enterJumpHosts(), signal).then(
      () => [],
      (error: unknown) => [{ ...findingOf(about('Each machine', 'Each machine', error)), subject }],
    );
  }

  close(): Promise<void> {
    return this.#ssh.close();
  }

  #loginTo(instance: Instance, hostKey?: string): Login {
    const [guest, door] = [this.#ledger.guest(instance), this.doorOf(instance)];
    if (guest?.entry) return guest.entry;
    if (!guest || !door) {
      throw new SlipwayError(`${instance.name} ${guest ? 'has no address' : 'has no host key on record'}.`, {
        code: 'MACHINE_UNAVAILABLE',
        subject: machineSubject(instance.name),
        fix: `Run \`slipway apply ${this.#context.cluster.metadata.name}\` to finish making it.`,
      });
    }
    const { login } = this.#ledger;
    const { bastion } = this;
    const before = sshOf(this.#context.cluster.spec)?.jump ?? [];
    return {
      address: door.host,
      port: door.port,
      hostKey: hostKey ?? guest.hostKey,
      // Once the cluster's key is lost with its state, the user's own login is the way in.
      ...(login && guest.login === login.public && { user: GUEST_USER, privateKey: login.private }),
      ...(bastion && bastion.name !== instance.name && { jump: [...before, this.#loginTo(bastion)] }),
    };
  }
}
