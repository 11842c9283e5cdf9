// oxlint-disable vitest/no-standalone-expect -- Tests call these methods.
import { copyFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { ChangingCluster } from './changing.ts';
import { measured } from './cluster.ts';

/** A cluster that is backed up to a directory, whose key is kept apart from the state. */
export class RestoringCluster extends ChangingCluster {
  readonly backups = join(this.cli.directory, 'backups');
  readonly key = join(this.cli.directory, 'copy.key');

  async backUp(...flags: string[]): Promise<any> {
    const { json, seconds } = await this.cli.ok('backup', this.name, '--to', this.backups, '-o', 'json', ...flags);
    measured(`a backup of ${json.size} bytes`, seconds);
    if (json.keyFile) copyFileSync(json.keyFile, this.key);
    return json;
  }

  loseState(): void {
    rmSync(this.cli.home, { recursive: true });
  }

  /** Later flags take the place of these. */
  restoreArgs(...flags: string[]): string[] {
    return ['restore', this.name, '--from', this.backups, '--key', this.key, '--yes', '--timeout', '6m', ...flags];
  }

  async restore(what: string, ...flags: string[]): Promise<any> {
    const { json, seconds } = await this.cli.ok(...this.restoreArgs(...flags), '-o', 'json');
    measured(what, seconds);
    expect(json.proof.ok).toBe(true);
    return json;
  }
}
