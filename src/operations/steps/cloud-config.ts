import { addonSubject } from '../../addons/objects.ts';
import type { Step } from '../../engine/step.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { KubeObject } from '../../kube/objects.ts';
import type { CloudAddon } from '../../providers/provider.ts';
import { fingerprint } from '../../util/fingerprint.ts';
import type { Session } from '../session.ts';

const DIGEST = 'slipway.dev/digest';

async function isCurrent(api: KubeClient, object: KubeObject, signal: AbortSignal): Promise<boolean> {
  const live = await api.find<KubeObject>(await api.pathOf(object, signal), signal);
  return live?.metadata.annotations?.[DIGEST] === fingerprint(object);
}

async function deliver(api: KubeClient, object: KubeObject, signal: AbortSignal): Promise<void> {
  const { namespace, annotations } = object.metadata;
  if (namespace && !(await api.find(`/api/v1/namespaces/${namespace}`, signal)))
    await api.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } }, signal);
  const metadata = { ...object.metadata, annotations: { ...annotations, [DIGEST]: fingerprint(object) } };
  await api.apply({ ...object, metadata }, signal, { fieldManager: 'slipway/configuration' });
}

/**
 * Puts the provider's credentials where its add-ons read them. They are made anew from their sources each time, so the
 * state never holds them. `api` is left out while the cluster or its infrastructure is not there to compare with.
 */
export async function configurationSteps(
  session: Session,
  addons: readonly CloudAddon[],
  api: KubeClient | undefined,
  signal: AbortSignal,
): Promise<Step[]> {
  const steps = addons.map(async (addon): Promise<Step[]> => {
    const read = addon.configuration?.bind(addon);
    if (!read) return [];
    const current = api && (await Promise.all((await read(signal)).map((object) => isCurrent(api, object, signal))));
    if (current?.every(Boolean)) return [];
    const subject = addonSubject(addon.name);
    const isInstalled = session.record.addons.installed.some(({ name }) => name === addon.name);
    const reason = isInstalled
      ? 'store its new configuration, which its pods read when they next start'
      : "store the provider's credentials for it";
    return [
      {
        id: `configuration/${addon.name}`,
        title: 'storing its configuration',
        subject,
        ...((current || !isInstalled) && { change: { action: 'configure', subject, disruption: 'none', reason } }),
        async run(task) {
          const client = await session.clients.endpoint();
          for (const object of await read(task.signal)) await deliver(client, object, task.signal);
        },
      },
    ];
  });
  return (await Promise.all(steps)).flat();
}
