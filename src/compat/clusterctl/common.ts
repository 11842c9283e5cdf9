import { type Config, loadConfig } from '../../capi/config.ts';
import type { KubeconfigChoice } from '../../capi/management.ts';
import type { Session } from '../../cli/session.ts';
import type { Context } from '../../operations/context.ts';
import type { Common } from './flags.ts';

export const kubeconfigIn = (options: Common): KubeconfigChoice => ({
  file: options.kubeconfig,
  context: options.kubeconfigContext,
});

export const configured = <T>(
  session: Session,
  doing: string,
  options: Common,
  work: (context: Context, config: Config) => Promise<T>,
): Promise<T> =>
  session.operate({ doing, timeout: options.timeout }, async (context) =>
    work(context, await loadConfig(options.config, context)),
  );

/** For text that a program reads, which must reach it exactly as it is. */
export function printExactly(session: Session, value: object, text: string): void {
  if (session.json) session.result(value, () => text);
  else session.terminal.stdout.write(text);
}
