import { posix } from 'node:path';
import { apply } from '../operations/apply.ts';
import { placeInSpec } from '../operations/backup-place.ts';
import { backup } from '../operations/backup.ts';
import { renewCertificates } from '../operations/certs/renew.ts';
import type { Context } from '../operations/context.ts';
import { deleteCluster } from '../operations/delete.ts';
import { nameFor } from '../operations/desired.ts';
import { readCluster } from '../operations/lookup.ts';
import { machine } from '../operations/machine.ts';
import { start, stop } from '../operations/power.ts';
import { refuseUnproven } from '../operations/proof.ts';
import { restore } from '../operations/restore.ts';
import { parseSavedPlan, refuseOtherSpec } from '../operations/saved-plan.ts';
import { verify } from '../operations/verify.ts';
import type { Operation, OperationRequest } from './api-types.ts';
import { refusal } from './errors.ts';
import type { Workspace } from './route.ts';

type Result = NonNullable<Operation['result']>;
type Apply = Extract<OperationRequest, { kind: 'apply' }>;

async function perform(
  context: Context,
  { tenant, uploads }: Workspace,
  request: Exclude<OperationRequest, Apply>,
): Promise<Result> {
  const { cluster: name } = request;
  const place = async (): Promise<string> => placeInSpec((await readCluster(context, name)).value) ?? tenant.backups;
  const summary = ({ changes, proof }: Omit<Result, 'backup'>): Result => ({ changes, proof });
  switch (request.kind) {
    case 'delete': {
      const { abandonUnreachable, ignoreProtection } = request;
      const { removed } = await deleteCluster(context, name, { abandonUnreachable, ignoreProtection });
      await uploads.sweep(name);
      return { changes: removed };
    }
    case 'start':
      return { proof: await start(context, name) };
    case 'stop':
      await stop(context, name);
      return {};
    case 'verify': {
      const proof = await verify(context, { name });
      refuseUnproven(name, proof);
      return { proof };
    }
    case 'backup':
      return { backup: posix.basename((await backup(context, { name, to: await place() })).location) };
    case 'restore':
      return summary(await restore(context, { name, from: (await place()) + (request.backup ?? '') }));
    case 'renew-certificates':
      return summary(await renewCertificates(context, name));
    case 'reboot':
    case 'replace':
      return summary(await machine(context, { name, action: request.kind, machines: request.machines }));
  }
}

async function beginApply(
  { tenant, uploads, runs }: Workspace,
  context: Context,
  user: string,
  given: Apply,
): Promise<Operation> {
  const { kind, source, cluster, plan, yes = false, ...options } = given;
  const upload = source && (await uploads.open(source));
  try {
    const spec = upload?.spec;
    const name = spec
      ? await nameFor(context, { spec, name: cluster })
      : (await readCluster(context, cluster)).value.cluster.metadata.name;
    const savedPlan = plan === undefined ? undefined : parseSavedPlan(Buffer.from(plan, 'base64url'), 'The plan');
    if (savedPlan && savedPlan.name !== name)
      throw refusal('REQUEST_INVALID', 'The plan is for another cluster.', 'Plan again.');
    if (savedPlan) await refuseOtherSpec(savedPlan, spec);
    const revision = async (): Promise<string | undefined> => (await context.store.read(name))?.revision;
    const work: Parameters<typeof runs.start>[1] = async (hooks) => {
      try {
        const before = await revision();
        // A creation that is cut short must find its files again.
        if (before === undefined) await upload?.keep();
        const applying = apply(await tenant.context(hooks), {
          ...options,
          ...savedPlan?.options,
          name,
          spec,
          savedPlan,
        });
        const isStored = await applying.then(
          () => true,
          async () => before !== (await revision()),
        );
        if (isStored && before !== undefined) await upload?.keep();
        const { changes, proof } = await applying;
        return { changes, proof };
      } finally {
        await upload?.release();
      }
    };
    return runs.start({ kind, cluster: name, user }, work, yes || savedPlan !== undefined);
  } catch (error) {
    await upload?.release();
    throw error;
  }
}

/** Refuses what can be refused at once, and starts the rest as an operation that outlasts the request. */
export async function begin(workspace: Workspace, user: string, request: OperationRequest): Promise<Operation> {
  const { tenant, runs } = workspace;
  const context = await tenant.context();
  if (request.kind === 'apply') return beginApply(workspace, context, user, request);
  const { kind, cluster, yes = false } = request;
  await readCluster(context, cluster);
  return runs.start(
    { kind, cluster, user },
    async (hooks) => perform(await tenant.context(hooks), workspace, request),
    yes,
  );
}
