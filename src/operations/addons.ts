import type { AddonCluster } from '../addons/cluster.ts';
import { type Collection, namedAddon, renderCollection } from '../addons/collection.ts';
import { checkPlacement } from '../addons/placement.ts';
import { checkObjects } from '../addons/readiness.ts';
import { asRendering, type Renderer } from '../addons/render.ts';
import type { RenderedAddon } from '../addons/stored.ts';
import { toolsFor } from '../addons/tools.ts';
import type { Step, Task } from '../engine/step.ts';
import type { HostFacts } from '../host/facts.ts';
import type { ProofTarget } from '../kube/proof/index.ts';
import { taintsOf } from '../kubeadm/config.ts';
import { refuseOnErrors } from '../model/error.ts';
import { type Finding, isError } from '../model/finding.ts';
import type { Check } from '../model/results.ts';
import type { CloudAddon } from '../providers/provider.ts';
import { hostArchitecture, type ReleaseContext, type ReleaseRequest } from '../release/index.ts';
import { attachFiles } from '../spec/attachments.ts';
import type { LoadedSpec } from '../spec/load.ts';
import type { ClusterRecord } from '../state/record.ts';
import type { Request } from './desired.ts';
import type { Observation } from './observe.ts';
import { releaseRequest, withProxy } from './release-request.ts';
import { groupOf, isStaying, nodesOf } from './roster.ts';
import type { Session } from './session.ts';
import { type AddonWork, planAddons } from './steps/addons.ts';
import { configurationSteps } from './steps/cloud-config.ts';

export { imagesOf } from '../addons/workloads.ts';

export function rendererFor(
  context: ReleaseContext,
  release: ReleaseRequest,
  task: Task,
): Pick<Renderer, 'tools' | 'downloads' | 'task'> {
  const { env, cacheDirectory } = context;
  const downloads = { env, cacheDirectory, signal: task.signal, ca: release.ca, githubMirror: release.mirrors?.github };
  return { tools: toolsFor(context, release), downloads, task };
}

type Basis = Pick<ClusterRecord, 'cluster' | 'attachments' | 'version' | 'releaseSource'> &
  Partial<Pick<ClusterRecord, 'pki'>>;

function render(
  context: ReleaseContext,
  basis: Basis,
  file: LoadedSpec | undefined,
  previous: readonly RenderedAddon[],
  task: Task,
  provided: readonly CloudAddon[] = [],
): Promise<Collection> {
  return renderCollection({
    ...rendererFor(context, releaseRequest(basis, hostArchitecture()), task),
    // An adopted cluster keeps its own pod network, whatever the file names.
    spec: { ...(file ?? basis).cluster.spec, network: basis.cluster.spec.network },
    clusterName: basis.cluster.metadata.name,
    authority: basis.pki?.ca.certificate,
    source: basis.releaseSource,
    kubernetes: basis.version,
    // With no file there is only the default spec, which names no path.
    directory: file?.directory ?? context.cacheDirectory,
    locate: file?.locate,
    previous,
    provided: provided.map(({ name, objects }) => ({
      ...namedAddon(name),
      content: objects.map((object) => JSON.stringify(object)).join('\n---\n'),
    })),
  });
}

/** A spec's add-ons, rendered and validated with no cluster. Throws with all the findings if one is an error. */
export async function renderSpecAddons(
  context: ReleaseContext,
  file: LoadedSpec,
  release: Pick<ClusterRecord, 'version' | 'releaseSource'>,
  task: Task,
): Promise<{ addons: RenderedAddon[]; warnings: readonly Finding[] }> {
  const { renderings, findings } = await render(context, { ...(await attachFiles(file)), ...release }, file, [], task);
  refuseOnErrors(findings);
  return { addons: renderings.map(({ addon }) => addon), warnings: findings };
}

