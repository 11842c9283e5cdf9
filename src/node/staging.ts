import { posix } from 'node:path';
import type { Task } from '../engine/step.ts';
import { FILE_FUNCTIONS } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { quote, quoteAll } from '../host/quote.ts';
import { runScript } from '../host/script.ts';
import type { Image, NodeFile } from '../release/release.ts';
import { BACKUP_FUNCTIONS } from './backup.ts';
import {
  DIGEST_FUNCTIONS,
  importImages,
  missingFiles,
  missingImages,
  pinImages,
  REPORT_IMAGES,
  reportFiles,
  uploadFiles,
} from './install.ts';

/** Beside its place, so that putting it there is only a rename. */
const staged = (file: NodeFile): NodeFile => ({
  ...file,
  target: `${posix.dirname(file.target)}/.${posix.basename(file.target)}.next.slipway`,
});

/** Brings programs to a machine without touching those that run. Returns the ones that differ from those. */
export async function stageFiles(host: Host, files: readonly NodeFile[], task: Task): Promise<NodeFile[]> {
  const text = reportFiles([...files, ...files.map(staged)]);
  const held = await runScript(host, { purpose: 'list its programs', lock: 'node', text }, task.signal);
  const news = missingFiles(files, held);
  await uploadFiles(host, missingFiles(news.map(staged), held), task);
  return news;
}

/** Gives a running containerd the images that it lacks. */
export async function stageImages(host: Host, images: readonly Image[], task: Task): Promise<void> {
  const held = await runScript(host, { purpose: 'list its images', text: REPORT_IMAGES }, task.signal);
  await importImages(host, missingImages(images, held), task);
  await runScript(host, { purpose: 'pin its images', text: pinImages(images) }, task.signal);
}

/** Puts staged programs in place, and adds those that they replace to the machine's backup. */
export async function activateFiles(host: Host, files: readonly NodeFile[], signal: AbortSignal): Promise<void> {
  if (files.length === 0) return;
  const lines = files.map((file) => {
    const target = quote(file.target);
    const move = `mv -f ${quote(staged(file).target)} ${target}`;
    return `claim ${target}; keep_program ${target}; ${move}; ${quoteAll(['remember', file.target, file.sha256])}`;
  });
  const text = [FILE_FUNCTIONS, DIGEST_FUNCTIONS, BACKUP_FUNCTIONS, ...lines].join('\n');
  await runScript(host, { purpose: 'put its new programs in place', lock: 'node', text }, signal);
}
