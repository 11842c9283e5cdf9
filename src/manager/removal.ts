import { statusOf } from '../kube/client.ts';
import type { Named } from '../kube/objects.ts';
import { SlipwayError } from '../model/error.ts';
import { clusterSubject } from '../model/finding.ts';
import { ClusterSecret } from '../state/secrets-object.ts';
import { ANNOTATIONS, type ClusterResource, clustersPath, CRD_NAME, FINALIZER } from '../state/secrets-resource.ts';
import { attempt, type Pass } from './pass.ts';
import { inTenancy } from './tenancy.ts';

const bare = (pem: string): string => pem.replace(/\s/g, '');

/** Returns false if the resource is gone, or a namesake has taken its place. */
export async function setFinalizer({ api, resource, signal }: Pass, wanted: boolean): Promise<boolean> {
  const path = clustersPath(resource.metadata.namespace, resource.metadata.name);
  for (let current: ClusterResource | undefined = resource; ; current = await api.find(path, signal)) {
    if (!current || current.metadata.uid !== resource.metadata.uid) return false;
    const { finalizers = [], resourceVersion } = current.metadata;
    if (finalizers.includes(FINALIZER) === wanted) return true;
    const next = wanted ? [...finalizers, FINALIZER] : finalizers.filter((each) => each !== FINALIZER);
    try {
      await api.patch(path, { metadata: { resourceVersion, finalizers: next } }, 'merge', signal);
      return true;
    } catch (error) {
      if (statusOf(error) !== 409 && statusOf(error) !== 404) throw error;
    }
  }
}

/** Why the resource goes and its machines stay, if they do. */
async function reasonToKeep({ api, resource, signal }: Pass): Promise<string | undefined> {
  const { namespace, annotations = {} } = resource.metadata;
  if (ANNOTATIONS.paused in annotations) return 'it is paused';
  if (annotations[ANNOTATIONS.onDelete] === 'keep-machines') return 'that was asked for';
  const containers = {
    'its namespace': `/api/v1/namespaces/${namespace}`,
    'the definition of Cluster': `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${CRD_NAME}`,
  };
  for (const [what, path] of Object.entries(containers)) {
    const found = await api.find<Named>(path, signal);
    if (!found || found.metadata.deletionTimestamp) return `${what} is being deleted`;
  }
  return undefined;
}

async function removeMachines(pass: Pass): Promise<void> {
  const { api, resource, report, signal, operations, ownCa } = pass;
  const { name, namespace, annotations = {} } = resource.metadata;
  const annotate = `kubectl -n ${namespace} annotate --overwrite ${CRD_NAME} ${name} ${ANNOTATIONS.onDelete}`;
  const refusal = (code: Uppercase<string>, message: string, fix: string): SlipwayError =>
    new SlipwayError(message, {
      code,
      subject: clusterSubject(name),
      fix: `${fix} To drop only the resource, run \`${annotate}=keep-machines\`.`,
    });
  // What never came as far as a state has no machines, and needs no credentials to go.
  if (!(await new ClusterSecret(api, namespace, 'state', name).read(signal))) return;
  await inTenancy(pass, resource, { signal, emit: report.emit }, async ({ context, byStored, flags, fingerprint }) => {
    const record = (await context.store.read(name))?.value;
    if (!record || record.id !== (annotations[ANNOTATIONS.id] ?? record.id)) return;
    if (ownCa && bare(ownCa).includes(bare(record.pki.ca.certificate))) {
      const fix = 'Take its management elsewhere with `slipway move`, and delete it from there.';
      throw refusal('OWN_CLUSTER', 'The controller runs in this cluster, and does not delete it.', fix);
    }
    const { deletionProtection } = resource.spec as { deletionProtection?: boolean };
    if (deletionProtection)
      throw refusal(
        'DELETION_PROTECTED',
        'The cluster is protected from deletion.',
        'Set spec.deletionProtection to false.',
      );
    if (annotations[ANNOTATIONS.onDelete] !== 'remove-machines') {
      const fix = `To remove its machines with all their data, run \`${annotate}=remove-machines\`.`;
      throw refusal('DELETION_UNCONFIRMED', 'The resource is deleted, and its machines wait for a confirmation.', fix);
    }
    await attempt(pass, 'delete', fingerprint, async () => {
      await report.working('Deleting', 'Removing the machines.');
      // The resource's own protection has been looked at above, and is newer than the stored one.
      const options = { abandonUnreachable: flags().abandonUnreachable ?? false, ignoreProtection: true };
      await operations.deleteCluster(byStored, name, options);
    });
  });
}

/** For a resource that has been deleted. Throws while it has to stay. */
export async function remove(pass: Pass): Promise<void> {
  if (!pass.resource.metadata.finalizers?.includes(FINALIZER)) return;
  const reason = await reasonToKeep(pass);
  if (reason) pass.report.event('Warning', 'MachinesKept', `The resource goes and the machines stay, as ${reason}.`);
  else await removeMachines(pass);
  await setFinalizer(pass, false);
}
