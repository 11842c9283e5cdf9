// Machines, etcd and Kubernetes in memory, on which Slipway's own operations run unchanged.
import type { Duplex } from 'node:stream';
import type { HttpReply } from '../../src/kube/http.ts';
import { SlipwayError } from '../../src/model/error.ts';
import type { ProviderContext } from '../../src/providers/provider.ts';
import { answerApi, type HttpCall } from './api.ts';
import { CLOUD } from './cloud.ts';
import { answerEtcd, memberOn } from './etcd.ts';
import { machineAt } from './kubernetes.ts';
import { Refusal } from './objects.ts';
import { type Link, type Message, simulatedProvider } from './provider.ts';
import { answerCommand, labelOf } from './scripts.ts';
import { TlsServers } from './tls.ts';
import { emptyWorld, Fault, type SimMachine, type World } from './world.ts';

export const ETCD_PORT = 2379;

/** One thing that Slipway asks of the world. */
export interface Call {
  readonly kind: 'provider' | 'host' | 'api' | 'etcd' | 'store';
  /** The id of the cluster that asks, or whose server is asked. */
  readonly cluster: string;
  readonly machine?: string | undefined;
  /** A provider's verb, a script's purpose, or METHOD and path. */
  readonly label: string;
  readonly signal?: AbortSignal | undefined;
}

const refused = (address: string, port: number) =>
  Object.assign(new Error(`connect ECONNREFUSED ${address}:${port}`), { code: 'ECONNREFUSED' });

export class Simulator implements Link {
  world: World;
  roundTripMs: number;
  /** Whatever was asked that is out of order or unknown. Slipway may swallow the error, so a test looks here. */
  readonly faults: string[] = [];
  /** Stands around every call. `perform` has the whole effect at once. */
  intercept: <T>(call: Call, perform: () => T) => T | Promise<T> = (_, perform) => perform();
  readonly #servers = new TlsServers(this);

  constructor({ roundTripMs = 0, world = emptyWorld() } = {}) {
    this.roundTripMs = roundTripMs;
    this.world = world;
  }

  /** For a Context. */
  readonly openProvider = async (context: ProviderContext) => simulatedProvider(this, context);

  /** The effect comes half-way through the round trip. */
  async through<T>(call: Call, perform: () => T): Promise<T> {
    await this.#travel(0.5, call.signal);
    const result = await this.intercept(call, () => {
      try {
        return perform();
      } catch (error) {
        if (!(error instanceof SlipwayError) && (error instanceof Fault || error instanceof TypeError))
          this.faults.push(`${call.label}: ${error instanceof Fault ? error.message : error.stack}`);
        throw error;
      }
    });
    await this.#travel(0.5, call.signal);
    return result;
  }

  send(message: Message, signal?: AbortSignal): Promise<any> {
    const { kind, cluster, machine: name } = message;
    const label = kind === 'host' ? labelOf(message) : message.verb;
    return this.through({ kind, cluster, machine: name, label, signal }, () => {
      const { world } = this;
      if (kind === 'provider') return CLOUD[message.verb](world, cluster, message.argument as never);
      const machine = world.machines[message.address];
      if (machine?.state === 'running') return answerCommand({ world, machine }, message);
      throw new SlipwayError(`${name} does not answer.`, {
        code: 'HOST_UNREACHABLE',
        fix: 'Start it.',
        transient: true,
      });
    });
  }

  /** The machine whose server takes a connection to this address. */
  listener(address: string, port: number): SimMachine {
    const machine = machineAt(this.world, address);
    const listens =
      port === ETCD_PORT ? memberOn(this.world, machine) : port === 6443 && machine?.pods['kube-apiserver'];
    if (!listens) throw refused(address, port);
    return machine!;
  }

  /** It costs two round trips: one for the connection, and one for TLS. */
  async dial(address: string, port: number, signal?: AbortSignal): Promise<Duplex> {
    await this.#travel(2, signal);
    return this.#servers.connect(this.listener(address, port), port);
  }

  /** One request to an API server or to etcd. Throws if nothing listens. */
  async request(to: string, port: number, call: HttpCall, signal?: AbortSignal): Promise<HttpReply> {
    const { address, name, stamps } = this.listener(to, port);
    const kind = port === ETCD_PORT ? 'etcd' : 'api';
    const label = `${call.method} ${call.path.split('?')[0]}`;
    return this.through({ kind, cluster: stamps['cluster']!, machine: name, label, signal }, () => {
      const machine = this.listener(address, port);
      try {
        const answer =
          kind === 'api' ? answerApi(this.world, machine, call) : answerEtcd(this.world, machine, call.path, call.body);
        return { status: 200, text: typeof answer === 'string' ? answer : JSON.stringify(answer) };
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        return {
          status: error.status,
          text: JSON.stringify({ kind: 'Status', message: error.message, code: error.status }),
        };
      }
    });
  }

  async #travel(roundTrips: number, signal: AbortSignal | undefined): Promise<void> {
    signal?.throwIfAborted();
    if (this.roundTripMs > 0) await new Promise((resolve) => setTimeout(resolve, roundTrips * this.roundTripMs));
    signal?.throwIfAborted();
  }
}
