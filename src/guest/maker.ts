import { amend } from '../engine/execution.ts';
import type { Task } from '../engine/step.ts';
import type { Host } from '../host/host.ts';
import { runScript } from '../host/script.ts';
import { generateKey } from '../host/ssh/generate.ts';
import { findingOf, SlipwayError } from '../model/error.ts';
import { type Evidence, machineSubject } from '../model/finding.ts';
import type { ProviderContext } from '../providers/provider.ts';
import { addressChooser } from '../providers/ssh/addresses.ts';
import { surveyHost } from '../providers/ssh/survey.ts';
import { cloudOf, shapeOf } from '../spec/groups.ts';
import type { Group } from '../spec/schema.ts';
import { familyOf } from '../util/cidr.ts';
import { within } from '../util/deadline.ts';
import { admitImage, awaitLogin, readContents, replaceHostKey, type Surroundings } from './arrival.ts';
import { evidenceOf } from './console.ts';
import type { Boot, Instance } from './driver.ts';
import type { Guest, Seed } from './ledger.ts';
import { GUEST_USER, userData } from './user-data.ts';

const EVIDENCE_MS = 20_000;

/** A node's machine or an extra, to be made or started. */
export interface Order {
  readonly name: string;
  /** Of one that has been ready before. */
  readonly identity?: string | undefined;
  /** An extra has the control planes' accounts, and no image check. */
  readonly group: Group;
  readonly isNode: boolean;
  ensure(boot: Boot, task: Task): Promise<Instance>;
  script(name: string): string | undefined;
}

/** Takes a machine from nothing, or from wherever an interrupted run left it, to one that takes commands. */
export class Maker {
  readonly #context: ProviderContext;
  readonly #around: Surroundings;
  readonly #told = new Set<string>();

  constructor(context: ProviderContext, around: Surroundings) {
    this.#context = context;
    this.#around = around;
  }

