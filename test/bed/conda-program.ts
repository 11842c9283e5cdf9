import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';

/** Puts one static program of a conda-forge package at `path`, whose last part names it, unless it is there. */
export function prepareProgram(path: string, condaPackage: string): void {
  if (existsSync(path)) return;
  mkdirSync(dirname(path), { recursive: true });
  const root = mkdtempSync(`${path}.partial-`);
  try {
    const args = ['create', '--yes', '--root-prefix', root, '--prefix', join(root, 'env'), '--override-channels'];
    const env = { ...process.env, CONDA_PKGS_DIRS: join(root, 'pkgs') };
    execFileSync('micromamba', [...args, '--channel', 'conda-forge', condaPackage], { env, stdio: 'inherit' });
    renameSync(join(root, 'env/bin', basename(path)), path);
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}
