import { basename } from 'node:path';
import { SlipwayError } from '../../model/error.ts';
import { type Environment, lastLines, run } from '../../util/process.ts';
import type { Build } from '../build.ts';

/** Runs one of the build's programs and returns its output. */
export async function runProgram(
  build: Build,
  program: string,
  args: readonly string[],
  extra: Environment = {},
): Promise<string> {
  const { proxy } = build.request;
  const proxies = proxy ? { http_proxy: proxy, https_proxy: proxy, HTTP_PROXY: proxy, HTTPS_PROXY: proxy } : {};
  const env = { ...build.env, ...proxies, ...extra, LC_ALL: 'C.UTF-8' };
  const { exitCode, stdout, stderr } = await run(program, args, { env, signal: build.signal, cwd: build.scratch });
  if (exitCode === 0) return stdout;
  const name = basename(program);
  const output = lastLines(`${stdout}\n${stderr}`.trim(), 15).replace(/\/\/[^/\s]+@/g, '//');
  throw new SlipwayError(
    `${name} failed with exit code ${exitCode} while building Kubernetes ${build.request.version}.`,
    {
      code: 'RELEASE_BUILD_FAILED',
      subject: { kind: 'Release', name: build.request.version },
      evidence: [{ source: name, text: output }],
      fix: /No space left/i.test(output)
        ? `Free 3 GB in ${build.cache.directory}, then repeat the command.`
        : 'Check that this computer reaches Debian and conda-forge and repeat the command, or use --release-source upstream.',
    },
  );
}
