import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished, test } from 'vitest';
import { expectAllToRefuse, NEWER, storeNewerState } from '../../test/bed/newer-state.ts';
import { DirectoryStore } from './directory.ts';

// The other stores have their turn in test/e2e/state/stores.test.ts.
test('every command refuses a state of a newer format, and leaves it and its files as they are', async () => {
  const HOME = fs.mkdtempSync(join(tmpdir(), 'slipway-newer-'));
  onTestFinished(() => fs.rmSync(HOME, { recursive: true }));
  const [home, folder] = [join(HOME, 'state'), join(HOME, 'state/clusters/sample')];
  await storeNewerState(new DirectoryStore(home, NEWER));
  for (const name of ['journal.jsonl', 'kubeconfig']) fs.writeFileSync(join(folder, name), name);
  const contents = () => fs.readdirSync(folder).map((name) => [name, fs.readFileSync(join(folder, name), 'utf8')]);
  await expectAllToRefuse({ HOME, SLIPWAY_HOME: home }, contents);
});
