import { resolve } from 'node:path';
import { type Management, withManagement } from '../../capi/management.ts';
import type { TreeOptions } from '../../capi/tree.ts';
import { describeWorkload, workloadKubeconfig } from '../../capi/workload.ts';
import type { Session } from '../../cli/session.ts';
import { indent, oneLine, styleFor } from '../../cli/text.ts';
import { usageError } from '../../model/error.ts';
import { describeSubject } from '../../model/finding.ts';
import { moveFromDirectory, moveToDirectory } from '../../operations/clusterctl/move-directory.ts';
import type { Moved } from '../../operations/clusterctl/move-phases.ts';
import { moveToCluster } from '../../operations/clusterctl/move.ts';
import type { Context } from '../../operations/context.ts';
import { plural } from '../../util/words.ts';
import { kubeconfigIn, printExactly } from './common.ts';
import type { Common } from './flags.ts';
import { renderTree } from './render-tree.ts';

interface Options extends Common {
  readonly namespace?: string;
}

interface MoveOptions extends Options {
  readonly toKubeconfig?: string;
  readonly toKubeconfigContext?: string;
  readonly toDirectory?: string;
  readonly fromDirectory?: string;
  readonly dryRun?: boolean;
  readonly abort?: boolean;
}

/** What a failure leaves, by the first word of the phase. */
const STATES: Readonly<Record<string, string>> = {
  copying: 'Nothing has been deleted in this run, and the clusters are paused. To give the move up, add --abort.',
  deleting: 'Everything is on the target, and stays paused until the source has been cleared.',
};

const reading = <T>(
  session: Session,
  options: Options,
  work: (management: Management, signal: AbortSignal) => Promise<T>,
): Promise<T> =>
  session.operate({ doing: 'reading', timeout: options.timeout }, (context) =>
    withManagement(kubeconfigIn(options), context, (management) => work(management, context.signal)),
  );

export async function describe(
  session: Session,
  options: Options & TreeOptions & { readonly color?: boolean },
  name: string,
): Promise<void> {
  const { namespace, color } = options;
  const tree = await reading(session, options, (management, signal) =>
    describeWorkload(management, { name, namespace }, options, signal),
  );
  const forced =
    color === undefined ? undefined : styleFor(Object.create(session.terminal.stdout, { isTTY: { value: color } }), {});
  session.result(tree, (style) => renderTree(tree, forced ?? style));
}

export async function kubeconfig(session: Session, options: Options, name: string): Promise<void> {
  const { namespace } = options;
  const text = await reading(session, options, (management, signal) =>
    workloadKubeconfig(management, { name, namespace }, signal),
  );
  printExactly(session, { name, kubeconfig: text }, text);
}

function summaryOf({ objects, resumed, dryRun }: Moved, { toDirectory, fromDirectory, abort }: MoveOptions): string {
  if (abort)
    return `Removed ${plural(objects.length, 'object')} from the target, and resumed ${plural(resumed.length, 'Cluster')} on the source.`;
  if (objects.length + resumed.length === 0) return 'There is nothing to move in this namespace.';
  const done = toDirectory ? 'saved' : fromDirectory ? 'restored' : 'moved';
  const stays = (kept: boolean): string => (kept && done === 'moved' ? ' (also stays on the source)' : '');
  const lines = dryRun
    ? objects.map((object) => describeSubject(object) + stays(object.kept))
    : [
        ...objects.filter(({ kept }) => stays(kept)).map((object) => describeSubject(object) + stays(true)),
        ...resumed.map((cluster) => `${describeSubject(cluster)} is now managed by the target`),
      ];
  return [
    `${plural(objects.length, 'object')} ${dryRun ? `would be ${done}:` : `${done}.`}`,
    ...lines.map((line) => indent(oneLine(line))),
  ].join('\n');
}

export async function move(session: Session, options: MoveOptions): Promise<void> {
  const { toKubeconfig, toDirectory, fromDirectory, namespace, dryRun, abort, timeout } = options;
  if (!toKubeconfig && !toDirectory && !fromDirectory && !dryRun) {
    throw usageError('The move has no target.', 'Give --to-kubeconfig FILE, --to-directory FOLDER or --dry-run.');
  }
  const request = { from: kubeconfigIn(options), namespace, dryRun, abort, timeoutMs: timeout };
  const to = { file: toKubeconfig, context: options.toKubeconfigContext };
  const operation = (context: Context): Promise<Moved> => {
    if (fromDirectory) return moveFromDirectory(context, request, resolve(fromDirectory), to);
    if (toKubeconfig) return moveToCluster(context, request, to);
    return moveToDirectory(context, request, toDirectory ? resolve(toDirectory) : undefined);
  };
  const result = await session.operate({ doing: 'moving', timeout }, (context) => {
    const emit: Context['emit'] = (event) => {
      const state =
        toKubeconfig && !fromDirectory && event.type === 'step-started' && STATES[event.step.split(' ')[0] ?? ''];
      if (state) session.advice = `${state}\n${session.resumption()}`;
      context.emit(event);
    };
    return operation({ ...context, emit });
  });
  session.result(result, () => summaryOf(result, options));
}
