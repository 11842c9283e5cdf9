import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import { runScript } from '../../host/script.ts';
import { statusOf } from '../../kube/client.ts';
import type { Node } from '../../kube/objects.ts';
import { readComponents } from '../../kubeadm/components.ts';
import { holderOf } from '../../kubeadm/floating-address.ts';
import { joinWorker } from '../../kubeadm/join.ts';
import { registerNode } from '../../kubeadm/registration.ts';
import { publishMachine } from '../../kubeadm/serving-renewal.ts';
import { imagesFor } from '../../node/install.ts';
import { prepareNode } from '../../node/prepare.ts';
import { asksForCertificate } from '../../node/settings.ts';
import type { Image, Release } from '../../release/release.ts';
import type { MachineRecord } from '../../state/record.ts';
import { addonImages } from '../release-images.ts';
import { groupOf } from '../roster.ts';
import type { Session } from '../session.ts';
import { specInForce } from '../spec-in-force.ts';
import { kubeletStamp, preparedStamp } from '../stamps.ts';
import { awaitEndpoint, checkComponents } from './control-plane.ts';
import { approveServing, knownAs } from './serving.ts';

const LOOK_EVERY_MS = 5000;

/** What a machine needs of a release, and of the add-ons' imported images. */
export async function imagesOn(session: Session, { role }: MachineRecord, release: Release): Promise<Image[]> {
  const holder = role === 'control-plane' ? holderOf(specInForce(session.record), release) : undefined;
  const imported = role === 'etcd' ? [] : await addonImages(session, release.architecture);
  return [...imagesFor(role, release), ...imported, ...(holder ? [holder.image] : [])];
}

export async function prepare(session: Session, machine: MachineRecord, task: Task): Promise<void> {
  const { record } = session;
  const settings = await session.settings(machine, task);
  const images = await imagesOn(session, machine, settings.release);
  if (record.upgrade && machine.joining && machine.role !== 'etcd') {
    // The cluster runs these at the earlier version until its last control plane has been upgraded.
    const earlier = (await session.releaseFor(machine, task, record.upgrade.from)).images;
    images.push(
      earlier['kube-proxy'],
      ...(earlier.coredns.reference === settings.release.images.coredns.reference ? [] : [earlier.coredns]),
    );
  }
  const stamps = { prepared: preparedStamp(record, machine), kubelet: kubeletStamp(record, machine) };
  await prepareNode(session.host(machine), settings, { images, stamps }, task);
}

export async function join(session: Session, machine: MachineRecord, task: Task): Promise<void> {
  await awaitEndpoint(session, task);
  const host = session.host(machine);
  const cluster = { api: await session.clients.endpoint(), ca: session.record.pki.ca.certificate };
  const settings = await session.settings(machine, task);
  const before = await readComponents(host, task.signal);
  task.progress('waiting for its kubelet to get credentials');

  // kubeadm would wait for minutes on a kubelet that cannot start, so the kubelet is watched meanwhile.
  const over = new AbortController();
  const signal = AbortSignal.any([task.signal, over.signal]);
  let looks = 0;
  const watching = waitUntil(
    { signal, progress: () => undefined },
    async () => {
      if (looks++ > 0) await checkComponents(session, machine, before, signal);
      return 'joining';
    },
    LOOK_EVERY_MS,
  );
  try {
    await Promise.race([joinWorker(host, settings, cluster, signal), watching]);
  } finally {
    over.abort();
  }
}

/** Waits for the machine's Node, labels and taints it, and gets its kubelet a serving certificate. */
export async function register(session: Session, machine: MachineRecord, task: Task): Promise<void> {
  const { record } = session;
  const { signal } = task;
  const api = await session.clients.endpoint();
  const wanted = {
    spec: record.cluster.spec,
    role: machine.role,
    group: groupOf(record, machine),
    groupName: machine.group,
    version: machine.version ?? record.version,
  };
  let restarted = false;
  await waitUntil(task, async () => {
    const node = await api.find<Node>(`/api/v1/nodes/${machine.name}`, signal);
    if (!node && machine.proven && !restarted) {
      // A kubelet registers only when it starts, so one whose Node was deleted has to start again.
      await runScript(
        session.host(machine),
        { purpose: 'restart its kubelet', text: 'systemctl restart kubelet' },
        signal,
      );
      restarted = true;
    }
    if (!node) return 'waiting for its kubelet to register';
    return registerNode(api, node, wanted, signal).then(
      () => undefined,
      (error: unknown) => (statusOf(error) === 409 ? 'labelling its Node' : Promise.reject(error)),
    );
  });

  await publishMachine(api, knownAs(session, machine), signal);

  // Requests are collected after an hour, so on a resumed run the certificate on the machine is what tells.
  const text = '[ ! -e /var/lib/kubelet/pki/kubelet-server-current.pem ] || echo issued';
  let looked = false;
  await waitUntil(task, async () => {
    if ((await approveServing(session, machine, signal)) || !asksForCertificate(wanted.spec, wanted.group))
      return undefined;
    const issued =
      !looked && (await runScript(session.host(machine), { purpose: 'look for its certificate', text }, signal));
    looked = true;
    return issued ? undefined : 'waiting for its kubelet to ask for a serving certificate';
  });
}
