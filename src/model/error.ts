import { type Evidence, type Finding, isError, type Location, type Subject } from './finding.ts';

export interface Problem {
  readonly code: Uppercase<string>;
  readonly fix: string;
  readonly subject?: Subject;
  readonly location?: Location;
  readonly evidence?: readonly Evidence[];
  /** Could the same call succeed with nobody changing anything? Only such errors are retried. */
  readonly transient?: boolean;
  /** The user's file or command line is at fault, which the CLI reports with exit code 2. */
  readonly badInput?: boolean;
  /** Everything that was found together with this problem, itself included. */
  readonly findings?: readonly Finding[];
  readonly cause?: unknown;
}

/** A failure that says what happened, what was seen and what to do about it. */
export class SlipwayError extends Error {
  override readonly name = 'SlipwayError';
  readonly finding: Finding;
  readonly findings: readonly Finding[];
  readonly transient: boolean;
  readonly badInput: boolean;

  constructor(message: string, problem: Problem) {
    super(message, { cause: problem.cause });
    const { code, fix, subject = { kind: 'Command', name: 'slipway' }, location, evidence } = problem;
    this.finding = {
      code,
      severity: 'error',
      subject,
      message,
      fix,
      ...(location && { location }),
      ...(evidence?.length && { evidence }),
    };
    this.findings = problem.findings ?? [this.finding];
    this.transient = problem.transient ?? false;
    this.badInput = problem.badInput ?? false;
  }

  get code(): string {
    return this.finding.code;
  }
}

/** A wrong command line. */
export const usageError = (message: string, fix: string): SlipwayError =>
  new SlipwayError(message, { code: 'USAGE', fix, badInput: true });

/** Throws one error that carries all the findings, if any of them is an error. */
export function refuseOnErrors(findings: readonly Finding[], options: { badInput?: boolean } = {}): void {
  const first = findings.find(isError);
  if (first) throw new SlipwayError(first.message, { ...first, ...options, findings });
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** The `code` of a SlipwayError or of a system error such as ENOENT. */
export function codeOf(error: unknown): string | undefined {
  const code: unknown = error instanceof Error && 'code' in error ? error.code : undefined;
  return typeof code === 'string' ? code : undefined;
}

export const isTransient = (error: unknown): boolean => error instanceof SlipwayError && error.transient;

export const isDiskFull = (error: unknown): boolean => ['ENOSPC', 'EDQUOT', 'EFBIG'].includes(codeOf(error) ?? '');

export const diskFull = (path: string, cause: unknown): SlipwayError =>
  new SlipwayError(`There is no room to write to ${path}.`, {
    code: 'DISK_FULL',
    subject: { kind: 'File', name: path },
    evidence: [{ source: 'file system', text: messageOf(cause) }],
    fix: 'Free some space, then repeat the command. What was stored before is intact.',
    cause,
  });

/** Any thrown value as a finding. */
export function findingOf(error: unknown, subject: Subject = { kind: 'Command', name: 'slipway' }): Finding {
  if (error instanceof SlipwayError) return error.finding;
  if (isDiskFull(error)) return { ...diskFull("this computer's disk", error).finding, subject };
  return {
    code: 'UNEXPECTED',
    severity: 'error',
    subject,
    message: messageOf(error),
    fix: 'Repeat the command. If it fails again, run it with SLIPWAY_DEBUG=1 and report the output.',
  };
}
