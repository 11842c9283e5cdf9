import * as fs from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { afterAll, beforeAll, expect, vi } from 'vitest';
import { Cli, launch } from './cli.ts';
import { type Writer, WRITERS } from './writers.ts';

/** Runs the writers as processes of their own. Call it at the top of a test file. */
export function writerRuns() {
  const cli = new Cli();
  const env = { ...cli.env, TMPDIR: cli.directory };
  const script = join(cli.directory, 'writer.mjs');
  const newFolder = () => fs.mkdtempSync(join(cli.directory, 'folder-'));

  // It is started some hundred times, so it is made one file.
  beforeAll(async () => {
    vi.stubEnv('TMPDIR', cli.directory);
    const banner = { js: "const require = (await import('node:module')).createRequire(import.meta.url);" };
    const entryPoints = ['test/bed/writer-process.ts'];
    await build({ entryPoints, outfile: script, bundle: true, format: 'esm', platform: 'node', banner });
  });
  afterAll(() => {
    vi.unstubAllEnvs();
    fs.rmSync(cli.directory, { recursive: true });
  });

  /** Runs a command in a mount namespace of its own, in which `disk` is a file system of 256 KiB. */
  function onSmallDisk(disk: string, ...command: string[]) {
    const mount = 'mount -t tmpfs -o size=256k small "$0" && exec "$@"';
    return launch('unshare', ['--mount', 'sh', '-c', mount, disk, ...command], env).done;
  }

  /** Kills a write at each of its requests to the file system in turn. The next write must clear up after it. */
  async function expectOldOrNew(name: keyof typeof WRITERS): Promise<void> {
    const writer: Writer = WRITERS[name];
    const found: number[] = [];
    for (let request = 1; ; request++) {
      const folder = newFolder();
      await writer.write(folder, 1);
      const { code, stderr } = await launch(process.execPath, [script, 'kill', name, folder, `${request}`], env).done;
      if (code === 0) break;
      expect([code, stderr]).toEqual([null, '']);
      found.push(await writer.read(folder));
      // kubectl's own lock names no holder. The error that it causes says to remove it.
      fs.rmSync(join(folder, 'config.lock'), { force: true });
      await writer.write(folder, 3);
      const left = fs
        .readdirSync(folder, { recursive: true })
        .filter((each) => /\.(tmp|ticket)$|work\//.test(`${each}`));
      // No lock guards a plan, so its draft may be another command's.
      expect([await writer.read(folder), name === 'plan' ? [] : left]).toEqual([3, []]);
    }
    expect(found.join('')).toMatch(/^1{3,}2+$/);
  }

  return { script, newFolder, onSmallDisk, expectOldOrNew };
}
