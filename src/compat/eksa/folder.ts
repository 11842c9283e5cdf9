import { access, constants, mkdir, rm, stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { messageOf } from '../../model/error.ts';
import { ignoring, readIfPresent, writeAtomically } from '../../util/files.ts';
import { fileError } from '../../util/text.ts';

/** The folder in which EKS Anywhere leaves a cluster's files, and in which users' scripts look for them. */
export class ClusterFolder {
  readonly path: string;
  readonly kubeconfig: string;
  readonly spec: string;
  readonly #context: RegExp;

  /** `written` is the name as the file spells it, and `stored` is Slipway's. */
  constructor(written: string, stored: string) {
    this.path = resolve(written);
    this.kubeconfig = resolve(written, `${written}-eks-a-cluster.kubeconfig`);
    this.spec = resolve(written, `${written}-eks-a-cluster.yaml`);
    this.#context = new RegExp(`^current-context: "?slipway-${stored}"?$`, 'm');
  }

  /** Who wrote the kubeconfig, if there is one. Another's may be the only key to a running cluster. */
  async kubeconfigOwner(): Promise<'slipway' | 'other' | undefined> {
    const text = (await readIfPresent(this.kubeconfig).catch(this.#unusable))?.toString();
    if (!text) return undefined;
    return this.#context.test(text) ? 'slipway' : 'other';
  }

  async checkWritable(): Promise<void> {
    const exists = await stat(this.path).catch(ignoring('ENOENT')).catch(this.#unusable);
    await access(exists ? this.path : resolve(), constants.W_OK).catch(this.#unusable);
  }

  async write(path: string, content: string | Uint8Array): Promise<void> {
    await mkdir(this.path, { recursive: true, mode: 0o700 }).catch(this.#unusable);
    await writeAtomically(path, content).catch(this.#unusable);
  }

  async removeOwnKubeconfig(): Promise<void> {
    if ((await this.kubeconfigOwner()) === 'slipway') await rm(this.kubeconfig).catch(this.#unusable);
  }

  readonly #unusable = (error: unknown): never => {
    const message = `The cluster's folder cannot be used: ${messageOf(error)}`;
    throw fileError(
      'FILE_UNWRITABLE',
      { file: this.path },
      message,
      'Run the command in a folder where this one can be made.',
    );
  };
}
