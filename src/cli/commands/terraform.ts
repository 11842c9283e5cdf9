import type { Stats } from 'node:fs';
import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Given } from '../../operations/load-spec.ts';
import { within } from '../../util/deadline.ts';
import { findProgram, lastLines, run } from '../../util/process.ts';
import { fileError } from '../../util/text.ts';
import type { Session } from '../session.ts';

const DEADLINE_MS = 60_000;

const found = (path: string): Promise<Stats | undefined> => stat(path).catch(() => undefined);

/** The outputs of a folder of Terraform, as KubeOne finds them. Undefined if the path is no folder. */
export async function outputsIn({ terminal: { env }, interrupt }: Session, folder: string): Promise<Given | undefined> {
  if (!(await found(folder))?.isDirectory()) return undefined;
  const state = join(folder, 'terraform.tfstate');
  // A state that has moved to a remote backend leaves an empty file.
  if ((await found(state))?.size) return state;
  const failure = (says: string): Error =>
    fileError(
      'TERRAFORM_FAILED',
      { file: folder },
      `${folder} has no terraform.tfstate, and ${says}`,
      'Save the result of `terraform output -json` in a file, and give that.',
    );
  const program = findProgram('terraform', env);
  if (!program) throw failure('terraform is not on the PATH.');
  const signal = within(interrupt, DEADLINE_MS);
  const output = await run(program, ['output', '-json'], { env, cwd: folder, signal }).catch((error: unknown) => {
    throw signal.aborted && !interrupt.aborted ? failure('`terraform output` gave no answer in a minute.') : error;
  });
  if (output.exitCode !== 0) throw failure(`\`terraform output\` failed: ${lastLines(output.stderr)}`);
  return { file: `<terraform output in ${folder}>`, bytes: output.stdout };
}
