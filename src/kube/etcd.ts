import { messageOf, SlipwayError } from '../model/error.ts';
import type { Connection } from './connection.ts';
import { Http, HttpError } from './http.ts';

/** Ids are 64-bit numbers, kept as the decimal strings that the gateway uses. */
export interface EtcdMember {
  readonly id: string;
  /** Empty until a member that was added has started. */
  readonly name: string;
  readonly peerUrls: readonly string[];
  readonly clientUrls: readonly string[];
  readonly isLearner: boolean;
}

export interface EtcdStatus {
  readonly memberId: string;
  readonly clusterId: string;
  /** The leader's id, if this member knows of one. */
  readonly leader: string | undefined;
  readonly dbSize: number;
  readonly version: string;
}

export interface EtcdAlarm {
  readonly memberId: string;
  /** NOSPACE or CORRUPT. */
  readonly alarm: string;
}

// The gateway leaves out every field that has its zero value.
interface RawMember {
  ID: string;
  name?: string;
  peerURLs?: string[];
  clientURLs?: string[];
  isLearner?: boolean;
}

interface RawStatus {
  header: { member_id: string; cluster_id: string };
  leader?: string;
  dbSize?: string;
  version: string;
}

const memberOf = ({ ID, name = '', peerURLs = [], clientURLs = [], isLearner = false }: RawMember): EtcdMember => ({
  id: ID,
  name,
  peerUrls: peerURLs,
  clientUrls: clientURLs,
  isLearner,
});

/** Refusals that pass with time. etcd gives them the status of those that never do, so only their text tells. */
const PASSING = /in sync with leader|not enough started members|too many learner|Peer URLs already exists|not leader/;

const saidBy = (error: unknown, text: RegExp): boolean => error instanceof HttpError && text.test(error.message);

/** One etcd member, through its JSON gateway. */
export class EtcdClient {
  readonly url: string;
  readonly #http: Http;

  constructor(connection: Connection) {
    this.url = connection.url;
    this.#http = new Http(connection);
  }

  /** Any call of the gateway, such as `cluster/member/remove`. */
  call<T>(method: string, body: object, signal: AbortSignal): Promise<T> {
    return this.#http.json({ method: 'POST', path: `/v3/${method}`, body, timeoutMs: 10_000 }, signal);
  }

  /** As this member knows them, so it also answers without quorum. */
  async members(signal: AbortSignal): Promise<EtcdMember[]> {
    const { members = [] } = await this.call<{ members?: RawMember[] }>('cluster/member/list', {}, signal);
    return members.map(memberOf);
  }

  /** Adds a member that does not vote yet, unless one has that address already. `members` includes it. */
  async addLearner(peerUrl: string, signal: AbortSignal): Promise<{ id: string; members: EtcdMember[] }> {
    await this.read(signal);
    const members = await this.members(signal);
    const known = members.find(({ peerUrls }) => peerUrls.includes(peerUrl));
    if (known) return { id: known.id, members };
    type Reply = { member: RawMember; members: RawMember[] };
    const added = await this.#change<Reply>('cluster/member/add', { peerURLs: [peerUrl], isLearner: true }, signal);
    return { id: added.member.ID, members: added.members.map(memberOf) };
  }

  /** Gives a learner its vote. The error is transient until it has caught up. */
  async promote(id: string, signal: AbortSignal): Promise<void> {
    await this.#change('cluster/member/promote', { ID: id }, signal).catch((error: unknown) => {
      if (!saidBy(error, /can only promote a learner member$/)) throw error;
    });
  }

  /** Succeeds when the member is gone already. Ask another member than the one that leaves. */
  async remove(id: string, signal: AbortSignal): Promise<void> {
    await this.#change('cluster/member/remove', { ID: id }, signal).catch((error: unknown) => {
      if (!saidBy(error, /member not found/)) throw error;
    });
  }

  /** Only the leader can hand over. On another member this succeeds only if `toId` leads already. */
  async moveLeader(toId: string, signal: AbortSignal): Promise<void> {
    if ((await this.status(signal)).leader === toId) return;
    await this.#change('maintenance/transfer-leadership', { targetID: toId }, signal);
  }

  /** The gateway's stream of a snapshot, as it arrives. */
  snapshotStream(signal: AbortSignal): AsyncIterable<Buffer> {
    return this.#http.stream({ method: 'POST', path: '/v3/maintenance/snapshot', body: {} }, signal);
  }

  async status(signal: AbortSignal): Promise<EtcdStatus> {
    const { header, leader, dbSize, version } = await this.call<RawStatus>('maintenance/status', {}, signal);
    return {
      memberId: header.member_id,
      clusterId: header.cluster_id,
      leader: leader === '0' ? undefined : leader,
      dbSize: Number(dbSize ?? 0),
      version,
    };
  }

  async alarms(signal: AbortSignal): Promise<EtcdAlarm[]> {
    type Reply = { alarms?: { memberID?: string; alarm?: string }[] };
    const { alarms = [] } = await this.call<Reply>('maintenance/alarm', { action: 'GET' }, signal);
    return alarms.map(({ memberID = '0', alarm = 'NONE' }) => ({ memberId: memberID, alarm }));
  }

  /** In Prometheus' text format. */
  metrics(signal: AbortSignal): Promise<string> {
    return this.#http.text({ method: 'GET', path: '/metrics' }, signal);
  }

  /** A linearizable read, which only succeeds when this member is part of a quorum. */
  async read(signal: AbortSignal): Promise<void> {
    await this.call('kv/range', { key: btoa('health'), count_only: true }, signal);
  }

  close(): void {
    this.#http.close();
  }

  async #change<T>(method: string, body: object, signal: AbortSignal): Promise<T> {
    try {
      return await this.call<T>(method, body, signal);
    } catch (cause) {
      if (!(cause instanceof SlipwayError) || !saidBy(cause, PASSING)) throw cause;
      const fix = 'Bring every member of etcd back to health, then repeat the command.';
      throw new SlipwayError(messageOf(cause), { ...cause.finding, fix, transient: true, cause });
    }
  }
}
