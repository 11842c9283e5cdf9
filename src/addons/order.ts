import { UNINITIALIZED } from '../kube/objects.ts';
import type { Finding } from '../model/finding.ts';
import { typeOf } from './kinds.ts';
import { addonSubject, at, kindsDefinedBy, listAt, objectsOf } from './objects.ts';
import type { RenderedAddon } from './stored.ts';
import { podSpecOf } from './workloads.ts';

const CLOUD_CONTROLLER = 'cloud-controller';

export interface Order {
  /** For each add-on, those that are ready before it starts. */
  readonly after: ReadonlyMap<string, ReadonlySet<string>>;
  /** Add-ons that other pods need in order to run at all, and so must not wait for any. */
  readonly foundations: ReadonlySet<string>;
  readonly cloudControllers: ReadonlySet<string>;
  readonly findings: readonly Finding[];
}

/** All that `start` leads to, itself included. */
export function reachable(start: Iterable<string>, next: (name: string) => Iterable<string>): Set<string> {
  const found = new Set(start);
  for (const name of found) for (const other of next(name)) found.add(other);
  return found;
}

/** Adds to dependsOn what can be seen: the pod network comes first, and a definition or namespace before its use. */
export function orderOf(addons: readonly RenderedAddon[], plugin: string): Order {
  const after = new Map(addons.map(({ name, dependsOn }) => [name, new Set(dependsOn)]));
  const before = (...names: string[]): Set<string> => reachable(names, (name) => after.get(name) ?? []);
  const withPod = (test: (pod: unknown) => boolean): string[] =>
    addons.filter((addon) => objectsOf(addon).map(podSpecOf).some(test)).map(({ name }) => name);
  const onHost = (pod: unknown): boolean => at(pod, 'hostNetwork') === true;
  const cloud = withPod(
    (pod) => onHost(pod) && listAt(pod, 'tolerations').some((each) => at(each, 'key') === UNINITIALIZED),
  );
  if (after.has(CLOUD_CONTROLLER)) cloud.push(CLOUD_CONTROLLER);
  const foundations = before(plugin, ...cloud, ...(plugin === 'none' ? withPod(onHost) : []));
  const others = addons.filter(({ name }) => !foundations.has(name));
  if (after.has(plugin)) for (const { name } of others) after.get(name)?.add(plugin);

  const providers = new Map<string, string>();
  const provided = (addon: RenderedAddon): string[] =>
    objectsOf(addon).flatMap((object) =>
      object.kind === 'Namespace' ? [`the namespace ${object.metadata.name}`] : kindsDefinedBy(object),
    );
  for (const addon of addons) for (const thing of provided(addon)) providers.set(thing, addon.name);
  const findings: Finding[] = [];
  for (const addon of addons) {
    const own = new Set([...provided(addon), `the namespace ${addon.namespace}`]);
    const used = objectsOf(addon).flatMap((object) => [typeOf(object), `the namespace ${object.metadata.namespace}`]);
    for (const thing of new Set(used)) {
      const provider = providers.get(thing);
      if (provider === undefined || own.has(thing)) continue;
      if (before(provider).has(addon.name)) {
        findings.push({
          code: 'ADDON_ORDER',
          severity: 'error',
          subject: addonSubject(addon.name),
          message: `The add-on ${addon.name} uses ${thing}, which comes with ${provider}, but ${provider} waits for ${addon.name}.`,
          fix: 'Turn the dependsOn round, or move what is needed first into an add-on of its own.',
        });
      } else if (!foundations.has(addon.name)) after.get(addon.name)?.add(provider);
    }
  }
  return { after, foundations, cloudControllers: before(...cloud), findings };
}
