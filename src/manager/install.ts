import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { asStep } from '../engine/as-step.ts';
import type { Task } from '../engine/step.ts';
import { waitUntil } from '../engine/wait.ts';
import { runScript } from '../host/script.ts';
import { KubeClient, withQuery } from '../kube/client.ts';
import { connectionFromKubeconfig } from '../kube/foreign.ts';
import { isPodReady, type Pod, podProblem } from '../kube/objects.ts';
import { SlipwayError } from '../model/error.ts';
import { importImages, pinImages } from '../node/install.ts';
import type { Context } from '../operations/context.ts';
import { inspecting } from '../operations/lookup.ts';
import { controlPlanesOf } from '../operations/roster.ts';
import type { Session } from '../operations/session.ts';
import { clustersPath, MANAGER_NAMESPACE } from '../state/secrets-resource.ts';
import { buildImage } from './image.ts';
import { type Installation, MANAGER, managerObjects } from './manifests.ts';

const INSTALL_MS = 600_000;
const subject = { kind: 'Deployment', name: MANAGER, namespace: MANAGER_NAMESPACE };

export interface InstallRequest extends Partial<Omit<Installation, 'isLoaded'>> {
  /** One of Slipway's clusters. Without `image`, the image is built and loaded on its control planes. */
  readonly name?: string | undefined;
  /** Any cluster. It needs `image`. */
  readonly kubeconfig?: string | undefined;
  readonly kubeContext?: string | undefined;
}

export interface Installed extends Pick<Installation, 'image' | 'namespaces' | 'replicas'> {
  readonly durationMs: number;
}

async function loadImage(session: Session, task: Task): Promise<string> {
  const { cacheDirectory } = session.context;
  await mkdir(cacheDirectory, { recursive: true });
  const scratch = await mkdtemp(join(cacheDirectory, 'manager-'));
  try {
    const built = await buildImage(join(scratch, 'image.tar'), task);
    for (const machine of controlPlanesOf(session.record)) {
      const { architecture } = await session.facts(machine, task.signal);
      if (architecture !== built.architecture) {
        throw new SlipwayError(
          `${machine.name} is ${architecture}, and the image built here is ${built.architecture}.`,
          {
            code: 'IMAGE_ARCHITECTURE',
            fix: `Run \`slipway manager image\` on ${architecture}, push the image, and name it with --image.`,
          },
        );
      }
      await importImages(session.host(machine), [built], task);
      await runScript(session.host(machine), { purpose: 'keep the image', text: pinImages([built]) }, task.signal);
    }
    return built.reference;
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

/** What the controller still lacks. A replica is ready once it has taken part in an election. */
async function lacking(api: KubeClient, { replicas }: Installation, signal: AbortSignal): Promise<string | undefined> {
  if (!(await api.find(`${clustersPath()}?limit=1`, signal))) return 'waiting for the definition of Cluster';
  if (replicas === 0) return undefined;
  type Counts = Partial<Record<'observedGeneration' | 'replicas' | 'updatedReplicas' | 'readyReplicas', number>>;
  const path = `/apis/apps/v1/namespaces/${MANAGER_NAMESPACE}/deployments/${MANAGER}`;
  const { metadata, status = {} } = await api.get<{ metadata: { generation: number }; status?: Counts }>(path, signal);
  const isWhole = [status.replicas, status.updatedReplicas, status.readyReplicas].every((count) => count === replicas);
  if (isWhole && status.observedGeneration === metadata.generation) return undefined;
  const query = { labelSelector: `app.kubernetes.io/name=${MANAGER}` };
  const pods = await api.list<Pod>(withQuery(`/api/v1/namespaces/${MANAGER_NAMESPACE}/pods`, query), signal);
  const problem = pods
    .filter((pod) => !isPodReady(pod))
    .map(podProblem)
    .find(Boolean);
  return `${status.readyReplicas ?? 0} of ${replicas} replicas are ready${problem ? `: ${problem}` : ''}`;
}

/** Puts the definition and the controller into a cluster, or brings them up to date, and waits until they work. */
export async function installManager(context: Context, request: InstallRequest = {}): Promise<Installed> {
  const started = Date.now();
  const { kubeconfig, kubeContext, replicas = 2, namespaces = ['default'], mirrors = [] } = request;
  const step = <T>(id: string, title: string, run: (task: Task) => Promise<T>): Promise<T> =>
    asStep(context, { id, title, subject, timeoutMs: INSTALL_MS }, run);
  const install = (api: KubeClient, image: string): Promise<Installed> =>
    step('manager', 'starting the controller', async (task) => {
      const installation = { ...request, image, isLoaded: !request.image, replicas, namespaces, mirrors };
      for (const object of managerObjects(installation)) await api.apply(object, task.signal);
      await waitUntil(task, () => lacking(api, installation, task.signal), 500);
      return { image, namespaces, replicas, durationMs: Date.now() - started };
    });

  if (kubeconfig === undefined) {
    return inspecting(context, request.name, async (session) => {
      const image =
        request.image ?? (await step('manager-image', 'loading its image', (task) => loadImage(session, task)));
      return install(await session.clients.endpoint(), image);
    });
  }
  if (!request.image) {
    throw new SlipwayError(
      'Slipway cannot load an image on the nodes of a cluster that it knows only by a kubeconfig.',
      {
        code: 'IMAGE_REQUIRED',
        fix: 'Write the image with `slipway manager image FILE --tag REFERENCE`, push it, and add --image REFERENCE.',
        badInput: true,
      },
    );
  }
  const api = new KubeClient(await connectionFromKubeconfig(kubeconfig, kubeContext));
  return install(api, request.image).finally(() => api.close());
}
