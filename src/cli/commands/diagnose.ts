import { createReadStream } from 'node:fs';
import { access, constants, lstat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { text } from 'node:stream/consumers';
import { renderReport, REPORT_START } from '../../diagnosis/report/html.ts';
import { verdictOf } from '../../diagnosis/report/words.ts';
import { messageOf, usageError } from '../../model/error.ts';
import type { DoctorRequest } from '../../operations/doctor.ts';
import { ignoring, writeAtomically } from '../../util/files.ts';
import { fileError } from '../../util/text.ts';
import { renderDiagnosis } from '../render-diagnosis.ts';
import type { Session } from '../session.ts';
import { oneLine } from '../text.ts';
import { checkClusterChoice } from '../usage.ts';

interface Options {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly probe?: boolean;
  readonly probeImage?: string;
  readonly from?: string;
  readonly html?: string;
  readonly out?: string;
  readonly timeout?: number;
}

function requestOf(name: string | undefined, options: Options): DoctorRequest {
  const { kubeconfig, context: kubeContext, probe, probeImage, from } = options;
  checkClusterChoice(name, options);
  if (from !== undefined && (name ?? kubeconfig ?? probe ?? probeImage) !== undefined) {
    throw usageError('--from reads a bundle, and reaches no cluster.', 'Leave out NAME, --kubeconfig and --probe.');
  }
  return { name, kubeconfig, kubeContext, probe, probeImage };
}

const unwritable =
  (file: string) =>
  (error: unknown): never => {
    const fix = 'Name a file in a folder that you can write to.';
    throw fileError('FILE_UNWRITABLE', { file }, `The report cannot be written: ${messageOf(error)}`, fix);
  };

async function checkReportFile(file: string): Promise<void> {
  await access(dirname(file), constants.W_OK).catch(unwritable(file));
  const found = await lstat(file).catch(ignoring('ENOENT')).catch(unwritable(file));
  if (!found) return;
  const start = (): Promise<string> => text(createReadStream(file, { end: REPORT_START.length - 1 }));
  if (found.isFile() && (found.size === 0 || (await start().catch(unwritable(file))) === REPORT_START)) return;
  const message = 'The file exists and is not an earlier report, so it has been left as it is.';
  throw fileError('FILE_EXISTS', { file }, message, 'Name another file with --html FILE.');
}

export async function doctor(session: Session, name: string | undefined, options: Options): Promise<void> {
  const request = requestOf(name, options);
  const { from, html, timeout } = options;
  if (html !== undefined) await checkReportFile(html);
  const [title, diagnosis] = await session.operate({ doing: 'diagnosing', timeout }, async (context) => {
    if (from !== undefined) {
      const { diagnoseBundle } = await import('../../operations/bundle-diagnosis.ts');
      return [from, await diagnoseBundle(context, from)] as const;
    }
    const [operation, { chooseName }] = await Promise.all([
      import('../../operations/doctor.ts'),
      import('../../operations/lookup.ts'),
    ]);
    const examined = options.context ?? options.kubeconfig ?? (await chooseName(context, name));
    return [examined, await operation.doctor(context, request)] as const;
  });
  const fromBundle = from !== undefined;
  if (html !== undefined) {
    await writeAtomically(html, renderReport(diagnosis, { title, fromBundle, time: new Date() })).catch(
      unwritable(html),
    );
    session.terminal.stderr.write(`Wrote ${oneLine(html)}.\n`);
  }
  session.result(diagnosis, (style) => renderDiagnosis(diagnosis, style, fromBundle));
  if (!diagnosis.healthy) session.exitCode = 1;
}

export async function supportBundle(session: Session, name: string | undefined, options: Options): Promise<void> {
  const request = { ...requestOf(name, options), out: options.out, directory: process.cwd() };
  if (options.out === '-') throw usageError('A bundle cannot go to standard output.', 'Name a file with --out FILE.');
  const operation = await import('../../operations/support-bundle.ts');
  const { path, bytes, diagnosis } = await session.operate(
    { doing: 'collecting', timeout: options.timeout },
    (context) => operation.supportBundle(context, request),
  );
  session.result({ path, bytes, healthy: diagnosis.healthy }, () =>
    [
      `Wrote ${oneLine(path)} (${Math.ceil(bytes / 1024)} KiB). ${verdictOf(diagnosis, false)}`,
      'Known secrets and credential patterns are hidden, but a log can hold others: look through it before you share it.',
      `To read it, run:\n  ${session.hint('doctor', '--from', path)}`,
    ].join('\n'),
  );
}
