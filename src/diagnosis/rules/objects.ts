import { describeSubject } from '../../model/finding.ts';
import { few } from '../../util/words.ts';
import type { ApiObject } from '../snapshot.ts';
import { about, API, CONTROLLERS, type Fault, type Part, quote } from './fault.ts';
import { conditionIn, isReady, type View, withoutProof } from './view.ts';
import { groupBy, inSeconds, keyOf, saying, subjectOf } from './words.ts';

export function* aggregatedApis(view: View): Iterable<Fault> {
  const failed = groupBy(view.checks.values(), ({ name, status }) =>
    status === 'failed' ? /^aggregated-api\/([^/]+)\//.exec(name)?.[1] : undefined,
  );
  for (const api of view.api.apiServices ?? []) {
    const { name, creationTimestamp } = api.metadata;
    const available = conditionIn(api, 'Available');
    const said = available?.status === 'False' ? available.message : failed.get(name)?.[0]?.detail;
    if (!api.spec?.service || !said) continue;
    const key = keyOf(api.spec.service);
    const node = view.backendsOf(view.services.get(key))?.find(isReady)?.spec.nodeName;
    const way: Part[] =
      node && /time|no route/i.test(said)
        ? [`machine/${node}`, `traffic/${node}`, 'proxy/*', `policy/${api.spec.service.namespace}`, 'filter/*']
        : [];
    yield about({ kind: 'APIService', name }, 'AGGREGATED_API_DOWN', {
      summary: `The aggregated API ${name} (Service ${key}) is unavailable${saying(said)}`,
      confidence: available?.reason === 'ServiceNotFound' ? 'high' : 'medium',
      evidence: [quote(`APIService ${name}`, said)],
      fix: `Repair the server behind Service ${key}, or delete the APIService if it was left behind.`,
      breaks: [`aggregated/${name}`],
      needs: [`service/${key}`, `target/${key}`, ...way, ...API],
      effect: `the API ${name} is unavailable`,
      suspect: !failed.has(name) && view.age(creationTimestamp) < 5,
    });
  }
}

export function* claims(view: View): Iterable<Fault> {
  const classes = view.api.storageClasses;
  const fallback = classes?.find(
    ({ metadata }) => metadata.annotations?.['storageclass.kubernetes.io/is-default-class'] === 'true',
  );
  for (const { metadata, spec, status } of view.api.persistentVolumeClaims ?? []) {
    if (status?.phase !== 'Pending' && status?.phase !== 'Lost') continue;
    const wanted = spec?.storageClassName as string | undefined;
    const event = view.warnings('PersistentVolumeClaim', metadata)[0]?.message;
    const provisioner = metadata.annotations?.['volume.kubernetes.io/storage-provisioner'];
    const lacksClass = wanted && classes && !classes.some((each) => each.metadata.name === wanted);
    const why =
      status.phase === 'Lost'
        ? 'its volume is gone'
        : lacksClass
          ? `the StorageClass ${wanted} does not exist`
          : !wanted && !fallback
            ? 'it names no StorageClass, there is no default one, and no volume matches'
            : (event ?? `no volume was provided for it${provisioner ? ` by ${provisioner}` : ''}`);
    const certain = status.phase === 'Lost' || !!lacksClass || !!event;
    // A claim may wait for its first pod, which then lacks a node for a reason of its own.
    if (!certain && wanted && !provisioner && classes?.length) continue;
    yield about(subjectOf('PersistentVolumeClaim', metadata), 'VOLUME_CLAIM_UNBOUND', {
      summary: `The claim ${keyOf(metadata)} is not bound${saying(why)}`,
      confidence: certain ? 'high' : 'medium',
      evidence: [
        quote(`PersistentVolumeClaim ${metadata.name}`, `${status.phase}; storageClassName ${wanted ?? 'is not set'}`),
        quote('event', event),
      ],
      fix: 'Name a StorageClass that exists and whose provisioner runs, or create a matching volume.',
      breaks: [`claim/${keyOf(metadata)}`],
      needs: certain ? [] : CONTROLLERS,
      effect: `the claim ${metadata.name} is not bound`,
      suspect: !certain || view.age(metadata.creationTimestamp) < 10,
    });
  }
}

