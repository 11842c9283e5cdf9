import { Engine } from '../../../src/providers/local/engine.ts';
import { lastLines, run } from '../../../src/util/process.ts';

export const podman = new Engine('podman', process.env);

/** Runs a program and returns its output, or throws. */
export async function call(program: string, args: readonly string[], input?: string): Promise<string> {
  const { exitCode, stdout, stderr } = await run(program, args, { env: process.env, input });
  if (exitCode !== 0) throw new Error(`${program} exited with ${exitCode}: ${lastLines(stderr || stdout)}`);
  return stdout;
}
