import type { Host } from '../host/host.ts';
import { KubeClient } from '../kube/client.ts';
import type { Connection, Dial } from '../kube/connection.ts';
import { EtcdClient } from '../kube/etcd.ts';
import { API_PORT } from '../kubeadm/config.ts';
import { DAY_MS, issueClientCertificate } from '../kubeadm/pki.ts';
import type { Infrastructure } from '../providers/provider.ts';
import type { ClusterRecord, KeyPair, MachineRecord } from '../state/record.ts';
import { httpsUrl } from '../util/address.ts';
import { Once } from '../util/once.ts';
import { addressOf, controlPlanesOf, isSettled } from './roster.ts';

const ETCD_PORT = 2379;
export const peerUrlOf = (machine: MachineRecord): string => httpsUrl(addressOf(machine), 2380);
export const etcdUrlOf = (machine: MachineRecord): string => httpsUrl(addressOf(machine), ETCD_PORT);

/** A host that is reset comes back under its name, perhaps as another machine. */
const keyOf = (machine: MachineRecord): string => `${machine.name} ${machine.identity} ${addressOf(machine)}`;

interface Reach {
  readonly record: ClusterRecord;
  readonly infrastructure: Infrastructure;
  readonly outOfService: ReadonlySet<string>;
  host(machine: MachineRecord): Host;
  outage(machine: MachineRecord): string | undefined;
}

type Login = Pick<Connection, 'ca' | 'cert' | 'key'>;

/** Clients of a cluster's servers. They go through the machines, so no route to the cluster is needed. */
export class Clients {
  readonly #reach: Reach;
  readonly #logins = new Once<Login>();
  readonly #kube = new Once<KubeClient>();
  readonly #etcd = new Once<EtcdClient>();
  readonly #opened: { close(): void }[] = [];

  constructor(reach: Reach) {
    this.#reach = reach;
  }

  /** How to reach the API as the nodes and the users do. */
  async endpointConnection(): Promise<Connection> {
    const { endpoint, published } = this.#reach.infrastructure;
    const login = await this.#login(this.#reach.record.pki.ca);
    if (published) return { url: httpsUrl(published.host, published.port), ...login };
    const dial: Dial = async (signal) => {
      const all = controlPlanesOf(this.#reach.record);
      const { outOfService } = this.#reach;
      const rank = (machine: MachineRecord): number => Number(outOfService.has(machine.name) || !isSettled(machine));
      const up = all.filter((machine) => this.#reach.outage(machine) === undefined).sort((a, b) => rank(a) - rank(b));
      let failure: unknown;
      for (const machine of up.length > 0 ? up : all) {
        try {
          return await this.#reach.host(machine).dial(endpoint.host, endpoint.port, signal);
        } catch (error) {
          failure = error;
        }
      }
      throw failure;
    };
    return { url: httpsUrl(endpoint.host, endpoint.port), dial, ...login };
  }

  endpoint(): Promise<KubeClient> {
    return this.#kube.get('', async () => this.#keep(new KubeClient(await this.endpointConnection())));
  }

  apiServer(machine: MachineRecord): Promise<KubeClient> {
    return this.#kube.get(keyOf(machine), async () =>
      this.#keep(new KubeClient(await this.#direct(machine, API_PORT, this.#reach.record.pki.ca))),
    );
  }

  etcd(machine: MachineRecord): Promise<EtcdClient> {
    return this.#etcd.get(keyOf(machine), async () =>
      this.#keep(new EtcdClient(await this.#direct(machine, ETCD_PORT, this.#reach.record.pki.etcdCa))),
    );
  }

  close(): void {
    for (const client of this.#opened) client.close();
  }

  async #direct(machine: MachineRecord, port: number, authority: KeyPair): Promise<Connection> {
    const dial: Dial = async (signal) => this.#reach.host(machine).dial(addressOf(machine), port, signal);
    return { url: httpsUrl(addressOf(machine), port), dial, ...(await this.#login(authority)) };
  }

  /** Made for each operation and never stored, so it is never found expired. */
  #login(authority: KeyPair): Promise<Login> {
    return this.#logins.get(authority.certificate, async () => {
      const identity = { user: 'slipway', groups: ['system:masters'], lifetimeMs: DAY_MS };
      const { certificate, key } = await issueClientCertificate(authority, identity);
      return { ca: authority.certificate, cert: certificate, key };
    });
  }

  #keep<T extends { close(): void }>(client: T): T {
    this.#opened.push(client);
    return client;
  }
}