function namespaceFault(view: View, { metadata, status }: ApiObject): Fault | undefined {
  const waited = view.age(metadata.deletionTimestamp, 0);
  const conditions = (status?.conditions ?? []).filter((condition) => condition.status === 'True');
  const failure = conditions.find(({ type }) => type.endsWith('Failure'));
  // These finalizers go by themselves once the pods have.
  const held = conditions.find(
    ({ type, message = '' }) =>
      type === 'NamespaceFinalizersRemaining' && !/kubernetes\.io\/(pvc-protection|job-tracking)/.test(message),
  );
  const reason = failure ?? held;
  if (waited < (reason || metadata.finalizers?.length ? 10 : 300)) return undefined;
  return about({ kind: 'Namespace', name: metadata.name }, 'DELETION_STUCK', {
    summary: `The namespace ${metadata.name} has been terminating for ${inSeconds(waited)}${saying((reason ?? conditions[0])?.message ?? metadata.finalizers?.join(', '))}`,
    confidence: reason ? 'high' : 'medium',
    evidence: [
      ...conditions.map(({ type, message }) => quote(type, message)),
      quote('finalizers', metadata.finalizers?.join(', ')),
    ],
    fix: failure
      ? 'Repair or delete the API that fails.'
      : 'Bring back the controller that owns the finalizer, or remove the finalizer from those objects.',
    needs: [...(failure ? (['aggregated/*', 'webhook/*'] as const) : []), `leaving/${metadata.name}`, ...CONTROLLERS],
    effect: `the namespace ${metadata.name} cannot be deleted`,
  });
}

/** Their finalizers wait for a drain, or for a cloud's load balancer. */
const DELETION_SECONDS: Readonly<Record<string, number>> = { Node: 900, Service: 120 };

export function* deletions(view: View): Iterable<Fault> {
  const { api } = view;
  for (const namespace of api.namespaces ?? []) {
    const fault = namespaceFault(view, namespace);
    if (fault) yield fault;
  }
  const lists = {
    Node: api.nodes,
    Service: api.services,
    Deployment: api.deployments,
    StatefulSet: api.statefulSets,
    DaemonSet: api.daemonSets,
    Job: api.jobs,
    PersistentVolumeClaim: api.persistentVolumeClaims,
    CustomResourceDefinition: api.customResourceDefinitions,
  };
  for (const [kind, list] of Object.entries(lists)) {
    for (const { metadata } of withoutProof<Pick<ApiObject, 'metadata'>>(list)) {
      const { finalizers = [], deletionTimestamp, namespace } = metadata;
      const waited = view.age(deletionTimestamp, 0);
      const ordinary = finalizers.every((finalizer) => /kubernetes\.io|k8s\.io|^foregroundDeletion$/.test(finalizer));
      if (finalizers.length === 0 || waited < (DELETION_SECONDS[kind] ?? (ordinary ? 120 : 15))) continue;
      const subject = subjectOf(kind, metadata);
      yield about(subject, 'DELETION_STUCK', {
        summary: `${describeSubject(subject)} has been deleted for ${inSeconds(waited)}, and the finalizer ${few(finalizers)} still holds it.`,
        confidence: 'medium',
        evidence: [quote(`${kind} ${metadata.name}`, `finalizers ${finalizers.join(', ')}`)],
        fix: 'Bring back the controller that owns the finalizer or remove what it waits for. Failing that, remove the finalizer.',
        breaks: [`leaving/${namespace}`],
        needs: ordinary ? CONTROLLERS : [],
        effect: `${metadata.name} cannot be deleted`,
      });
    }
  }
}
