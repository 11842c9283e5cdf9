import type { MachineRequest } from '../provider.ts';
import { codeOf } from '../../model/error.ts';
import type { Group } from '../../spec/schema.ts';
import { Once } from '../../util/once.ts';
import type { Arm } from './arm.ts';
import { type Image, type MissingImage, readImage, referenceOf, STOCK_IMAGES } from './images.ts';
import { type Layout, named } from './layout.ts';
import { DEFAULT_SIZE, readSizes, type Size } from './sizes.ts';

export const sizeNameOf = ({ machine }: Group): string => machine.size ?? DEFAULT_SIZE;

/** The bastion as a machine like any other. */
export function bastionRequest({ bastion, settings, context }: Layout): MachineRequest | undefined {
  const { controlPlane } = context.cluster.spec;
  const { size = controlPlane.machine.size, image = controlPlane.machine.image } = settings.spec.bastion ?? {};
  const machine = { mounts: [], ports: [], size, image, publicAddress: true };
  const group = { ...controlPlane, machine, zones: undefined };
  return bastion ? { name: bastion, role: 'etcd', groupName: 'bastion', ordinal: -1, group } : undefined;
}

export const isForbidden = (error: unknown): boolean => codeOf(error) === 'PROVIDER_FORBIDDEN';

/** The region's sizes and the groups' images, each asked for once. */
export class Catalog {
  readonly #arm: Arm;
  readonly #sizes = new Once<Size[] | undefined>();
  readonly #images = new Once<Image | MissingImage>();

  constructor(arm: Arm) {
    this.#arm = arm;
  }

  /** Undefined for a login whose role covers only the resource group. */
  sizes(signal: AbortSignal): Promise<Size[] | undefined> {
    return this.#sizes.get('', () =>
      readSizes(this.#arm, signal).catch((error: unknown) => (isForbidden(error) ? undefined : Promise.reject(error))),
    );
  }

  async sizeOf(group: Group, signal: AbortSignal): Promise<Size | undefined> {
    return named(await this.sizes(signal), sizeNameOf(group));
  }

  async imageNameOf(group: Group, signal: AbortSignal): Promise<string> {
    if (group.machine.image) return group.machine.image;
    const size = await this.sizeOf(group, signal);
    return STOCK_IMAGES[group.os.family ?? 'ubuntu']?.[size?.arm ? 'arm' : 'x64'] ?? '';
  }

  async imageOf(group: Group, signal: AbortSignal): Promise<Image | MissingImage> {
    const name = await this.imageNameOf(group, signal);
    return this.#images.get(name, () => readImage(this.#arm, name, signal));
  }

  /** An image that the login may not look up may still be one that it can boot. */
  bootImageOf(group: Group, signal: AbortSignal): Promise<Image | MissingImage> {
    return this.imageOf(group, signal).catch(async (error: unknown) => {
      if (!isForbidden(error)) throw error;
      return { reference: referenceOf(await this.imageNameOf(group, signal)) };
    });
  }
}
