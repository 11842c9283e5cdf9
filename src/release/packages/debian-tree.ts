import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Build } from '../build.ts';
import type { Member } from '../oci/tar.ts';
import { neededLibraries } from './elf.ts';
import { runProgram } from './programs.ts';

const PLATFORMS = {
  amd64: { libraries: 'usr/lib/x86_64-linux-gnu', loader: 'ld-linux-x86-64.so.2', loaderFolder: 'usr/lib64' },
  arm64: { libraries: 'usr/lib/aarch64-linux-gnu', loader: 'ld-linux-aarch64.so.1', loaderFolder: 'usr/lib' },
} as const;

/** Debian packages that were unpacked but not installed. Paths are relative to `root`. */
export class DebianTree {
  readonly root: string;
  readonly platform: (typeof PLATFORMS)[keyof typeof PLATFORMS];
  readonly #build: Build;

  constructor(build: Build, root: string) {
    this.#build = build;
    this.root = root;
    this.platform = PLATFORMS[build.request.architecture];
  }

  library(name: string): string {
    return join(this.platform.libraries, name);
  }

  async list(folder: string): Promise<string[]> {
    return (await readdir(join(this.root, folder))).map((name) => join(folder, name));
  }

  /** The names of all the libraries that these files load, directly or not. */
  async librariesOf(paths: readonly string[]): Promise<string[]> {
    const names = new Set<string>();
    const queue = [...paths];
    for (const path of queue) {
      for (const name of await neededLibraries(join(this.root, path))) {
        if (!names.has(name)) queue.push(this.library(name));
        names.add(name);
      }
    }
    return [...names].toSorted();
  }

  members(paths: readonly string[], mode?: number): Member[] {
    return paths.map((path) => ({ path, file: join(this.root, path), mode }));
  }

  /** Runs one of the tree's programs on the tree's own C library, which may be newer than this computer's. */
  run(program: string, args: readonly string[]): Promise<string> {
    const libraries = join(this.root, this.platform.libraries);
    const loaded = ['--library-path', libraries, join(this.root, program), ...args];
    return runProgram(this.#build, join(libraries, this.platform.loader), loaded);
  }
}
