import { usageError } from '../../model/error.ts';
import { formatDuration } from '../../util/duration.ts';
import { plural } from '../../util/words.ts';
import type { Session } from '../session.ts';
import { indent, oneLine } from '../text.ts';

interface Options {
  readonly cluster?: string;
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly name?: string;
  readonly namespace?: string;
  readonly chartVersion?: string;
  readonly repo?: string;
  readonly values?: readonly string[];
  readonly set?: readonly string[];
  readonly timeout?: number;
}

export async function install(
  session: Session,
  source: string,
  given: string | undefined,
  options: Options,
): Promise<void> {
  const { kubeconfig, context: kubeContext, name, namespace, set, timeout } = options;
  if ([given, options.cluster, kubeconfig].filter((choice) => choice !== undefined).length > 1) {
    throw usageError('NAME, --cluster and --kubeconfig each choose a cluster.', 'Give only one of them.');
  }
  if (kubeContext !== undefined && kubeconfig === undefined) {
    throw usageError('--context needs --kubeconfig.', 'Add --kubeconfig FILE, the file that has this context.');
  }
  const request = {
    source,
    directory: process.cwd(),
    cluster: given ?? options.cluster,
    kubeconfig,
    kubeContext,
    name,
    namespace,
    version: options.chartVersion,
    repository: options.repo,
    valuesFiles: options.values,
    set,
    timeoutMs: timeout,
  };
  const operation = await import('../../operations/install.ts');
  const result = await session.operate({ doing: 'installing', timeout }, (context) =>
    operation.install(context, request),
  );
  const { objects, checks, release, durationMs } = result;
  const lines = [
    ...(release ? [`Helm release ${release.name} in the namespace ${release.namespace}`] : []),
    ...checks.map((check) => `${check.name}: ${check.status === 'passed' ? 'answers' : `not asked (${check.detail})`}`),
  ];
  session.result(result, (style) =>
    [
      `${style.green(`${result.name} is ready`)} (${plural(objects.length, 'object')}, ${formatDuration(durationMs)}).`,
      ...lines.map((line) => indent(oneLine(line))),
    ].join('\n'),
  );
}
