import { DAY_MS } from '../kubeadm/pki.ts';
import { type Finding, isError } from '../model/finding.ts';
import type { Context } from '../operations/context.ts';
import { serverOf } from '../operations/kubeconfig.ts';
import { readCluster } from '../operations/lookup.ts';
import { isSettled } from '../operations/roster.ts';
import type { ClusterRecord } from '../state/record.ts';
import { within } from '../util/deadline.ts';
import { gitOpsOf } from './gitops.ts';
import { attempt, type Pass } from './pass.ts';
import { chooseRepair, failingSince, type Repair } from './repair.ts';
import type { Tenancy } from './tenancy.ts';

const LOOK_MS = 120_000;
const CERTIFICATES_MS = DAY_MS / 4;
/** Ahead of the 30 days at which `status` begins to warn. */
const RENEWAL_DAYS = 45;

interface Look {
  readonly record: ClusterRecord;
  readonly repair: Repair;
  /** None if the cluster is healthy. */
  readonly troubles: readonly Finding[];
}

const briefly = (context: Context): Context => ({
  ...context,
  signal: within(context.signal, LOOK_MS),
  emit: () => undefined,
});

/** `status` begins with a silent API, and a resource has room in its columns only for why it is silent. */
const causesFirst = (errors: readonly Finding[]): Finding[] =>
  errors.toSorted((a, b) => Number(a.code === 'API_UNREACHABLE') - Number(b.code === 'API_UNREACHABLE'));

async function look({ resource, report, memory, operations }: Pass, context: Context): Promise<Look> {
  const { name } = resource.metadata;
  const { healthy, machines, findings, version } = await operations.status(briefly(context), name);
  const record = (await readCluster(context, name)).value;
  const well = machines.filter(({ state }) => state === 'ready').length;
  report.note({ version, endpoint: serverOf(record), machines: `${well}/${machines.length}` });
  report.stands('GitOps', gitOpsOf(resource, record));
  for (const finding of findings) if (!isError(finding)) report.warn(finding);
  const now = Date.now();
  // The machines of a stopped cluster have not failed, and get their full time after a start.
  memory.failingSince = failingSince(record.phase === 'created' ? machines : [], memory.failingSince, now);
  const repair = chooseRepair(record, machines, memory.failingSince, now);
  const errors = [...(repair.withheld ? [repair.withheld] : []), ...causesFirst(findings.filter(isError))];
  const unexplained: Finding = {
    code: 'MACHINE_UNHEALTHY',
    severity: 'error',
    subject: { kind: 'Cluster', name },
    message: `${well} of its ${machines.length} machines are well.`,
    fix: `Run \`slipway doctor ${name}\`.`,
  };
  return { record, repair, troubles: healthy || errors.length > 0 ? errors : [unexplained] };
}

async function isRenewalDue(
  { resource, report, memory, operations }: Pass,
  context: Context,
  record: ClusterRecord,
): Promise<boolean> {
  if (record.rotations?.certificates) return true;
  if (Date.now() - memory.certificatesSeen < CERTIFICATES_MS) return false;
  const { certificates } = await operations.checkCertificates(briefly(context), resource.metadata.name, RENEWAL_DAYS);
  const renewable = certificates.filter(({ kind }) => kind === 'certificate');
  const [first] = renewable.flatMap(({ notAfter }) => notAfter ?? []).toSorted();
  if (first) report.note({ certificatesExpire: first });
  const isDue = renewable.some(({ status }) => status === 'expiring' || status === 'expired');
  if (!isDue) memory.certificatesSeen = Date.now();
  return isDue;
}

/**
 * Looks at an established cluster, repairs and renews what is due, and returns what is still wrong. It goes by the
 * stored spec, so an edit that is refused does not keep it from its work.
 */
export async function keepUp(pass: Pass, tenancy: Tenancy, isApplied: boolean): Promise<readonly Finding[]> {
  const { resource, report, memory, operations } = pass;
  const { byStored: context, fingerprint } = tenancy;
  const { name } = resource.metadata;
  const { record, repair, troubles } = await look(pass, context);
  if (record.phase !== 'created' || record.restore) return troubles;
  const { gone, failed } = repair;
  const isUnfinished = isApplied && record.machines.some((machine) => !isSettled(machine) || machine.condemned);

  // Expired certificates make every machine look as if it had failed, so they come first.
  const renewing = (await isRenewalDue(pass, context, record))
    ? attempt(pass, 'renew', fingerprint, async () => {
        await report.working('Updating', 'Renewing the certificates.');
        await operations.renewCertificates(context, name);
        memory.failingSince = new Map();
      })
    : undefined;
  const isRenewed = await renewing?.then(
    () => true,
    () => false,
  );
  if (!isRenewed && (failed.length > 0 || gone.length > 0 || isUnfinished)) {
    await attempt(pass, 'repair', fingerprint, async () => {
      const names = [...gone, ...failed].join(', ');
      await report.working('Repairing', names ? `Replacing ${names}.` : 'Finishing an interrupted change.');
      await (failed.length > 0
        ? operations.machine(context, { name, action: 'replace', machines: failed })
        : operations.apply(context, { name, keepsReplacements: true }));
    });
  } else if (!renewing) return troubles;
  await renewing;
  return (await look(pass, context)).troubles;
}
