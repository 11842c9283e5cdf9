import type { Found } from '../../adopt/found.ts';
import { type Reading, readMachine } from '../../adopt/reading.ts';
import type { Task } from '../../engine/step.ts';
import type { Host } from '../../host/host.ts';
import { refuseOnErrors, SlipwayError } from '../../model/error.ts';
import { clusterSubject, type Finding } from '../../model/finding.ts';
import { attachFiles } from '../../spec/attachments.ts';
import { groupsOf, providerName, sshOf } from '../../spec/groups.ts';
import { parseCluster } from '../../spec/load.ts';
import type { Cluster, HostEntry } from '../../spec/schema.ts';
import type { ClusterRecord } from '../../state/record.ts';
import type { Context } from '../context.ts';
import { staleState } from '../ownership.ts';
import { Explorer, isVisit } from './explorer.ts';
import { readForeign } from './foreign.ts';
import { copyIn, type Loss, otherSlipways, recover } from './recover.ts';
import type { AdoptRequest, Candidate, Login } from './request.ts';

/** `found` is set for a cluster whose machines are yet to be marked. `stored` for one that needs nothing. */
export type Located = Candidate & { readonly found?: Found; readonly stored?: boolean };

interface Quest {
  readonly context: Context;
  readonly name: string;
  readonly request: AdoptRequest;
  readonly stored: ClusterRecord | undefined;
}

interface Lead {
  readonly host: Host;
  readonly reading: Reading;
  readonly reach: Loss['reach'];
  /** For a cluster that keeps no copy of a record. */
  otherwise(): Promise<Located>;
}

/** From a control plane to the cluster's record. */
async function follow({ context, name, request, stored }: Quest, lead: Lead, task: Task): Promise<Located> {
  const { host, reading, reach } = lead;
  if (stored && stored.pki.ca.certificate.trim() !== reading.files.get('ca.crt')?.trim()) {
    throw new SlipwayError(`${context.store.location} has another cluster under the name "${name}".`, {
      code: 'CLUSTER_EXISTS',
      subject: clusterSubject(name),
      fix: 'Adopt this one under another name.',
    });
  }
  const [stale] = stored ? staleState(stored, [reading.facts]) : [];
  if (stored && !stale) return { record: stored, findings: [], stored: true };
  if (stale && !request.takeOver) {
    const fix =
      'Use the newer copy of the state. If it is lost, add --take-over to rebuild this one from the machines.';
    refuseOnErrors([{ ...stale, fix }]);
  }
  const copy = copyIn(reading, name);
  const rivals = await otherSlipways(context, name, host, request);
  refuseOnErrors(rivals);
  const located = copy ? await recover(context, { copy, reach }, task) : await lead.otherwise();
  // An older state has what no machine may keep.
  const { record } = located;
  if (stored?.backupKey?.recipient === record.backupKey?.recipient) record.backupKey = stored?.backupKey;
  if (record.pki.encryption) record.pki.encryption.retired = stored?.pki.encryption?.retired ?? [];
  return { ...located, findings: [...rivals, ...located.findings] };
}

async function inContainers(quest: Quest, task: Task): Promise<Located> {
  const { context, name } = quest;
  const { lostControlPlanes } = await import('../../providers/local/lost.ts');
  const hosts = await lostControlPlanes(name, context.env, task.signal);
  const planes = await Promise.all(
    hosts.map(async (host) => ({ host, reading: await readMachine(host, task.signal) })),
  );
  const plane = planes.find(({ reading }) => reading.files.has('record')) ?? planes[0];
  const subject = clusterSubject(name);
  if (!plane) {
    throw new SlipwayError(`No host was given, and this computer has no containers of a cluster named "${name}".`, {
      code: 'CLUSTER_NOT_FOUND',
      subject,
      fix: 'Add --host with the address of a control plane.',
      badInput: true,
    });
  }
  const unfinished = new SlipwayError(`The machines of "${name}" keep no copy of its record.`, {
    code: 'ADOPT_NO_RECORD',
    subject,
    fix: `Its creation never finished, or an earlier Slipway made it. Remove the containers with the label dev.slipway.cluster=${name}, and create it anew.`,
  });
  return follow(quest, { ...plane, reach: (record) => record, otherwise: () => Promise.reject(unfinished) }, task);
}

function withLogin(cluster: Cluster, login: Partial<Login>): Cluster {
  const { spec } = cluster;
  const name = providerName(spec);
  if (name === 'local') return cluster;
  const ssh = { hostKeyPolicy: 'accept-new', ...sshOf(spec), ...login };
  const provider = { [name]: name === 'ssh' ? ssh : { ...spec.provider[name], ssh } };
  return { ...cluster, spec: { ...spec, provider } };
}

/** The hosts to begin with, and the login. They pass through the schema, as those of a file have. */
function seedsOf({ name, request }: Quest, file: Cluster | undefined): { login: Login; entries: HostEntry[] } {
  const ssh = { ...(file && sshOf(file.spec)), ...request.login };
  const { spec } = parseCluster({
    metadata: { name },
    spec: { provider: { ssh }, controlPlane: { hosts: request.hosts } },
  });
  const listed = file ? groupsOf(file.spec).flatMap(({ group }) => group.hosts ?? []) : [];
  const further = (spec.controlPlane.hosts ?? []).filter(
    ({ address }) => !listed.some((each) => each.address === address),
  );
  return { login: spec.provider.ssh as Login, entries: [...listed, ...further] };
}

/** Finds the cluster and works out its record. Changes nothing. */
export async function locate(quest: Quest, task: Task): Promise<Located> {
  const { context, name, request } = quest;
  const { spec } = request;
  const file = spec && { ...(await attachFiles(spec)), locate: spec.locate };
  const { login, entries } = seedsOf(quest, file?.cluster);
  if (entries.length === 0) return inContainers(quest, task);
  if (file && providerName(file.cluster.spec) === 'ssh') refuseOnErrors(spec?.blockers ?? []);

  const explorer = new Explorer(context, login);
  try {
    const results = await explorer.visit(entries, task.signal);
    const given = results.filter(isVisit);
    const failures = results.filter((result): result is Finding => !isVisit(result));
    const planes = given.filter(({ reading }) => reading.files.has('kube-apiserver'));
    const plane = planes.find(({ reading }) => reading.files.has('record')) ?? planes[0];
    if (!plane) {
      refuseOnErrors(failures);
      throw new SlipwayError(
        `No control plane of kubeadm's is at ${entries.map(({ address }) => address).join(', ')}.`,
        {
          code: 'ADOPT_NOT_KUBEADM',
          subject: clusterSubject(name),
          fix: 'Name a host that has /etc/kubernetes/manifests/kube-apiserver.yaml.',
        },
      );
    }
    const reach = (record: ClusterRecord): ClusterRecord => ({
      ...structuredClone(record),
      cluster: withLogin(record.cluster, file ? login : (request.login ?? {})),
      providerMemory: { ...explorer.memory, ...record.providerMemory },
    });
    const otherwise = (): Promise<Located> => {
      refuseOnErrors(failures);
      return readForeign({ context, name, request, file, login, explorer, plane, given }, task);
    };
    return await follow(quest, { ...plane, reach, otherwise }, task);
  } finally {
    await explorer.close();
  }
}
