import { type Reading, readMachine } from '../../adopt/reading.ts';
import type { Host } from '../../host/host.ts';
import { SshHosts } from '../../host/ssh/hosts.ts';
import { findingOf } from '../../model/error.ts';
import { type Finding, machineSubject } from '../../model/finding.ts';
import { type Survey, surveyHost } from '../../providers/ssh/survey.ts';
import type { HostEntry } from '../../spec/schema.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { within } from '../../util/deadline.ts';
import type { Context } from '../context.ts';
import { readCredential } from '../secrets.ts';
import type { Login } from './request.ts';

const HOSTS_AT_ONCE = 32;
const READ_DEADLINE_MS = 30_000;

export interface Visit {
  readonly entry: HostEntry;
  readonly host: Host;
  readonly reading: Reading;
  readonly survey: Survey;
}

export const isVisit = (result: Visit | Finding): result is Visit => 'reading' in result;

/** Reads hosts over SSH, for a cluster that has no record yet. */
export class Explorer {
  /** The host keys that were pinned on the way, for the record. */
  readonly memory: Record<string, string> = {};
  readonly #ssh: SshHosts;

  constructor({ env }: Context, settings: Login) {
    this.#ssh = new SshHosts({
      settings,
      env,
      recall: (key) => this.memory[key],
      remember: async (key, value) => void (this.memory[key] = value),
      secret: (reference) => readCredential(reference, env),
    });
  }

  /** In order: each host as it was read, or why it could not be. */
  visit(entries: readonly HostEntry[], outer: AbortSignal): Promise<(Visit | Finding)[]> {
    return mapLimit(entries, HOSTS_AT_ONCE, async (entry): Promise<Visit | Finding> => {
      const host = this.#ssh.host(entry.name ?? entry.address, entry);
      const signal = within(outer, READ_DEADLINE_MS);
      try {
        const survey = await surveyHost(host, signal);
        return { entry, host, survey, reading: await readMachine(host, signal) };
      } catch (error) {
        outer.throwIfAborted();
        const finding = findingOf(error, machineSubject(host.name));
        if (!signal.aborted) return finding;
        const message = `${host.name} did not show its settings within ${READ_DEADLINE_MS / 1000} s.`;
        return { ...finding, code: 'SSH_TIMEOUT', message, fix: 'Check its load, then repeat the command.' };
      }
    });
  }

  close(): Promise<void> {
    return this.#ssh.close();
  }
}
