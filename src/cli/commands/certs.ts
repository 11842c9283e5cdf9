import { resolve } from 'node:path';
import { usageError } from '../../model/error.ts';
import type { CertificateReport } from '../../operations/certs/check.ts';
import type { Context } from '../../operations/context.ts';
import type { Rotated } from '../../operations/rotate/frame.ts';
import { plural } from '../../util/words.ts';
import { countChecks, paragraphs, renderChanges, renderFindings } from '../render.ts';
import type { Session } from '../session.ts';
import { oneLine, type Style, table } from '../text.ts';

interface Options {
  readonly yes?: boolean;
  readonly timeout?: number;
}

function renderReport({ name, ok, certificates, findings }: CertificateReport, style: Style): string {
  const rows = certificates.map((each) => [
    each.machine ?? '(state)',
    each.name,
    each.notAfter?.replace('T', ' ').slice(0, 16) ?? '-',
    String(each.daysLeft ?? '-'),
    each.status,
    { authority: 'authority', automatic: 'the kubelet renews it', 'self-signed': 'self-signed', certificate: '' }[
      each.kind
    ],
  ]);
  const paints = { valid: undefined, expiring: style.yellow, expired: style.red, unreadable: style.red };
  return paragraphs(
    table(
      [['MACHINE', 'CERTIFICATE', 'EXPIRES (UTC)', 'DAYS LEFT', 'STATUS', 'NOTE'], ...rows],
      (_cell, column, row) => {
        if (row === 0) return style.bold;
        return column === 4 ? paints[certificates[row - 1]?.status ?? 'valid'] : undefined;
      },
    ),
    renderFindings(findings, style),
    ok
      ? style.green(`The certificates of ${oneLine(name)} are valid.`)
      : style.red(`The certificates of ${oneLine(name)} need attention.`),
  );
}

export async function check(
  session: Session,
  name: string | undefined,
  options: Options & { days: string },
): Promise<void> {
  if (!/^\d{1,4}$/.test(options.days))
    throw usageError(`--days cannot be ${JSON.stringify(options.days)}.`, 'Give a whole number from 0 to 9999.');
  const { checkCertificates } = await import('../../operations/certs/check.ts');
  const report = await session.operate({ doing: 'reading the certificates', ...options }, (context) =>
    checkCertificates(context, name, Number(options.days)),
  );
  session.result(report, (style) => renderReport(report, style));
  if (!report.ok) session.exitCode = 1;
}

/** `say` gives the outcome, and then what is left for the user to do. */
async function carryOut<T extends Rotated>(
  session: Session,
  conditions: Options & { doing: string },
  operation: (context: Context) => Promise<T>,
  say: (result: T) => readonly [outcome: string, ...advice: string[]],
): Promise<void> {
  const result = await session.operate(conditions, operation);
  const [outcome, ...advice] = say(result).map(oneLine);
  const proof = result.proof ? ` Proof: ${countChecks(result.proof.checks)}.` : '';
  session.result(result, (style) =>
    paragraphs(renderChanges(result.changes, style), style.green(outcome ?? '') + proof, advice.join('\n')),
  );
}

export async function renew(session: Session, name: string | undefined, options: Options): Promise<void> {
  const { renewCertificates } = await import('../../operations/certs/renew.ts');
  await carryOut(
    session,
    { doing: 'renewing the certificates', ...options },
    (context) => renewCertificates(context, name),
    (result) => [
      `Renewed ${plural(result.renewed, 'certificate')} of ${result.name}.`,
      `The new kubeconfig is ${result.kubeconfigPath}. Copies of the old one keep its date.`,
      `To update yours, run: ${session.hint('kubeconfig', result.name, '--merge')}`,
    ],
  );
}

export async function encryptionKey(session: Session, name: string | undefined, options: Options): Promise<void> {
  const { rotateEncryptionKey } = await import('../../operations/rotate/encryption-key.ts');
  await carryOut(
    session,
    { doing: 'rotating the encryption key', ...options },
    (context) => rotateEncryptionKey(context, name),
    (result) => [
      `Every Secret of ${result.name} is encrypted with the new key, ${result.key}.`,
      'Copies of the state from before now lack that key. Take a new backup.',
    ],
  );
}

export async function credentials(session: Session, name: string | undefined, options: Options): Promise<void> {
  const { rotateCredentials } = await import('../../operations/rotate/credentials.ts');
  await carryOut(
    session,
    { doing: 'rotating the credentials', ...options },
    (context) => rotateCredentials(context, name),
    (result) =>
      result.changes.length > 0
        ? [`The machines of ${result.name} have the new credentials.`, 'Revoke the old ones where they were issued.']
        : [`No machine of ${result.name} holds a credential that differs from what the spec refers to.`],
  );
}

export async function sshKey(
  session: Session,
  name: string | undefined,
  options: Options & { key?: string; passphraseEnv?: string },
): Promise<void> {
  const { key, passphraseEnv: env } = options;
  if (key !== undefined && !/^(?!.*PRIVATE KEY)[^\r\n]+$/.test(key))
    throw usageError('--key must be the path of a key file.', 'Keep the key in a file, and give its path.');
  if (env !== undefined && key === undefined)
    throw usageError('--passphrase-env needs --key.', 'Make the key with ssh-keygen, and add --key FILE.');
  if (env !== undefined && !/^[A-Za-z_]\w*$/.test(env))
    throw usageError('--passphrase-env must name an environment variable.', 'Write the name alone, with no "$".');
  const request = { name, keyFile: key && resolve(key), passphrase: env === undefined ? undefined : { env } };
  const { rotateSshKey } = await import('../../operations/rotate/ssh-key.ts');
  await carryOut(
    session,
    { doing: 'rotating the SSH key', ...options },
    (context) => rotateSshKey(context, request),
    (result) => [
      `The hosts of ${result.name} are now reached with ${result.keyFile} (${result.fingerprint}).`,
      `The stored spec has it. In your cluster file, set ${result.field} to that path before you apply it again.`,
      'Keep a copy of the key, and give it to all who manage this cluster.',
    ],
  );
}