  async make(order: Order, task: Task): Promise<Instance> {
    const { ledger } = this.#around;
    const { identity } = order;
    const login = await ledger.ensureLogin();
    const seed = identity ? undefined : await this.#seedFor(order, task);
    const hostKey = seed?.hostKey ?? generateKey('');
    const boot = {
      userData: userData(login.public, hostKey, order.group.os),
      user: GUEST_USER,
      publicKey: login.public,
    };
    let instance: Instance | undefined;
    try {
      instance = await order.ensure(boot, task);
      const { name, id } = instance;
      if (identity && id !== identity) throw replaced(order.name);
      const guest = ledger.guest(instance) ?? { id, hostKey: hostKey.public.trim(), login: login.public };
      await Promise.all([ledger.setGuest(name, guest), ledger.setSeed(name, guest.addresses ? undefined : seed)]);
      if (name !== order.name) await Promise.all([this.#context.rename(order.name, name), ledger.forget(order.name)]);
      const { instance: seen, shown } = await awaitLogin(this.#around, instance, guest, task);
      if (!guest.addresses) await this.#finish(order, seen, { guest, shown }, task);
      return seen;
    } catch (error) {
      if (task.signal.aborted || !(error instanceof SlipwayError) || error.transient) throw error;
      throw await this.#failed(error, order, instance, task);
    }
  }

  /** A machine that never came up is made anew once its settings have been edited, which is how a wrong image is mended. */
  async #seedFor({ name, group, isNode }: Order, task: Task): Promise<Seed> {
    const { driver, ledger } = this.#around;
    const shape = isNode ? shapeOf(this.#context.cluster.spec, group) : '';
    let seed = ledger.seed(name);
    if (seed && seed.shape !== shape) {
      const stale = await this.#find(name, task.signal);
      if (stale) task.progress('removing the machine that was made with the earlier settings');
      if (stale) await driver.remove(stale, task, { wipe: false });
      await ledger.forget(name);
      seed = undefined;
    }
    seed ??= { hostKey: generateKey(''), shape };
    await ledger.setSeed(name, seed);
    return seed;
  }

  async #find(name: string, signal: AbortSignal): Promise<Instance | undefined> {
    return (await this.#around.driver.observe(signal)).instances.find((each) => each.name === name);
  }

  async #finish(
    order: Order,
    instance: Instance,
    login: { guest: Guest; shown: string | undefined },
    task: Task,
  ): Promise<void> {
    const { access, ledger } = this.#around;
    const { name } = instance;
    const contents = await readContents(access.host(instance, login.shown), task);
    const guest = await replaceHostKey(this.#around, instance, login, task);
    const host = access.host(instance, guest.hostKey);
    if (order.isNode) {
      const held = await admitImage(host, order.group, contents, task);
      if (!this.#told.has(held)) this.#context.notify(`The image of ${name} holds ${held}.`);
      this.#told.add(held);
    }
    const text = order.script(name);
    if (text) await runScript(host, { purpose: 'be set up for its provider', lock: 'node', text }, task.signal);
    const addresses = order.isNode ? await this.#addresses(host, instance, task) : access.addressesOf(instance);
    await Promise.all([ledger.setGuest(name, { ...guest, addresses }), ledger.setSeed(name, undefined)]);
  }

  /** One for each of the cluster's families: the provider's where the machine really has it. */
  async #addresses(host: Host, instance: Instance, { signal }: Task): Promise<string[]> {
    const { access } = this.#around;
    const families = this.#context.cluster.spec.network.pods.map(familyOf);
    const survey = await surveyHost(host, signal);
    const held = survey.addresses.map(({ address }) => address);
    const given = access.addressesOf(instance).filter((address) => held.includes(address));
    const { addresses } = addressChooser([survey], { families, floating: access.floating })(survey, given);
    const lacking = families.find((_, index) => !addresses[index])?.replace('ip', 'IP');
    if (!lacking) return addresses.flatMap((address) => address ?? []);
    throw new SlipwayError(
      `${host.name} has no ${lacking} address, which network.pods asks for. It has ${held.join(', ')}.`,
      {
        code: 'HOST_ADDRESS_MISSING',
        subject: machineSubject(host.name),
        fix: `Put it on a network with ${lacking}, or take the ${lacking} ranges out of the spec.`,
      },
    );
  }

  /** Adds what the provider sees to the error. Only then, and only if the spec asks, is a new machine removed. */
  async #failed(error: SlipwayError, order: Order, made: Instance | undefined, task: Task): Promise<SlipwayError> {
    const { driver, ledger } = this.#around;
    const signal = within(task.signal, EVIDENCE_MS);
    const instance = made ?? (await this.#find(order.name, signal).catch(() => undefined));
    if (!instance) return error;
    const seen = await driver.inspect(instance, signal).then(evidenceOf, (): Evidence[] => []);
    const evidence = [...(error.finding.evidence ?? []), ...seen];
    if (order.identity || ledger.guest(instance)?.addresses) return amend(error, { evidence });
    let fate = `${instance.name} is kept, so that you can look at it.`;
    if (cloudOf(this.#context.cluster.spec)?.rollbackOnFailure) {
      task.progress('removing it, as rollbackOnFailure asks');
      // Another machine's failure must not leave this one half removed.
      task.seeThrough?.();
      try {
        await driver.remove(instance, task, { wipe: false });
        await ledger.forget(instance.name);
        fate = `${instance.name} has been removed, as rollbackOnFailure asks.`;
      } catch (failure) {
        fate = `${instance.name} could not be removed: ${findingOf(failure).message}`;
      }
    }
    return amend(error, { evidence, fix: `${error.finding.fix} ${fate}` });
  }
}

const replaced = (name: string): SlipwayError =>
  new SlipwayError(`The machine that the provider holds as ${name} is not the one that joined the cluster.`, {
    code: 'MACHINE_REPLACED',
    subject: machineSubject(name),
    fix: `Bring the original back, or run \`slipway machine replace\` for ${name}.`,
  });
