import type { Host } from '../../host/host.ts';
import { SlipwayError } from '../../model/error.ts';
import { clusterSubject } from '../../model/finding.ts';
import type { Environment } from '../../util/process.ts';
import { CLUSTER_NAME_LABEL, Engine, ROLE_LABEL } from './engine.ts';
import { ContainerHost } from './host.ts';

/** The running control planes of a local cluster whose state is lost. None if no engine here has such a cluster. */
export async function lostControlPlanes(name: string, env: Environment, signal: AbortSignal): Promise<Host[]> {
  for (const engine of Engine.installed(env).map((each) => new Engine(each, env))) {
    const containers = await engine.containers(`${CLUSTER_NAME_LABEL}=${name}`, signal).catch(() => []);
    signal.throwIfAborted();
    const servers = containers.filter(({ labels }) => ['control-plane', 'etcd'].includes(labels[ROLE_LABEL] ?? ''));
    const stopped = servers.filter(({ running }) => !running).map((container) => container.name);
    if (stopped.length > 0) {
      throw new SlipwayError(`The keys of "${name}" are on machines that are stopped: ${stopped.join(', ')}.`, {
        code: 'CLUSTER_STOPPED',
        subject: clusterSubject(name),
        fix: `Run \`${engine.name} start ${stopped.join(' ')}\`, then repeat the command.`,
      });
    }
    const planes = servers.filter(({ labels }) => labels[ROLE_LABEL] === 'control-plane');
    if (planes.length > 0) return planes.map((container) => new ContainerHost(engine, container));
  }
  return [];
}
