// `kill WRITER FOLDER N` makes write 2, and dies by SIGKILL as its Nth request to the file system is sent.
// `fill WRITER FOLDER` makes write 2 on a disk with no page free, then with one, and so on, and prints what came of each.
import { createHook } from 'node:async_hooks';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { findingOf } from '../../src/model/error.ts';
import { type Writer, WRITERS } from './writers.ts';

const [mode, name, root, last] = process.argv.slice(2) as [string, keyof typeof WRITERS, string, string];
const writer: Writer = WRITERS[name];

if (mode === 'kill') {
  let requests = 0;
  const init = (_: number, type: string) => {
    if (type.startsWith('FSREQ') && ++requests === Number(last)) process.kill(process.pid, 'SIGKILL');
  };
  createHook({ init }).enable();
  await writer.write(root, 2);
} else {
  const [folder, ballast] = [join(root, 'folder'), join(root, 'ballast')];
  const outcomes = [];
  for (let free = 0, failure = true; failure; free++) {
    fs.mkdirSync(folder);
    await writer.write(folder, 1);
    const { bavail, bsize } = fs.statfsSync(root);
    fs.writeFileSync(ballast, Buffer.alloc((bavail - free) * bsize));
    const finding = await writer.write(folder, 2).then(() => undefined, findingOf);
    const found = await writer.read(folder);
    const drafts = fs.readdirSync(folder, { recursive: true }).filter((each) => `${each}`.match(/\.(tmp|lock)$/));
    fs.rmSync(ballast);
    await writer.write(folder, 3);
    outcomes.push({ finding, found, drafts, afterwards: await writer.read(folder) });
    failure = finding !== undefined;
    fs.rmSync(folder, { recursive: true });
  }
  console.log(JSON.stringify(outcomes));
}
