import * as z from 'zod';
import { SlipwayError } from '../model/error.ts';
import { parseYaml } from '../util/yaml.ts';
import { type CommandLine, parseFlags } from './flags.ts';
import type { Reading } from './reading.ts';

export type ComponentName = 'kube-apiserver' | 'kube-controller-manager' | 'kube-scheduler' | 'etcd';

export interface Mount {
  readonly hostPath: string;
  readonly path: string;
  readonly readOnly: boolean;
}

/** What a static pod's manifest runs. */
export interface Manifest extends CommandLine {
  readonly image: string;
  readonly mounts: readonly Mount[];
  /** What it has that kubeadm's manifests do not, and that a spec cannot say. */
  readonly additions: readonly string[];
}

const listOf = <T extends z.ZodType>(item: T): z.ZodType<z.output<T>[]> =>
  z
    .array(item)
    .nullish()
    .transform((list) => list ?? []);

const named = z.object({ name: z.string() });
const container = named.extend({
  image: z.string(),
  command: listOf(z.coerce.string()),
  args: listOf(z.coerce.string()),
  env: listOf(named),
  resources: z.object({ limits: z.unknown().optional() }).nullish(),
  volumeMounts: listOf(named.extend({ mountPath: z.string(), readOnly: z.boolean().optional() })),
});
const pod = z.object({
  spec: z.object({
    containers: z.tuple([container], container),
    initContainers: listOf(named),
    hostAliases: listOf(z.unknown()),
    volumes: listOf(named.extend({ hostPath: z.object({ path: z.string() }).optional() })),
  }),
});

/** One of the files that were read from a machine, as Kubernetes reads it. The parser's message may quote a secret. */
export function documentIn({ files, facts }: Reading, name: string): unknown {
  try {
    return parseYaml(files.get(name) ?? '', name)[0]?.value;
  } catch {
    throw unreadable(`${name} on ${facts.hostname}`);
  }
}

const unreadable = (what: string): SlipwayError =>
  new SlipwayError(`The file of ${what} is not in a form that the kubelet takes.`, {
    code: 'ADOPT_UNREADABLE',
    fix: "Mend it by the kubelet's journal, then repeat the command.",
  });

const withoutSlash = (path: string): string => path.replace(/(?<=.)\/+$/, '');

/** Nothing if the machine does not run the component as a static pod. */
export function manifestOf(reading: Reading, name: ComponentName): Manifest | undefined {
  if (!reading.files.has(name)) return undefined;
  const parsed = pod.safeParse(documentIn(reading, name));
  if (!parsed.success) throw unreadable(`${name} on ${reading.facts.hostname}`);
  const { containers, initContainers, hostAliases, volumes } = parsed.data.spec;
  const main = containers.find((each) => each.name === name) ?? containers[0];
  const mounts = main.volumeMounts.flatMap(({ name: volume, mountPath, readOnly = false }) => {
    const hostPath = volumes.find((each) => each.name === volume)?.hostPath?.path;
    return hostPath ? [{ hostPath: withoutSlash(hostPath), path: withoutSlash(mountPath), readOnly }] : [];
  });
  return {
    ...parseFlags([...main.command, ...main.args].slice(1)),
    image: main.image,
    mounts,
    additions: [
      ...[...initContainers, ...containers.filter((each) => each !== main)].map((each) => `the container ${each.name}`),
      ...main.env.map((variable) => `the variable ${variable.name}`),
      ...volumes.filter(({ hostPath }) => !hostPath).map((volume) => `the volume ${volume.name}`),
      ...(main.resources?.limits ? ['resource limits'] : []),
      ...(hostAliases.length > 0 ? ['hostAliases'] : []),
    ],
  };
}

/** The tag of an image, which may have a digest as well. */
export const tagOf = (image: string): string => /:([^:/@]+)(@.*)?$/.exec(image.replace(/@.*/, ''))?.[1] ?? '';
