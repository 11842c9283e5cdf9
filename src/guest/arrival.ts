import type { Task } from '../engine/step.ts';
import { waitUntil } from '../engine/wait.ts';
import { gatherFacts } from '../host/facts.ts';
import type { Host } from '../host/host.ts';
import { runScript } from '../host/script.ts';
import { codeOf, isTransient, messageOf, refuseOnErrors, SlipwayError } from '../model/error.ts';
import { machineSubject } from '../model/finding.ts';
import type { Group } from '../spec/schema.ts';
import { readAsset } from '../util/assets.ts';
import type { Access } from './access.ts';
import { type Contents, describeContents, objectionsTo, parseContents } from './contents.ts';
import type { Driver, Instance, Signs } from './driver.ts';
import type { Guest, Ledger } from './ledger.ts';
import { BootWatch } from './verdict.ts';

const POLL_MS = 500;
/** The provider is asked less often than the machine, since its calls are counted. */
const INSPECT_EVERY_MS = 5000;
const INSPECT_UNADDRESSED_MS = 1000;

const HOST_KEY = '/etc/ssh/ssh_host_ed25519_key';
const NEXT_KEY = '/etc/ssh/slipway_next_host_key';
/** What a machine that is still booting may answer, besides the errors that pass by themselves. */
const EARLY = /^(SSH_HOST_KEY_CHANGED|SSH_KEY_REFUSED|SSH_HANDSHAKE_FAILED)$/;
/** OpenSSH shuts out a client that is turned away more often than it forgives, which it does in 1 s and in 5 s. */
const REST_MS: Readonly<Record<string, number>> = { SSH_HOST_KEY_CHANGED: 2500, SSH_KEY_REFUSED: 5500 };
/** Before cloud-init has written its sudoers, or while pam_nologin still turns users away. */
const GRACE_MS = 60_000;

export interface Surroundings {
  readonly driver: Driver;
  readonly ledger: Ledger;
  readonly access: Access;
}

const probe = (host: Host, signal: AbortSignal): Promise<string> =>
  runScript(host, { purpose: 'run a command', text: 'true' }, signal);

/** An interrupted run may have left the machine with either key. Returns the one that it shows. */
async function logIn(
  { access }: Surroundings,
  instance: Instance,
  guest: Guest,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { hostKey, nextHostKey } = guest;
  try {
    await probe(access.host(instance, nextHostKey ?? hostKey), signal);
    return nextHostKey ?? hostKey;
  } catch (error) {
    if (!nextHostKey || codeOf(error) !== 'SSH_HOST_KEY_CHANGED') throw error;
    await probe(access.host(instance, hostKey), signal);
    return hostKey;
  }
}

/** Waits until a machine that was just started takes commands. One that has never done so is watched for why not. */
export async function awaitLogin(
  around: Surroundings,
  started: Instance,
  guest: Guest,
  task: Task,
): Promise<{ instance: Instance; shown: string | undefined }> {
  const { driver, access } = around;
  const { signal } = task;
  const watch = guest.addresses ? undefined : new BootWatch(driver.physical);
  let seen: Instance & Signs = started;
  let shown: string | undefined;
  let inspectedAt = Date.now();
  let oddSince: number | undefined;
  let failure: unknown;
  let restsUntil = 0;
  const attempt = async (): Promise<string | undefined> => {
    const everyMs = driver.inspectEveryMs ?? (access.doorOf(seen) ? INSPECT_EVERY_MS : INSPECT_UNADDRESSED_MS);
    if (Date.now() - inspectedAt >= everyMs) {
      inspectedAt = Date.now();
      seen = { ...(await driver.inspect(started, signal)), name: started.name };
    }
    if (!access.doorOf(seen)) failure = undefined;
    else if (Date.now() >= restsUntil) {
      try {
        shown = await logIn(around, seen, guest, signal);
        return undefined;
      } catch (error) {
        signal.throwIfAborted();
        failure = error;
        restsUntil = Date.now() + (REST_MS[codeOf(error) ?? ''] ?? 0);
      }
    }
    const refusal = codeOf(failure);
    const expected = !failure || isTransient(failure) || (watch !== undefined && EARLY.test(refusal ?? ''));
    oddSince = expected ? undefined : (oddSince ?? Date.now());
    if (oddSince !== undefined && Date.now() - oddSince >= GRACE_MS) throw failure;
    const verdict = watch?.judge({ at: Date.now(), seen, refusal });
    if (verdict) {
      const evidence = failure ? [{ source: 'SSH', text: messageOf(failure) }] : [];
      throw new SlipwayError(verdict.message, { ...verdict, subject: machineSubject(seen.name), evidence });
    }
    if (!failure) return seen.agent === false ? 'waiting for it to boot' : 'waiting for its address';
    return watch && refusal === 'SSH_HOST_KEY_CHANGED'
      ? 'waiting for cloud-init: sshd does not show the host key of its user data'
      : `waiting for SSH: ${messageOf(failure)}`;
  };
  await waitUntil(task, attempt, POLL_MS);
  return { instance: seen, shown };
}

