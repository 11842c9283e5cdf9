import { type Problem, SlipwayError } from '../../model/error.ts';
import { type Finding, machineSubject } from '../../model/finding.ts';

/** Says what went wrong with a login. Its message completes "MACHINE (ADDRESS) ...", which `about` puts in front. */
export class Failure extends Error {
  readonly problem: Problem;

  constructor(code: Uppercase<string>, message: string, fix: string, rest: Partial<Problem> = {}) {
    super(message);
    this.problem = { code, fix, ...rest };
  }
}

/** Names the machine in an error of the transport. Others, such as an abort's reason, pass unchanged. */
export function about(name: string, place: string, error: unknown): unknown {
  const subject = machineSubject(name);
  const title = name === place ? name : `${name} (${place})`;
  if (error instanceof Failure) return new SlipwayError(`${title} ${error.message}`, { ...error.problem, subject });
  return error;
}

/** For a file or a credential that a login needs. */
export function asFailure(error: unknown): never {
  if (!(error instanceof SlipwayError)) throw error;
  const { code, message, fix, location }: Finding = error.finding;
  throw new Failure(code, `cannot be logged in to: ${message}`, fix, { location });
}

/** Text from a server, made fit for a message. */
export const excerpt = (text: string): string =>
  text
    .replace(/[^\x20-\x7e]+/g, ' ')
    .trim()
    .slice(0, 200);

export const connectionLost = (reason: string): Failure =>
  new Failure(
    'SSH_CONNECTION_LOST',
    `lost its SSH connection: ${reason}.`,
    'Check that the machine is up and the network is sound, then repeat the command.',
    { transient: true },
  );
