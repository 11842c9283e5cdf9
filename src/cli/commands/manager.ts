import { join, resolve } from 'node:path';
import { asStep } from '../../engine/as-step.ts';
import { usageError } from '../../model/error.ts';
import { formatDuration } from '../../util/duration.ts';
import { directoriesOf } from '../directories.ts';
import type { Session } from '../session.ts';
import { oneLine } from '../text.ts';

interface Shared {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly allowMirror?: readonly string[];
  readonly interval?: number;
}

interface InstallOptions extends Shared {
  readonly image?: string;
  readonly namespace?: readonly string[];
  readonly allNamespaces?: boolean;
  readonly replicas?: number;
  readonly cacheClaim?: string;
  readonly timeout?: number;
}

interface RunOptions extends Shared {
  readonly home?: string;
  readonly allowProvider?: readonly string[];
  readonly metricsPort?: number;
}

function checkShared({ kubeconfig, context, allowMirror = [] }: Shared): void {
  if (context !== undefined && kubeconfig === undefined)
    throw usageError('--context needs --kubeconfig.', 'Add --kubeconfig FILE, the file that has this context.');
  if (!allowMirror.every((url) => /^https?:\/\/[^@]+$/.test(url) && URL.canParse(url)))
    throw usageError(
      '--allow-mirror takes a URL with no credentials in it.',
      'Write https://HOST or https://HOST:PORT.',
    );
}

export async function install(session: Session, name: string | undefined, options: InstallOptions): Promise<void> {
  const { kubeconfig, image, replicas, cacheClaim, timeout } = options;
  checkShared(options);
  if (name !== undefined && kubeconfig !== undefined)
    throw usageError('NAME and --kubeconfig each choose a cluster.', 'Give only one of them.');
  const { installManager } = await import('../../manager/install.ts');
  const result = await session.operate({ doing: 'installing', timeout }, (context) =>
    installManager(context, {
      name,
      kubeconfig,
      kubeContext: options.context,
      image,
      replicas,
      cacheClaim,
      namespaces: options.allNamespaces ? 'all' : options.namespace,
      mirrors: options.allowMirror,
      intervalMs: options.interval,
    }),
  );
  const where = result.namespaces === 'all' ? 'any namespace' : oneLine(result.namespaces.join(', '));
  const outcome = result.replicas > 0 ? 'The manager is ready' : 'The manager is installed, with no replica';
  session.result(
    result,
    (style) => `${style.green(outcome)} (${formatDuration(result.durationMs)}). Apply Cluster resources in ${where}.`,
  );
}

export async function image(session: Session, file: string, { tag }: { readonly tag?: string }): Promise<void> {
  const { buildImage } = await import('../../manager/image.ts');
  const step = { id: 'image', title: 'building the image', subject: { kind: 'File', name: file } };
  const result = await session.operate({ doing: 'building' }, (context) =>
    asStep(context, step, (task) => buildImage(resolve(file), task, tag)),
  );
  session.result(result, () => oneLine(`Wrote ${result.reference} for ${result.architecture} to ${file}.`));
}

export async function run(session: Session, options: RunOptions): Promise<void> {
  checkShared(options);
  const { env, stderr } = session.terminal;
  const [{ runController }, { OPERATIONS }, { REMOTE_PROVIDERS }] = await Promise.all([
    import('../../manager/controller.ts'),
    import('../../manager/settings.ts'),
    import('../../operations/confine.ts'),
  ]);
  const connection =
    options.kubeconfig === undefined
      ? await (await import('../../manager/in-cluster.ts')).inClusterConnection(env)
      : await (await import('../../kube/foreign.ts')).connectionFromKubeconfig(options.kubeconfig, options.context);
  const { home, cache } = directoriesOf(env);
  const settings = {
    home: resolve(options.home ?? join(home, 'manager')),
    cacheDirectory: cache,
    env,
    providers: [...REMOTE_PROVIDERS, ...(options.allowProvider ?? [])],
    mirrors: options.allowMirror ?? [],
    intervalMs: options.interval ?? 60_000,
    metricsPort: options.metricsPort,
    operations: OPERATIONS,
    log: (entry: object) => void stderr.write(`${JSON.stringify({ time: new Date(), ...entry })}\n`),
  };
  await runController(connection, settings, session.interrupt);
}
