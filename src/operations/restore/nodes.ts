import { BUILTIN_NETWORK_PATH } from '../../addons/builtin-network.ts';
import type { Task } from '../../engine/step.ts';
import { parseReport, runScript } from '../../host/script.ts';
import { quote } from '../../host/quote.ts';
import { withQuery } from '../../kube/client.ts';
import type { Named, Node } from '../../kube/objects.ts';
import { startKubelet } from '../../kubeadm/configure.ts';
import { FENCE_FUNCTIONS } from '../../kubeadm/fence.ts';
import { KUBE_PROXY_PATH } from '../../kubeadm/initialize.ts';
import { isRegistered } from '../../kubeadm/registration.ts';
import { deleteServingRequests, isPending } from '../../kubeadm/serving-requests.ts';
import { dropBackup } from '../../node/backup.ts';
import type { MachineRecord } from '../../state/record.ts';
import { httpsUrl } from '../../util/address.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { nodesOf } from '../roster.ts';
import type { Session } from '../session.ts';
import { awaitEndpoint, configure } from '../steps/control-plane.ts';
import { installCore } from '../steps/core-addons.ts';
import { forgetNode } from '../steps/membership.ts';
import { join, prepare } from '../steps/nodes.ts';

// The restored data tells of the nodes as they were. These steps make it and the machines agree again.

const DELETES_AT_ONCE = 8;

/** Without waiting for a kubelet's word: it is gone, or has not run these pods. */
async function deletePods(session: Session, path: string, { signal }: Task): Promise<void> {
  const api = await session.clients.endpoint();
  await mapLimit(await api.list<Named>(path, signal), DELETES_AT_ONCE, ({ metadata: { namespace, name } }) =>
    api.delete(`/api/v1/namespaces/${namespace}/pods/${name}?gracePeriodSeconds=0`, signal),
  );
}

/** Removes the Nodes of machines that are gone, so that their pods start elsewhere. Nodes that others added stay. */
export async function forgetGoneNodes(session: Session, former: readonly string[], task: Task): Promise<void> {
  await awaitEndpoint(session, task);
  const api = await session.clients.endpoint();
  const machines = nodesOf(session.record);
  for (const node of await api.list<Node>('/api/v1/nodes', task.signal)) {
    const { name } = node.metadata;
    const machine = machines.find((each) => each.name === name);
    // The request of an earlier machine of this name, once approved, would pass for that of the new one.
    if (machine && !machine.proven) await deleteServingRequests(api, name, task.signal, (each) => !isPending(each));
    if (machine || !(former.includes(name) || isRegistered(node))) continue;
    await forgetNode(session, { name }, task);
    await deletePods(session, withQuery('/api/v1/pods', { fieldSelector: `spec.nodeName=${name}` }), task);
  }
}

/** kube-proxy and the builtin network hold the endpoint's address. */
export async function followEndpoint(session: Session, task: Task): Promise<void> {
  const api = await session.clients.endpoint();
  if (await api.find(BUILTIN_NETWORK_PATH, task.signal)) await installCore(session, 'network', task);
  if (!(await api.find(KUBE_PROXY_PATH, task.signal))) return;
  await installCore(session, 'kube-proxy', task);
  await deletePods(
    session,
    withQuery('/api/v1/namespaces/kube-system/pods', { labelSelector: 'k8s-app=kube-proxy' }),
    task,
  );
}

/** Points a worker's kubelet at the endpoint, and takes away credentials that the cluster does not accept. */
const readyingScript = (server: string, isKnown: boolean): string => `${FENCE_FUNCTIONS}
conf=/etc/kubernetes/kubelet.conf
echo "version=$(kubelet --version | sed 's/.* v//')"
if [ -s $conf ]; then
  sed -i ${quote(`s#^\\( *server:\\).*#\\1 ${server}#`)} $conf
  if timeout 10 kubectl --kubeconfig $conf get --raw /api 2>&1 | grep -q 'must be logged in'; then
    rm -f $conf /var/lib/kubelet/pki/kubelet-client*
  fi
fi
if [ -s $conf ]; then echo joined=yes; fi
if ${!isKnown} || [ ! -s $conf ]; then systemctl stop kubelet; forget_pod_range; fi`;

/** A kubelet remembers pods and objects that the restored data knows otherwise, so each starts afresh. Its pods run on. */
export async function rejoin(session: Session, machine: MachineRecord, task: Task): Promise<void> {
  const { signal } = task;
  await awaitEndpoint(session, task);
  const [host, api] = [session.host(machine), await session.clients.endpoint()];
  const { endpoint } = session.infrastructure;
  const isKnown = (await api.find(`/api/v1/nodes/${machine.name}`, signal)) !== undefined;
  const text = readyingScript(httpsUrl(endpoint.host, endpoint.port), isKnown);
  const report = parseReport(await runScript(host, { purpose: 'ready its kubelet', lock: 'node', text }, signal));
  const isOtherVersion = report('version')[0]?.replace(/[-+].*/, '') !== session.record.version;
  const isOutOfStep = isOtherVersion || (await session.facts(machine, signal)).interrupted;
  if (isOutOfStep) await prepare(session, machine, task);
  if (report('joined').length === 0) {
    // kubeadm does not join under the name of a Node that says it is Ready.
    if (isKnown) await forgetNode(session, machine, task);
  } else if (isOutOfStep) {
    await configure(session, machine, task, { renew: false });
    await startKubelet(host, machine, signal);
  }
  await join(session, machine, task);
  if (isOutOfStep) await dropBackup(host, signal);
}
