import { existsSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { SlipwayError } from '../../model/error.ts';
import { type Environment, findProgram, lastLines, type Output, run } from '../../util/process.ts';

export type EngineName = 'podman' | 'docker';

export const CLUSTER_ID_LABEL = 'dev.slipway.cluster-id';
export const CLUSTER_NAME_LABEL = 'dev.slipway.cluster';
export const ROLE_LABEL = 'dev.slipway.role';

export interface Container {
  readonly id: string;
  readonly name: string;
  readonly running: boolean;
  readonly paused: boolean;
  readonly labels: Readonly<Record<string, string>>;
  /** The loopback port of each published TCP port. */
  readonly ports: ReadonlyMap<number, number>;
}

export interface Network {
  readonly name: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly subnets: readonly string[];
}

interface RawContainer {
  Id: string;
  Name: string;
  State: { Status: string };
  Config: { Labels: Record<string, string> | null };
  NetworkSettings: { Ports?: Bindings };
  HostConfig: { PortBindings?: Bindings };
}

type Bindings = Record<string, { HostIp: string; HostPort: string }[] | null> | null;

/** Podman's keys are in lower case, Docker's are not. */
interface RawNetwork {
  name?: string;
  Name?: string;
  labels?: Record<string, string>;
  Labels?: Record<string, string> | null;
  subnets?: { subnet: string }[];
  IPAM?: { Config: { Subnet?: string }[] | null };
}

export interface CallOptions {
  /** Leave it out for a call that makes or removes something: cut short, it would leave half of it behind. */
  readonly signal?: AbortSignal;
  readonly input?: string | Readable;
}

/** Podman or Docker, through the command line that they share. */
export class Engine {
  readonly name: EngineName;
  readonly env: Environment;
  /** What goes before every call's own arguments. */
  readonly globalArgs: readonly string[];

  constructor(name: EngineName, env: Environment) {
    this.name = name;
    this.env = env;
    const remote = env['CONTAINER_HOST'] !== undefined || process.platform !== 'linux';
    const withoutSystemd = name === 'podman' && !remote && !existsSync('/run/systemd/system');
    this.globalArgs = withoutSystemd ? ['--cgroup-manager=cgroupfs'] : [];
  }

  static installed(env: Environment): EngineName[] {
    return (['podman', 'docker'] as const).filter((name) => findProgram(name, env));
  }

  try(args: readonly string[], options: CallOptions = {}): Promise<Output> {
    return run(this.name, [...this.globalArgs, ...args], { env: this.env, ...options });
  }

  async call(args: readonly string[], options: CallOptions = {}): Promise<string> {
    const output = await this.try(args, options);
    if (output.exitCode !== 0) throw this.failure(args, output);
    return output.stdout;
  }

  failure(args: readonly string[], { stderr }: Output, transient: boolean = false): SlipwayError {
    const verb = args.slice(0, ['network', 'container', 'volume'].includes(args[0] ?? '') ? 2 : 1).join(' ');
    const reason = lastLines(stderr.replace(/^(See|Run) '.* --help'.*$/gm, '').trimEnd(), 1);
    return new SlipwayError(`${this.name} ${verb} failed: ${reason}`, {
      code: 'CONTAINER_ENGINE_FAILED',
      evidence: [{ source: this.name, text: lastLines(stderr) }],
      fix: `Check that \`${this.name} info\` works for this user, then repeat the command.`,
      transient,
    });
  }

  /** Removes containers at once, with their volumes. One that is gone already is fine. */
  async remove(ids: readonly string[]): Promise<void> {
    if (ids.length === 0) return;
    const args = ['rm', '--force', '--volumes', ...(this.name === 'podman' ? ['--time=0', '--ignore'] : []), ...ids];
    const output = await this.try(args);
    const gone = /no such container|already in progress/i.test(output.stderr);
    if (output.exitCode !== 0 && !gone) throw this.failure(args, output, true);
  }

  async containers(label: string, signal: AbortSignal): Promise<Container[]> {
    const raw = await this.#inspectAll<RawContainer>('container', ['--all', '--filter', `label=${label}`], signal);
    return raw.map(toContainer);
  }

  async container(id: string, signal: AbortSignal): Promise<Container> {
    const [raw] = JSON.parse(await this.call(['container', 'inspect', id], { signal })) as [RawContainer];
    return toContainer(raw);
  }

  async networks(signal: AbortSignal): Promise<Network[]> {
    return (await this.#inspectAll<RawNetwork>('network', [], signal)).map((raw) => ({
      name: raw.name ?? raw.Name ?? '',
      labels: raw.labels ?? raw.Labels ?? {},
      subnets:
        raw.subnets?.map(({ subnet }) => subnet) ?? raw.IPAM?.Config?.flatMap(({ Subnet }) => Subnet ?? []) ?? [],
    }));
  }

  /** Something may vanish between the listing and the inspection, so both are tried again. */
  async #inspectAll<T>(kind: string, filter: readonly string[], signal: AbortSignal): Promise<T[]> {
    for (let attempt = 1; ; attempt++) {
      const ids = (await this.call([kind, 'ls', '--quiet', ...filter], { signal })).split('\n').filter(Boolean);
      if (ids.length === 0) return [];
      const output = await this.try([kind, 'inspect', ...ids], { signal });
      if (output.exitCode === 0) return JSON.parse(output.stdout) as T[];
      if (attempt === 3) throw this.failure([kind, 'inspect'], output);
    }
  }
}

function toContainer(raw: RawContainer): Container {
  // Docker has only what was asked for while a container is stopped.
  const ports = Object.entries({ ...raw.HostConfig.PortBindings, ...raw.NetworkSettings.Ports }).flatMap(
    ([port, bindings]) => {
      const binding = bindings?.find(({ HostIp }) => HostIp === '127.0.0.1');
      return binding && port.endsWith('/tcp') ? [[Number.parseInt(port, 10), Number(binding.HostPort)] as const] : [];
    },
  );
  return {
    id: raw.Id,
    name: raw.Name.replace(/^\//, ''),
    running: raw.State.Status === 'running',
    paused: raw.State.Status === 'paused',
    labels: raw.Config.Labels ?? {},
    ports: new Map(ports),
  };
}
