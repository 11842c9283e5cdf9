import { mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { checkName, unusable } from '../../state/errors.ts';
import { ignoring, readIfPresent, writeAtomically } from '../../util/files.ts';
import { fileError } from '../../util/text.ts';

/** What the cluster's spec may use of this computer, because a spec of the user's own has. */
export const allowed = z.object({ providers: z.array(z.string()), mirrors: z.array(z.string()) });

const address = z.object({
  kubeconfig: z.string(),
  context: z.string().optional(),
  namespace: z.string(),
  /** The management cluster's name, if it is another of Slipway's. */
  hub: z.string().optional(),
  /** The cluster is its own management cluster. */
  self: z.boolean().optional(),
  /** The identity of the place, if a shared state has a note of it too. This one counts only while they agree. */
  noted: z.string().optional(),
  allowed: allowed.optional(),
  /** Those who can write the namespace are trusted with this computer. */
  trusted: z.boolean().optional(),
});

const pointer = z.object({
  /** With none, the state is in this computer's own store. */
  at: address.optional(),
  /** The place that a move has still to clear. */
  leaving: z.object({ at: address.optional() }).optional(),
});

export type Address = z.output<typeof address>;
export type Pointer = z.output<typeof pointer>;

/** This computer's notes of where clusters are managed. Ownership is not in them, but in the state. */
export class Pointers {
  readonly #directory: string;

  constructor(directory: string) {
    this.#directory = directory;
  }

  async names(): Promise<string[]> {
    const files = await readdir(this.#directory).catch(ignoring('ENOENT', 'ENOTDIR')).catch(unusable(this.#directory));
    return (files ?? []).flatMap((file) => /^([^.].*)\.json$/.exec(file)?.[1] ?? []);
  }

  async read(name: string): Promise<Pointer> {
    const file = this.#fileOf(name);
    const bytes = await readIfPresent(file).catch(ignoring('ENOTDIR')).catch(unusable(file));
    try {
      return bytes ? pointer.parse(JSON.parse(bytes.toString())) : {};
    } catch {
      const fix = `Remove it, and repeat \`slipway move ${name}\` with the management cluster that has the state.`;
      throw fileError('STATE_DAMAGED', { file }, `${file} is damaged.`, fix);
    }
  }

  async write(name: string, value: Pointer): Promise<void> {
    if (value.at ?? value.leaving) await this.keep(`${checkName(name)}.json`, JSON.stringify(value));
    else await rm(this.#fileOf(name), { force: true });
    if (!value.at?.self && !value.leaving) await rm(join(this.#directory, `${name}.kubeconfig`), { force: true });
  }

  /** Writes a private file beside the notes, and says where. */
  async keep(file: string, content: string): Promise<string> {
    const path = join(this.#directory, file);
    await mkdir(this.#directory, { recursive: true, mode: 0o700 }).catch(unusable(this.#directory));
    await writeAtomically(path, content).catch(unusable(path));
    return path;
  }

  #fileOf(name: string): string {
    return join(this.#directory, `${checkName(name)}.json`);
  }
}
