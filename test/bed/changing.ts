// oxlint-disable vitest/no-standalone-expect -- Tests call these methods.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { launch, type Result, succeeding } from './cli.ts';
import { measured, TestCluster } from './cluster.ts';
import { podman } from './seal.ts';

const ETCD_LOGIN =
  '--cacert /etc/kubernetes/pki/etcd/ca.crt --cert /etc/kubernetes/pki/etcd/peer.crt --key /etc/kubernetes/pki/etcd/peer.key';
const KEPT = 'written before the change';

/** A cluster whose file is edited and applied again. Machines go by their short names, such as `cp-1`. */
export class ChangingCluster extends TestCluster {
  short(name: string): string {
    return name.replace(`${this.name}-`, '');
  }

  /** Applies an edit, or else the file as it is. */
  async change(what: string, spec?: object, ...flags: string[]): Promise<any> {
    if (spec) this.write(spec);
    const { json, seconds } = await this.apply('--timeout', '9m', ...flags);
    measured(what, seconds);
    expect(json.proof.ok).toBe(true);
    return json;
  }

  async plan(...flags: string[]): Promise<{ code: number | null; findings: any[]; changes: any[] }> {
    const { code, json } = await this.cli.run('plan', '-f', this.file, '-o', 'json', ...flags);
    if (!json.changes) throw new Error(JSON.stringify(json));
    return { code, ...json };
  }

  async expectSettled(): Promise<void> {
    expect(await this.plan('--detailed-exitcode')).toMatchObject({ code: 0, changes: [] });
    const unwell = (await this.nodes()).filter(({ ready, cordoned }) => !ready || cordoned);
    expect(unwell).toEqual([]);
  }

  /** Runs a command that must fail with this code, and returns that finding. */
  async expectFailure(code: string, ...args: string[]): Promise<any> {
    const result = await this.cli.run(...args, '-o', 'json');
    const findings = result.json.findings ?? [result.json.error];
    expect(result.code, result.stdout).not.toBe(0);
    expect(findings, result.stderr.slice(-3000)).toContainEqual(expect.objectContaining({ code }));
    return findings.find((finding: any) => finding.code === code);
  }

  /** Applies the file, which must be refused with the state left as it was. */
  async expectRefusal(code: string): Promise<any> {
    const before = this.state;
    const finding = await this.expectFailure(code, 'apply', '-f', this.file, '--yes', '--timeout', '2m');
    expect(this.state).toEqual(before);
    return finding;
  }

  machineCommand(action: string, ...args: string[]): Promise<Result> {
    return this.cli.ok('machine', action, this.name, ...args, '--yes', '-o', 'json', '--timeout', '5m');
  }

  /** Applies the file, and kills the process as soon as `reached` holds. */
  async killApplyWhen(
    reached: () => Promise<boolean>,
    args = ['apply', '-f', this.file, '--yes', '--timeout', '5m'],
  ): Promise<void> {
    const { child, done } = this.cli.start(...args);
    while (child.exitCode === null && !(await reached().catch(() => false))) await sleep(250);
    child.kill('SIGKILL');
    const { code, stderr } = await done;
    expect(code, `It ended before it could be killed:\n${stderr.slice(-3000)}`).toBeNull();
  }

  /** The machines that changes name, in order and once each. */
  touched(changes: any[], action?: string): string[] {
    const chosen = changes.filter((each) => each.subject.kind === 'Machine' && (action ?? each.action) === each.action);
    return [...new Set(chosen.map(({ subject }) => this.short(subject.name)))].toSorted();
  }

  async nodes() {
    const { items } = JSON.parse(await this.kubectl(['get', 'nodes', '-o', 'json']));
    return (items as any[]).map(({ metadata, spec, status }) => ({
      name: this.short(metadata.name),
      version: status.nodeInfo.kubeletVersion as string,
      ready: status.conditions.some((each: any) => each.type === 'Ready' && each.status === 'True') as boolean,
      cordoned: spec.unschedulable === true,
      labels: metadata.labels,
      taints: spec.taints ?? [],
    }));
  }

  async nodeNames(): Promise<string[]> {
    return (await this.nodes()).map(({ name }) => name);
  }

  /** Every kubelet, and the API server behind the endpoint. */
  async expectVersion(version: string): Promise<void> {
    const server = JSON.parse(await this.kubectl(['get', '--raw', '/version'])).gitVersion;
    const all = [server, ...(await this.nodes()).map((node) => node.version)];
    expect(new Set(all.map((text) => /\d+\.\d+\.\d+/.exec(text)?.[0]))).toEqual(new Set([version]));
  }

  /** A Secret, so that the key that encrypts it has to survive too. */
  async seed(): Promise<void> {
    await this.kubectl(['create', 'secret', 'generic', 'kept', `--from-literal=text=${KEPT}`]);
  }

  async expectData(): Promise<void> {
    expect(atob(await this.kubectl(['get', 'secret', 'kept', '-o', 'jsonpath={.data.text}']))).toBe(KEPT);
  }

  /** Runs a script in a local machine without Slipway, so also while Slipway is at work. */
  async inside(machine: string, script: string): Promise<string> {
    const args = ['--cgroup-manager=cgroupfs', 'exec', this.machine(machine), 'sh', '-ec', script];
    return (await succeeding(launch('podman', args, process.env).done)).stdout.trim();
  }

  /** The ids and start times of a machine's programs, which change when one restarts. */
  processes(machine: string, names = 'containerd,kubelet,etcd,kube-apiserver'): Promise<string> {
    // ps fails when it finds none, so two empty answers never pass for equal.
    return this.inside(
      machine,
      `ids=$(ps -C ${names} -o pid=); for id in $ids; do cut -d' ' -f1,2,22 /proc/$id/stat; done`,
    );
  }

  containers(): string[] {
    const names = podman('ps', '--all', '--format={{.Names}}').split('\n');
    return names
      .filter((name) => name.startsWith(`${this.name}-`) && name !== this.machine('lb'))
      .map((name) => this.short(name))
      .toSorted();
  }

  destroy(...machines: string[]): void {
    podman('rm', '--force', '--volumes', '--time=0', ...machines.map((machine) => this.machine(machine)));
  }

  async etcd(machine: string, method: string, body: object = {}): Promise<any> {
    const call = `curl -fsS -m 10 ${ETCD_LOGIN} -d '${JSON.stringify(body)}' https://127.0.0.1:2379/v3/${method}`;
    return JSON.parse(await this.inside(machine, call));
  }

  /** As one member knows them. A learner is marked as one. */
  async members(machine: string): Promise<string[]> {
    const { members } = await this.etcd(machine, 'cluster/member/list');
    return members
      .map(({ name = '', isLearner }: any) => this.short(name) + (isLearner ? ' (learner)' : ''))
      .toSorted();
  }

  async makeLeader(machine: string): Promise<void> {
    const { leader, header } = await this.etcd(machine, 'maintenance/status');
    const { members } = await this.etcd(machine, 'cluster/member/list');
    const current = this.short(members.find(({ ID }: any) => ID === leader).name);
    await this.etcd(current, 'maintenance/transfer-leadership', { targetID: header.member_id });
  }
}
