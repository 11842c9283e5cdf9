import * as fs from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { BIN, succeeding } from '../../bed/cli.ts';
import { writerRuns } from '../../bed/writer-runs.ts';
import { WRITERS } from '../../bed/writers.ts';

const { script: WRITER, newFolder, onSmallDisk, expectOldOrNew } = writerRuns();
const FULL: Record<string, string> = { cache: 'RELEASE_CACHE_UNWRITABLE', audit: 'AUDIT_UNWRITABLE' };

test.each(Object.keys(WRITERS))(
  'a disk that fills at any page keeps the old %s, and the error says why',
  async (name) => {
    const disk = newFolder();
    const { json } = await succeeding(onSmallDisk(disk, process.execPath, WRITER, 'fill', name, disk));
    expect(json.pop()).toEqual({ found: 2, drafts: [], afterwards: 3 });
    expect(json.length).toBeGreaterThan(1);
    const finding = { code: FULL[name] ?? 'DISK_FULL', fix: expect.stringMatching(/free/i) };
    expect(json).toMatchObject(json.map(() => ({ finding, found: 1, drafts: [], afterwards: 3 })));
  },
);

test('a kill at any request to the file system leaves the old state or the new', () => expectOldOrNew('state'));

test('the journal loses only the line that had no room', async () => {
  const folder = newFolder();
  const journal = join(folder, 'clusters/sample/journal.jsonl');
  await WRITERS.state.write(folder, 1);
  await WRITERS.state.write(folder, 2);
  fs.truncateSync(journal, fs.statSync(journal).size - 100);
  await WRITERS.state.write(folder, 3);
  const [first, , third] = fs.readFileSync(journal, 'utf8').split('\n');
  expect([first, third].map((line) => JSON.parse(line!).time)).toEqual([1, 3]);
});

test('on a full disk the command line says so, reads the state all the same, and leaves no empty key', async () => {
  const disk = newFolder();
  const script = `mkdir -p "$0/clusters/sample"; cp test/fixtures/formats/state-1.json "$0/clusters/sample/state.json"
    cat /dev/zero >"$0/ballast" 2>/dev/null; export SLIPWAY_HOME="$0"
    "$@" list; "$@" delete sample --yes; echo "exit $?"; "$@" state new-key "$0/key"; echo "exit $?"
    cmp test/fixtures/formats/state-1.json "$0/clusters/sample/state.json" && cd "$0" && find . -type f | sort`;
  const { stdout, stderr } = await onSmallDisk(disk, 'sh', '-c', script, disk, process.execPath, BIN);
  expect(stdout).toMatch(/sample .*created.*\nexit 1\nexit 1\n\.\/ballast\n\.\/clusters\/sample\/state\.json\n$/);
  expect(stderr.match(/There is no room to write to/g)).toHaveLength(2);
});
