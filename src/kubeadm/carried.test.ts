import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { FILE_FUNCTIONS } from '../host/files.ts';
import { CARRIED_LIMITS, readCarried, reinstateEncryption, writeCarried } from './carried.ts';

const host: any = {
  name: 'here',
  async exec([program, ...args]: string[], { input }: { input: string }) {
    const { status, stdout, stderr } = spawnSync(program!, args, { input, encoding: 'utf8' });
    return { exitCode: status, stdout, stderr };
  },
};

test.runIf(process.platform === 'linux')(
  'files come back byte for byte where they are missing, and an edit is never undone',
  async () => {
    const root = mkdtempSync(join(tmpdir(), 'carried-'));
    onTestFinished(() => rmSync(root, { recursive: true }));
    const [odd, edited, large] = ["it's $HOME *.yaml", 'edited', 'large'].map((name) => join(root, 'own', name)) as [
      string,
      string,
      string,
    ];
    mkdirSync(join(root, 'own'));
    writeFileSync(odd, Buffer.from([0, 255, 10]), { mode: 0o600 });
    writeFileSync(edited, 'old key');
    writeFileSync(large, Buffer.alloc(CARRIED_LIMITS.kibibytes * 1024 + 1));

    const { files, skipped } = await readCarried(
      host,
      [odd, join(root, 'own'), join(root, 'absent')],
      AbortSignal.timeout(30_000),
    );
    expect([files.map(({ path }) => path), skipped]).toEqual([[edited, odd], [large]]);
    rmSync(odd);
    writeFileSync(edited, 'new key');
    execFileSync('sh', ['-eu'], { input: `${FILE_FUNCTIONS}\nclaim() { :; }\n${writeCarried(files)}` });
    expect([[...readFileSync(odd)], statSync(odd).mode & 0o777, readFileSync(edited, 'utf8')]).toEqual([
      [0, 255, 10],
      0o600,
      'new key',
    ]);
  },
);

test.runIf(process.platform === 'linux')(
  "a restore brings back the backup's encryption configuration alone, and keeps the one that it replaces",
  async () => {
    const root = mkdtempSync(join(tmpdir(), 'carried-'));
    onTestFinished(() => rmSync(root, { recursive: true }));
    const [keys, policy, folder] = [join(root, "it's $keys"), join(root, 'policy'), join(root, 'replaced')];
    const signal = AbortSignal.timeout(30_000);
    const write = (age: string) => {
      writeFileSync(keys, `kind: EncryptionConfiguration # ${age}\n`);
      writeFileSync(policy, age);
    };
    write('old');
    const { files } = await readCarried(host, [root], signal);
    write('new');
    for (const _ of ['first', 'repeated']) await reinstateEncryption(host, files, folder, signal);
    expect([keys, folder + keys, policy].map((path) => readFileSync(path, 'utf8'))).toEqual([
      'kind: EncryptionConfiguration # old\n',
      'kind: EncryptionConfiguration # new\n',
      'new',
    ]);
  },
);