/** Waits for cloud-init to finish. */
export async function readContents(host: Host, task: Task): Promise<Contents> {
  const script = { purpose: 'say what its image holds', text: readAsset('guest/contents.sh') };
  let contents = parseContents('');
  const look = async (): Promise<string | undefined> => {
    contents = parseContents(await runScript(host, script, task.signal));
    return contents.busy ? 'waiting for cloud-init to finish' : undefined;
  };
  await waitUntil(task, look, POLL_MS);
  return contents;
}

/** The key in the user data can be read by others at the provider, so the machine makes one that never leaves it. */
export async function replaceHostKey(
  { access, ledger }: Surroundings,
  instance: Instance,
  { guest, shown }: { readonly guest: Guest; readonly shown: string | undefined },
  task: Task,
): Promise<Guest> {
  const { signal } = task;
  const run = (host: Host, text: string): Promise<string> =>
    runScript(host, { purpose: 'replace its host key', lock: 'host-key', text }, signal);
  let { nextHostKey } = guest;
  if (!nextHostKey || shown !== nextHostKey) {
    const host = access.host(instance, guest.hostKey);
    const make = `[ -s ${NEXT_KEY}.pub ] || { rm -f ${NEXT_KEY}; ssh-keygen -q -t ed25519 -N '' -C '' -f ${NEXT_KEY}; }`;
    nextHostKey = (await run(host, `${make}\ncat ${NEXT_KEY}.pub`)).trim();
    await ledger.setGuest(instance.name, { ...guest, nextHostKey });
    await run(
      host,
      `cat ${NEXT_KEY} >${HOST_KEY}; cat ${NEXT_KEY}.pub >${HOST_KEY}.pub; sync ${HOST_KEY} ${HOST_KEY}.pub
if [ -d /run/systemd/system ]; then
  for unit in ssh sshd; do
    if systemctl -q is-active $unit.service; then systemctl restart $unit.service; break; fi
  done
elif [ -s /run/sshd.pid ]; then kill -HUP "$(cat /run/sshd.pid)"; fi`,
    );
  }
  const due = Date.now() + GRACE_MS;
  await waitUntil(task, () =>
    run(access.host(instance, nextHostKey), `rm -f ${NEXT_KEY} ${NEXT_KEY}.pub`).then(
      () => undefined,
      (error: unknown) =>
        codeOf(error) === 'SSH_HOST_KEY_CHANGED' && Date.now() < due ? 'replacing its host key' : Promise.reject(error),
    ),
  );
  return { ...guest, hostKey: nextHostKey, nextHostKey: undefined };
}

/** Throws if the image is not what the group asks for, and takes off a Kubernetes of its own. Returns what it holds. */
export async function admitImage(host: Host, group: Group, contents: Contents, task: Task): Promise<string> {
  const facts = await gatherFacts(host, task.signal);
  refuseOnErrors(objectionsTo(host.name, group, facts, contents));
  const description = describeContents(facts, contents);
  if (!contents.kubernetes) return description;
  task.progress(`removing the image's Kubernetes ${contents.kubernetes}`);
  const script = {
    purpose: "remove its image's Kubernetes",
    lock: 'node',
    text: readAsset('guest/remove-kubernetes.sh'),
  };
  await runScript(host, script, task.signal);
  return `${description}, which is replaced`;
}
