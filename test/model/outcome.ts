// A site as its user would judge it, without what chance and the number of attempts leave in it.
import { X509Certificate } from 'node:crypto';
import { KUBEADM_CONFIG } from '../../src/kubeadm/config.ts';
import { REFRESH } from '../sim/kubernetes.ts';
import type { EtcdStore, SimMachine } from '../sim/world.ts';
import { heldMachines, machinesOf, NAME, NEIGHBOUR, storesOf } from './invariants.ts';
import { recordIn, type Site } from './site.ts';

const mapped = <T>(object: Record<string, T>, change: (value: T, key: string) => unknown) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

const certificates = new Map<string, string>();

function describeCertificate(pem: string): string {
  if (!certificates.has(pem)) {
    const { subject, validTo } = new X509Certificate(pem.replaceAll('\\n', '\n'));
    certificates.set(pem, `<${subject} until ${new Date(validTo).toDateString()}>`);
  }
  return certificates.get(pem)!;
}

const withoutKeys = (text: string): string =>
  text
    .replace(/^DESTINATION=.*/m, '')
    .replace(/(client-\w+-data): ([\w+/=]+)/g, (_, field, data) => `${field}: ${atob(data)}`)
    .replace(/-----BEGIN ([A-Z ]+)-----[^-]+-----END \1-----/g, (pem, kind) =>
      kind === 'CERTIFICATE' ? describeCertificate(pem) : `<${kind}>`,
    );

function machineOf(machine: SimMachine): object {
  const { generation: _generation, owner: _owner, lease: _lease, backups, ...stamps } = machine.stamps;
  if (Object.keys(machine.stamps).length === 0) machine = { ...machine, name: 'a host' };
  const { identity: _identity, ordinal: _ordinal, etcdData, seals, files, ...rest } = machine;
  // Slipway does not wait for its copy of the record to arrive.
  const kept = Object.entries(files).filter(
    ([path]) => !/slipway-lease-ended|record\.json|backup\/(state|own-keys)/.test(path),
  );
  // On a worker it is the input of whichever phase of kubeadm ran last.
  const isSpent = (path: string) => path === KUBEADM_CONFIG && !machine.etcdData && !machine.pods['kube-apiserver'];
  return {
    ...rest,
    stamps,
    hasTimer: backups !== undefined,
    hasEtcdData: etcdData !== undefined,
    files: mapped(Object.fromEntries(kept.filter(([path]) => !isSpent(path))), withoutKeys),
    readByApiServer: machine.pods['kube-apiserver'] && mapped(machine.readByApiServer!, withoutKeys),
    drift: mapped(seals, (sealed) => mapped(sealed, (content, path) => content !== files[path])),
  };
}

/** Kubernetes removes these by itself: a token that expires, and a Job with a deadline together with what it owns. */
export const isFleeting = ({ stringData, spec, metadata }: any): boolean =>
  Boolean(stringData?.expiration ?? spec?.activeDeadlineSeconds ?? metadata.ownerReferences?.[0].kind === 'Job');

function objectOf(site: Site, store: EtcdStore, resource: string, object: any): object {
  if (resource === 'nodes') REFRESH[resource]!({ world: site.world, store }, object);
  const { metadata, spec = {}, status, data, encryptedWith } = object;
  const marks = { labels: metadata.labels, annotations: Object.keys(metadata.annotations ?? {}).sort() };
  if (resource === 'nodes') {
    const { unschedulable, taints } = spec;
    return {
      ...marks,
      unschedulable,
      taints,
      ready: status.conditions[0].status,
      version: status.nodeInfo.kubeletVersion,
    };
  }
  if (resource === 'secrets' || metadata.name === 'slipway-machines' || metadata.name === 'slipway-restore')
    return { keys: Object.keys(data ?? {}).sort(), encryptedWith };
  return { ...marks, data, template: spec.template };
}

function storeOf(site: Site, store: EtcdStore): object {
  const lasting = Object.entries(store.objects).flatMap(([resource, objects]) =>
    Object.entries(objects)
      .filter(
        ([key, object]) =>
          !isFleeting(object) && !object.status?.certificate && !/\/(slipway-lock|workload)-/.test(key),
      )
      .map(([key, object]) => [`${resource} ${key}`, objectOf(site, store, resource, object)]),
  );
  const members = store.members.map(
    ({ name, peerUrl, isLearner }) => `${name} ${peerUrl} ${isLearner ? 'learns' : 'votes'}`,
  );
  return { members: members.sort(), objects: Object.fromEntries(lasting) };
}

function recordOf(site: Site, key: string): object {
  const {
    createdAt: _at,
    generation: _generation,
    runs: _runs,
    pki,
    machines,
    backupKey,
    lastBackup,
    ...rest
  } = recordIn(site, key)!;
  return {
    ...rest,
    // What an add-on once had is only a list of places to look.
    addons: { ...rest.addons, installed: rest.addons.installed.map((each) => ({ ...each, former: undefined })) },
    keys: { admin: withoutKeys(pki.admin.certificate), ca: pki.ca.certificate, ...pki.encryption, retired: undefined },
    machines: machines.map((machine) => ({ ...machine, identity: Boolean(machine.identity), ordinal: undefined })),
    backups: [Boolean(backupKey?.identity), Boolean(lastBackup)],
  };
}

export function outcomeOf(site: Site): object {
  const { world, states, disk } = site;
  const own = machinesOf(site, 'own');
  const record = recordIn(site, Object.keys(states).find((key) => key.endsWith(`/${NAME}`)) ?? '');
  const outcome = {
    machines: Object.fromEntries(own.map((machine) => [`${machine.address} of ${own.length}`, machineOf(machine)])),
    keepers: own.flatMap(({ name, stamps }) => (stamps['generation'] ? name : [])).sort(),
    balancers: Object.values(world.clusters).map(({ name, backends }) => [name, backends.toSorted()]),
    etcd: storesOf(site).map((store) => storeOf(site, store)),
    states: mapped(states, (_, key) => key.endsWith(NEIGHBOUR) || recordOf(site, key)),
    // Each attempt makes its own backup, under a name with the time.
    disk: [
      ...new Set(Object.keys(disk).map((path) => path.replace(/\d{8}T\d{6}Z(-\w+)?|\d{13}|\b[\da-f]{8,}\b/g, 'N'))),
    ].sort(),
  };
  const names = new Map(heldMachines(site).map(({ address, name }) => [address, `@${name}`]));
  let text = JSON.stringify(outcome).replace(/198\.18\.\d+\.\d+/g, (address) => names.get(address) ?? address);
  if (record) text = text.replaceAll(record.id, '<id>').replaceAll(record.pki.encryptionKey, '<key>');
  if (record?.backupKey) text = text.replaceAll(record.backupKey.recipient, '<recipient>');
  // A rotation that is repeated after its end makes a further key.
  return JSON.parse(text.replace(/"key-[3-9](\\?")/g, '"key-2$1'));
}
