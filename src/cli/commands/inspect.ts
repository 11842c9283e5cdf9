import { renderClusters, renderProof, renderStatus } from '../render.ts';
import type { Session } from '../session.ts';
import { checkClusterChoice } from '../usage.ts';

export async function list(session: Session): Promise<void> {
  const operation = await import('../../operations/list.ts');
  const items = await session.operate({ doing: 'listing clusters' }, (context) => operation.list(context));
  session.result({ items }, (style) =>
    items.length > 0 ? renderClusters(items, style) : `No clusters. Make one with \`${session.hint('apply')}\`.`,
  );
}

export async function status(session: Session, name: string | undefined, options: { timeout?: number }): Promise<void> {
  const operation = await import('../../operations/status.ts');
  const conditions = { doing: 'looking at the cluster', ...options };
  const result = await session.operate(conditions, (context) => operation.status(context, name));
  session.result(result, (style) => renderStatus(result, style));
  if (!result.healthy) session.exitCode = 1;
}

interface VerifyOptions {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly probeImage?: string;
  readonly timeout?: number;
}

export async function verify(session: Session, name: string | undefined, options: VerifyOptions): Promise<void> {
  const { kubeconfig, context: kubeContext, probeImage, timeout: patienceMs } = options;
  checkClusterChoice(name, options);
  const operation = await import('../../operations/verify.ts');
  const request = { name, kubeconfig, kubeContext, probeImage, patienceMs };
  const proof = await session.operate({ doing: 'verifying' }, (context) => operation.verify(context, request));
  session.result(proof, (style) => renderProof(proof, style));
  if (!proof.ok) session.exitCode = 1;
}
