import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { recordOf } from '../../../test/model/world.ts';
import { generateKey, keyFileOf } from '../../util/age.ts';
import { settleBackupKey } from './lost-key.ts';

test('a backup key comes back from its file, and is otherwise dropped with a warning', async () => {
  const directory = mkdtempSync(join(tmpdir(), 'lost-key-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const [file, key] = [join(directory, 'backup.key'), await generateKey()];
  const settled = async () => {
    const record = { ...recordOf({}), backupKey: { recipient: key.recipient } };
    return [(await settleBackupKey(record, file)).map(({ severity }) => severity), record.backupKey];
  };
  expect(await settled()).toEqual([['warning'], undefined]);
  writeFileSync(file, keyFileOf(await generateKey()));
  expect(await settled()).toEqual([['warning'], undefined]);
  writeFileSync(file, keyFileOf(key));
  expect(await settled()).toEqual([[], key]);
});