/** The add-ons that the cluster should have. A stored cluster that is given no file has them in its record. */
export async function wantedAddons(
  { context, record }: Session,
  file: LoadedSpec | undefined,
  isStored: boolean,
  provided: readonly CloudAddon[],
  task: Task,
): Promise<Collection> {
  if (isStored && !file) return { renderings: record.addons.wanted.map(asRendering), findings: [] };
  const own = context.outerEnv ?? context.env;
  // A credential that cannot be read is reported by the early checks, and only where it is needed.
  const env = await withProxy(record.cluster.spec, own).catch(() => own);
  const basis = { ...record, version: record.targetVersion ?? record.version };
  return render({ ...context, env }, basis, file, record.addons.wanted, task, provided);
}

function checkOnNodes(
  record: ClusterRecord,
  { renderings }: Collection,
  facts: ReadonlyMap<string, HostFacts>,
): Finding[] {
  const nodes = nodesOf(record)
    .filter(isStaying)
    .map((machine) => ({
      name: machine.name,
      taints: taintsOf({ spec: record.cluster.spec, role: machine.role, group: groupOf(record, machine) }),
      addresses: facts.get(machine.name)?.addresses,
    }));
  return checkPlacement(renderings, nodes);
}

/**
 * Checks the add-ons against the nodes, takes them into the record, and plans the steps that follow `planned`. Only a
 * caller that has a request asks for consent, so without one nothing is pruned.
 */
export async function prepareAddons(
  session: Session,
  given: {
    wanted: Collection;
    provided: readonly CloudAddon[];
    seen: Observation;
    planned: readonly Step[];
    request: Request | undefined;
  },
  target: () => Promise<ProofTarget>,
  signal: AbortSignal,
): Promise<{ steps: Step[]; findings: Finding[] }> {
  const { record } = session;
  const { wanted, provided, seen, planned, request } = given;
  const findings = [...wanted.findings, ...checkOnNodes(record, wanted, seen.facts)];
  // One that could not be rendered would look as if it had left the spec.
  if (wanted.findings.some(isError)) return { steps: [], findings };
  record.addons = { ...record.addons, wanted: wanted.renderings.map(({ addon }) => addon) };
  const work: AddonWork = {
    plugin: record.cluster.spec.network.plugin,
    pruneData: request?.pruneData ?? false,
    addons: () => record.addons,
    save: (name, inventory) =>
      session.update(({ addons }) => {
        addons.installed = [
          ...addons.installed.filter((each) => each.name !== name),
          ...(inventory ? [inventory] : []),
        ];
      }),
    cluster: async () => addonCluster(session, await target()),
  };
  const api = seen.api && (await session.clients.endpoint());
  const inUse = provided.filter(({ name }) => record.addons.wanted.some((addon) => addon.name === name));
  const configuring = await configurationSteps(session, inUse, seen.inventory.infrastructure && api, signal);
  const own = await planAddons(work, planned, api, signal, configuring);
  return {
    steps: own.steps.filter(({ change }) => request || change?.action !== 'remove'),
    findings: [...findings, ...own.findings],
  };
}

export async function addonCluster(session: Session, target: ProofTarget): Promise<AddonCluster> {
  return {
    target,
    connection: await session.clients.endpointConnection(),
    tools: toolsFor(session.context, releaseRequest(session.record, hostArchitecture())),
    endpoint: session.infrastructure.endpoint,
  };
}

/** The proof's `addon/NAME` checks. */
export async function proveAddons({ record, clients }: Session, patienceMs: number, task: Task): Promise<Check[]> {
  const api = await clients.endpoint();
  const checks = record.addons.wanted.map(async ({ name }): Promise<Check> => {
    const inventory = record.addons.installed.find((each) => each.name === name);
    if (inventory) return checkObjects(api, name, inventory.objects, patienceMs, task);
    return { name: `addon/${name}`, status: 'failed', detail: 'it has not been installed; run `slipway apply`' };
  });
  return Promise.all(checks);
}
