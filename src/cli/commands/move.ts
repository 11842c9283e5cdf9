import { resolve } from 'node:path';
import { refuseOnErrors, usageError } from '../../model/error.ts';
import { isError } from '../../model/finding.ts';
import type { Request } from '../../operations/desired.ts';
import type { Managed } from '../../operations/move/index.ts';
import { isS3Url } from '../../s3/url.ts';
import type { Session } from '../session.ts';
import { oneLine, shellWord } from '../text.ts';

interface Options {
  readonly to?: string;
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly namespace?: string;
  readonly here?: boolean;
  readonly recovery?: string;
  readonly abandon?: boolean;
  readonly trusted?: boolean;
  readonly yes?: boolean;
  readonly timeout?: number;
}

function recoveryLines(session: Session, { name, recovery }: Managed): string[] {
  if (!recovery) return [];
  const key = recovery.keyFile ? ['--key', recovery.keyFile] : [];
  return [
    'Keep a copy of its recovery archive and the key on another computer. If the cluster is lost, run:',
    `  ${session.hint('move', name, '--abandon')}`,
    `  ${session.hint('restore', name, '--from', recovery.location, ...key)}`,
  ];
}

export async function move(session: Session, name: string | undefined, options: Options): Promise<void> {
  const { to, kubeconfig, context: kubeContext, namespace, recovery: place } = options;
  if ((to ?? kubeconfig ?? options.here ?? options.abandon) === undefined)
    throw usageError('Say where the cluster goes.', 'Add --to CLUSTER, --kubeconfig FILE or --here.');
  if (kubeContext !== undefined && kubeconfig === undefined)
    throw usageError('--context needs --kubeconfig.', 'Add --kubeconfig FILE, the file that has this context.');
  const operations = await import('../../operations/move/index.ts');
  const conditions = { doing: 'moving', ...options };
  if (options.abandon) {
    const result = await session.operate(conditions, (context) => operations.abandon(context, name));
    const next = result.hasState
      ? 'is managed from here again.'
      : 'is forgotten. Get its state back with `slipway adopt` if it runs, or else with `slipway restore`.';
    return session.result(result, () => `Cluster ${oneLine(result.name)} ${next}`);
  }
  const recovery = place === undefined || isS3Url(place) ? place : resolve(place) + (place.endsWith('/') ? '/' : '');
  const request = { name, to, kubeconfig, kubeContext, namespace, recovery, trusted: options.trusted };
  const moved = await session.operate(conditions, (context) => operations.move(context, request));
  session.result(moved, () =>
    [
      oneLine(`Cluster ${moved.name} is managed ${moved.self ? 'by itself, in' : 'from'} ${moved.to}.`),
      ...(moved.kubeconfigPath ? [`  export KUBECONFIG=${oneLine(shellWord(moved.kubeconfigPath))}`] : []),
      ...recoveryLines(session, moved),
    ].join('\n'),
  );
}

/** For `apply --self-managed`: refuses now what could not be done, and returns what to do once the cluster is proven. */
export async function selfManaging(
  session: Session,
  request: Request,
  options: Pick<Options, 'timeout'>,
): Promise<(applied: { name: string; kubeconfigPath: string }) => Promise<string>> {
  const [
    { managesItself, move: moveCluster },
    { mirrorsOf, obstaclesToManaging },
    { installManager },
    { readCluster },
  ] = await Promise.all([
    import('../../operations/move/index.ts'),
    import('../../operations/move/parcel.ts'),
    import('../../manager/install.ts'),
    import('../../operations/lookup.ts'),
  ]);
  const { cluster } = await session.operate({ doing: 'checking', silent: true }, async (context) =>
    request.spec ? request.spec : (await readCluster(context, request.name)).value,
  );
  if (cluster.spec.provider.local ?? cluster.spec.provider.metal) {
    throw usageError(
      '--self-managed needs a provider that a pod can use, and local and metal use this computer.',
      'Leave it out. Run `slipway manager run --allow-provider` on this computer, and `slipway move`.',
    );
  }
  // Files are named anew by the move, so only what it cannot mend counts.
  const obstacles = obstaclesToManaging(cluster, session.terminal.env).filter(isError);
  refuseOnErrors(obstacles.filter(({ message }) => !/names a file that|Kustomize/.test(message)));
  return async ({ name, kubeconfigPath }) => {
    const moved = await session.operate({ doing: 'moving', timeout: options.timeout }, async (context) => {
      // A second installation would put back the defaults in place of the options that it has been given since.
      if (await managesItself(context, name)) return undefined;
      await installManager(context, { name, mirrors: mirrorsOf(cluster.spec) });
      return moveCluster(context, { name, to: name });
    });
    if (!moved) return kubeconfigPath;
    session.terminal.stderr.write([`Cluster ${name} manages itself.`, ...recoveryLines(session, moved), ''].join('\n'));
    return moved.kubeconfigPath ?? kubeconfigPath;
  };
}
